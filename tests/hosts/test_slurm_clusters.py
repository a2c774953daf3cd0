"""A job that goes to another cluster is followed and cancelled there. Real clusters would need a database."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from jobrunner.cli import dispatch
from support.workspace import shell

SUBMIT = ["submit", "job.yaml", "--on=slurm", "--out=out", "--detach", "--rev=1", "--rev=2"]
SOMEONE_ELSES = {"1_0": ["other", "RUNNING"], "1_1": ["other", "RUNNING"]}


@pytest.fixture
def queues(ws, monkeypatch):
    double = shlex.join([sys.executable, "-S", str(Path(__file__).parent / "doubles/clusters.py")])
    for tool in ("sbatch", "squeue", "scancel"):
        ws.write(f"bin/{tool}", f'#!/bin/sh\nexec {double} {tool} "$@"\n').chmod(0o755)
    path = ws.write("queues.json", json.dumps({"near": SOMEONE_ELSES, "far": {}}))
    for name in ("SLURM_CLUSTERS", "SBATCH_CLUSTERS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{ws.folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("QUEUES", str(path))
    monkeypatch.chdir(ws.folder)
    ws.job(shell("only", "true"), timeout=60, upstream="gadget==1")
    return lambda: json.loads(path.read_text())


@pytest.mark.parametrize(
    ("words", "variables"),
    [
        (["--clusters=near,far"], {}),
        (["--clusters=near,far"], {"LOSE_ANSWER": "1"}),
        (["-M", "all"], {"LOSE_ANSWER": "1"}),
        (["-Mfar"], {"LOSE_ANSWER": "1", "SLURM_CLUSTERS": "near"}),
        ([], {"LOSE_ANSWER": "1", "SBATCH_CLUSTERS": "far"}),
    ],
)
def test_the_job_is_found_and_cancelled_on_its_own_cluster(queues, monkeypatch, capsys, words, variables):
    with monkeypatch.context() as first_shell:
        for name, value in variables.items():
            first_shell.setenv(name, value)
        assert dispatch.main([*SUBMIT, *(f"--host-option={word}" for word in words)]) == 0
    monkeypatch.setenv("SLURM_CLUSTERS", "near")

    assert dispatch.main(["status", "out"]) == 0
    assert capsys.readouterr().out.count("PENDING on far") == 2
    assert dispatch.main(["cancel", "out"]) == 0

    assert [state for _, state in queues()["far"].values()] == ["CANCELLED", "CANCELLED"]
    assert queues()["near"] == SOMEONE_ELSES


def test_a_job_on_the_local_cluster_is_found_from_a_shell_that_names_another(queues, monkeypatch, capsys):
    assert dispatch.main(SUBMIT) == 0
    monkeypatch.setenv("SLURM_CLUSTERS", "far")
    assert dispatch.main(["status", "out"]) == 0
    assert capsys.readouterr().out.count("PENDING)") == 2


def test_an_unknown_cluster_is_refused(queues, capsys):
    assert dispatch.main([*SUBMIT, "--host-option=--clusters=nope"]) == 2
    assert "No cluster 'nope'" in capsys.readouterr().err
    assert not list(Path("out").rglob("submission.json"))
