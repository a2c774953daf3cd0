"""Jobs that another version submitted. The file beside this test is as commit 5edf074 wrote it."""

import json
import subprocess
from pathlib import Path

import pytest

from hosts.doubles.hub import Job
from support.workspace import shell


@pytest.mark.parametrize("source", ["bucket", "log"])
def test_a_job_on_hugging_face_is_fetched(ws, hub, source):
    old = json.loads((Path(__file__).parent / "commit-5edf074/hf.json").read_text())
    name = f"{old['receipt']['submission']}-0"
    ws.write("out/submission.json", json.dumps(old["receipt"]))
    job = Job(old["receipt"]["place"]["job"], {"labels": {"jobrunner": name}}, verdict={"stage": "ERROR"})
    hub.jobs.append(job)
    if source == "bucket":
        hub.store({f"{name}/{path}": text.encode() for path, text in old["bucket"].items()})
    else:
        job.earlier_log = old["log"]

    assert ws.cli("fetch", "out") == 1

    assert (ws.folder / "out/results.json").read_text() == old["bucket"]["results.json"]
    assert ws.log("good") == "hello\n" and ws.artifact("good", "note.txt").read_text() == "kept\n"
    assert ws.cli("show", "out") == 0 and "exit code 5" in ws.output
    assert ws.cli("status", "out") == 0 and "the audit's status is failed" in ws.output


@pytest.fixture
def queued(ws):
    """Submits to a Slurm that has forgotten the job by the time it is asked. Returns the job's folder of scripts."""
    for tool in ("sbatch", "squeue"):
        ws.write(f"bin/{tool}", "#!/bin/sh\n").chmod(0o755)
    ws.env["PATH"] = f"{ws.folder / 'bin'}:{ws.env['PATH']}"
    ws.job(shell("only", "touch ran"), timeout=60)
    assert ws.cli("submit", "job.yaml", "--on=slurm", "--out=out", "--detach") == 0
    (spool,) = ws.folder.glob("out/.slurm/*")
    return spool


def start(ws, spool):
    with (spool / "0.log").open("w") as log:
        env = ws.env | {"SLURM_ARRAY_TASK_ID": "0"}
        return subprocess.run(["sh", spool / "job.sh"], env=env, cwd=ws.folder, stdout=log, stderr=log).returncode


@pytest.mark.parametrize("order", [{"name": "from before orders had a version"}, {"version": "0.0.1+0123"}])
def test_a_job_that_another_version_left_in_slurms_queue_is_refused(ws, queued, order):
    (queued / "order.json").write_text(json.dumps(order))

    assert start(ws, queued) == ws.cli("fetch", "out") == 2

    assert "submitted by another version of jobrunner" in ws.output and "Traceback" not in ws.output
    assert not (ws.folder / "ran").exists()


def test_a_job_that_another_version_ran_on_slurm_is_fetched(ws, queued):
    assert start(ws, queued) == 0
    (queued / "order.json").write_text("{}")
    receipt = json.loads((ws.folder / "out/submission.json").read_text())
    del receipt["place"]["clusters"]
    ws.write("out/submission.json", json.dumps(receipt))

    assert ws.cli("fetch", "out") == 0

    assert ws.statuses() == {"only": "ok"}
    assert ws.cli("logs", "out") == 0 and "only: ok" in ws.output
