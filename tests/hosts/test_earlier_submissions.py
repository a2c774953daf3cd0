"""Jobs that commit 5edf074 submitted. The files beside this test are as it wrote them, but for two paths."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from hosts.doubles.hub import Job
from support.packages import wheel


def written(name):
    return json.loads((Path(__file__).parent / "commit-5edf074" / name).read_text())


@pytest.mark.parametrize("source", ["bucket", "log"])
def test_a_job_on_hugging_face_is_fetched(ws, hub, source):
    old = written("hf.json")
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


def test_a_job_that_slurm_still_had_in_its_queue_runs_and_is_fetched(ws):
    for name, text in written("slurm.json").items():
        ws.write(name, text.replace("<folder>", str(ws.folder)).replace("<python>", sys.executable))
    ws.write(*wheel("gadget"))
    (script,) = ws.folder.glob("out/.slurm/*/job.sh")
    subprocess.run(["sh", script], env=ws.env | {"SLURM_ARRAY_TASK_ID": "0"}, cwd=ws.folder, check=True)
    ws.write("bin/squeue", "#!/bin/sh\n").chmod(0o755)  # by now, Slurm has forgotten the job
    ws.env["PATH"] = f"{ws.folder / 'bin'}:{ws.env['PATH']}"

    assert ws.cli("fetch", "out") == 0

    assert ws.statuses() == {"install": "ok", "mine": "ok", "use": "ok"}
    assert ws.record("mine")["checks"]["width"]["ok"] and ws.log("use") == "1\n"
