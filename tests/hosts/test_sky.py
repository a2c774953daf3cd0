import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from jobrunner.hosts.backends import sky
from jobrunner.hosts.backends.base import Request
from jobrunner.hosts.receipt import Receipt
from support.workspace import shell

# Parses, and contacts nothing: no command is invoked, and no API server is started.
SKYPILOTS_OWN_CHECKS = """
import json, sys
import jsonschema, sky
from sky.client.cli.command import cli
from sky.utils import schemas
task, commands = json.load(sys.stdin)
jsonschema.validate(task, schemas.get_task_schema())
jsonschema.validate(task["resources"], schemas.get_resources_schema())
jsonschema.validate(task["file_mounts"]["/out"], schemas.get_storage_schema())
(resources,) = sky.Resources.from_yaml_config(task["resources"])
assert resources.autostop_config.down and resources.accelerators == {"H100": 1}
for _, verb, *words in commands:
    cli.commands[verb].make_parser(sky.client.cli.command.click.Context(cli.commands[verb])).parse_args(words)
"""


@pytest.fixture
def scripted(monkeypatch):
    """Records each command, and answers it from a table by its verb."""
    calls, answers = [], {}
    monkeypatch.setattr(sky, "call", lambda argv, **_: calls.append(argv) or answers.get(argv[1], ""))
    return calls, answers


def receipt(folder):
    return Receipt(folder=folder, host="sky", submission="job", index=0, place={}, results_digest=None)


def describe(answers, cluster, job):
    answers["status"] = "Connected.\n" + json.dumps([{"name": "job-0", "status": cluster}] if cluster else [], indent=2)
    answers["queue"] = "Fetching job queue for: job-0\n" + json.dumps({"job-0": [{"status": job}]}, indent=2)


def test_task_and_commands_pass_skypilots_own_checks(tmp_path, scripted):
    if not (python := os.environ.get("JOBRUNNER_TEST_SKY_PYTHON")):
        pytest.skip("JOBRUNNER_TEST_SKY_PYTHON does not name a Python that has SkyPilot")
    calls, answers = scripted
    request = Request("job", [tmp_path], tmp_path, 900, "H100:1", None, "s3://results", ["--use-spot"], {"KEY": "v"})
    describe(answers, "UP", "RUNNING")
    for act in (sky.HOST.log, sky.HOST.cancel, sky.HOST.release):
        act(receipt(tmp_path))
    sky.HOST.start(request, receipt(tmp_path))
    assert {argv[1] for argv in calls} == {"launch", "status", "queue", "logs", "cancel", "down"}
    sent = json.dumps([json.loads((tmp_path / "job-0.yaml").read_text()), calls])
    env = {"HOME": str(tmp_path), "SKYPILOT_DISABLE_USAGE_COLLECTION": "1"}

    checked = subprocess.run([python, "-c", SKYPILOTS_OWN_CHECKS], input=sent, env=env, text=True, capture_output=True)

    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize(
    ("cluster", "job", "phase", "stopped_by"),
    [
        ("INIT", None, "waiting", "down"),
        ("UP", "SETTING_UP", "waiting", "down"),
        ("UP", "RUNNING", "running", "cancel"),
        ("UP", "FAILED", "ended", "down"),
        (None, None, "unknown", "status"),
    ],
)
def test_states_and_what_stops_each(tmp_path, scripted, cluster, job, phase, stopped_by):
    calls, answers = scripted
    describe(answers, cluster, job)
    assert sky.HOST.state(receipt(tmp_path)).phase == phase
    sky.HOST.cancel(receipt(tmp_path))
    assert calls[-1][1] == stopped_by


def test_log_keeps_only_the_jobs_lines(tmp_path, scripted):
    scripted[1]["logs"] = (
        "Tailing logs of the last job\n\x1b[36m(job-0, pid=71)\x1b[0m [1/2] env: ok (a)\nJob finished\n"
    )
    assert sky.HOST.log(receipt(tmp_path)) == ["[1/2] env: ok (a)"]


def test_results_outlive_the_cluster(ws, image, tmp_path_factory):
    cloud = tmp_path_factory.mktemp("cloud")
    for tool in ("sky", "aws"):
        double = shlex.join([sys.executable, "-P", str(Path(__file__).with_name("doubles") / "sky.py"), tool])
        (cloud / tool).write_text(f'#!/bin/sh\nexec {double} "$@"\n')
        (cloud / tool).chmod(0o755)
    ws.env |= {
        "PATH": f"{cloud}:{os.defpath}",
        "PRETEND_CLOUD": str(cloud),
        "PRETEND_IMAGE": str(image),
        "KEY": "12345",
    }
    ws.job(shell("only", "echo ${#KEY}"), timeout=60, secrets=["KEY"])

    assert ws.cli("submit", "job.yaml", "--on=sky", "--flavor=H100:1", "--bucket=s3://results", "--out=out") == 0

    assert ws.log("only") == "5\n"
