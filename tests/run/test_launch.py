"""The variables that a stage starts with."""

import json
import subprocess
import sys

import pytest

from jobrunner.base import machine
from jobrunner.job import loader
from jobrunner.run import launch
from jobrunner.run.runner import redactor_for


@pytest.fixture
def variables(ws, monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TRITON_CACHE_DIR", "TRITON_CACHE_AUTOTUNING"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("JOBRUNNER_CACHE", str(ws.folder / "cache"))
    channels = launch.Channels(ws.folder / "channels")
    channels.create()

    def of_stage(**env):
        ws.job({"name": "env", "env": env}, secrets="MINE")
        audit = loader.load(str(ws.folder / "job.yaml"))
        return launch.variables(audit, audit.steps[0], channels, None, redactor_for(audit))

    return of_stage


@pytest.mark.parametrize(
    ("quota", "chosen", "threads"),
    [(4, {}, "4"), (64, {}, None), (4, {"OMP_NUM_THREADS": "9"}, "9"), (4, {"MKL_NUM_THREADS": "9"}, None)],
)
def test_threads_keep_to_a_containers_quota_unless_the_user_chose(variables, monkeypatch, quota, chosen, threads):
    monkeypatch.setattr(launch.os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(machine, "describe", lambda: {"cores": str(quota)})
    assert variables(**chosen).get("OMP_NUM_THREADS") == threads


def test_triton_gets_a_cache_folder_only_if_it_can_be_written_and_no_other_setting(ws, variables, monkeypatch):
    assert [name for name in variables() if name.startswith("TRITON_CACHE")] == ["TRITON_CACHE_DIR"]
    monkeypatch.setenv("JOBRUNNER_CACHE", str(ws.write("a-file", "") / "cache"))
    assert "TRITON_CACHE_DIR" not in variables()


def test_a_reproducer_is_offered_the_jobs_settings_but_nothing_that_may_be_a_secret(variables):
    settings = {"TRITON_INTERPRET": "1", "TOKENIZERS_PARALLELISM": "false"}
    secrets = {"MINE": "hush-hush", "COPY": "a hush-hush", "INDEX": "http://me:pw@127.0.0.1/", "WANDB_API_KEY": "k"}
    assert json.loads(variables(**settings, **secrets)["JOBRUNNER_JOB_ENV"]) == settings | dict.fromkeys(secrets)


def test_our_hook_leaves_the_users_sitecustomize_in_place_and_outlives_its_files(ws, variables):
    ws.write("own/sitecustomize.py", "ANSWER = 42")
    ws.write("own/late.py", "")
    script = "import os, sitecustomize as s; os.remove(os.environ['JOBRUNNER_ACCESSES']); import late; print(s.ANSWER)"
    env = variables(PYTHONPATH=str(ws.folder / "own"))
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("42\n", "")


def test_our_hook_does_not_disturb_destructors_that_run_as_python_ends(variables):
    script = """
import os, sys
class Late:
    def __del__(self, stat=os.stat, environ=os.environ, write=os.write, id=id):
        id(stat("/")), environ["PATH"], write(1, b"fine")
sys.late, sys.kept_alive = Late(), list(sys.modules.values())
"""
    done = subprocess.run([sys.executable, "-c", script], env=variables(), capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("fine", "")
