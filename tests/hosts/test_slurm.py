"""Against a real Slurm, but only one that `.ci/slurm start` made."""

import os
import subprocess
from pathlib import Path

import pytest

from support.workspace import eventually, shell

OUT = """o ut's "$x" %j"""
SUBMIT = ("submit", "job.yaml", "--on", "slurm", "--out", OUT)


@pytest.fixture
def slurm(ws):
    if not (folder := os.environ.get("JOBRUNNER_TEST_SLURM")):
        pytest.skip("JOBRUNNER_TEST_SLURM does not name a cluster from `.ci/slurm start`")
    configuration = Path(folder, "slurm.conf").absolute()
    assert configuration.read_text().startswith("ClusterName=jobrunner-tests\n")
    ws.env["SLURM_CONF"] = str(configuration)

    def tool(*argv):
        return subprocess.run(argv, env=ws.env, capture_output=True, text=True, check=True).stdout.strip()

    yield tool
    for job in set(ws.folder.glob("*/.slurm/*")) | set(ws.folder.glob("*/*/.slurm/*")):
        tool("scancel", f"--name={job.name}")


def gated_job(ws):
    ws.job(
        shell("first", "echo ran >> count"),
        shell("slow", "echo $SLURM_JOB_ID > id; test -e open || sleep 600"),
        timeout="1h",
    )


def test_two_revisions_run_at_once_and_are_compared(ws, slurm):
    library, commits = ws.folder / "lib", []
    for value in (1, 2):
        ws.library(code=f"VALUE = {value}\n")
        for argv in (["init", "-q"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "x"]):
            subprocess.run(["git", *argv], cwd=library, check=True)
        commits.append(subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=library, text=True).strip())
    meet = (
        "echo $CUDA_VISIBLE_DEVICES > here.$SLURM_ARRAY_TASK_ID; until test -s here.0 -a -s here.1; do sleep .1; done"
    )
    ws.job(
        {"name": "install"},
        shell("meet", meet, timeout=120),
        shell("value", "python -c 'import gadget; assert gadget.VALUE == 1'"),
        upstream="./lib",
        timeout="10m",
    )

    assert ws.cli(*SUBMIT, "--rev", commits[0], "--rev", commits[1]) == 1

    assert ws.statuses(f"{OUT}/{commits[0]}") == {"install": "ok", "meet": "ok", "value": "ok"}
    assert ws.statuses(f"{OUT}/{commits[1]}") == {"install": "ok", "meet": "ok", "value": "failed"}
    assert {(ws.folder / f"here.{task}").read_text() for task in (0, 1)} == {"0\n", "1\n"}
    assert f"[{commits[1][:12]}] [3/3] value: failed" in ws.output
    assert "regression" in ws.output.rpartition("Results are in")[2]


def test_scancel_interrupts_and_resume_finishes(ws, slurm):
    gated_job(ws)
    ws.env["SQUEUE_PARTITION"] = "another"
    assert ws.cli(*SUBMIT, "--detach", "--flavor", "pretend:1", "--host-option=--comment=a b") == 0
    job = ws.pid("id")
    assert ws.cli("status", OUT) == 0 and "RUNNING" in ws.output
    del ws.env["SQUEUE_PARTITION"]
    assert slurm("squeue", "--noheader", f"--jobs={job}", "--format=%l %k") == "1:03:00 a b"

    slurm("scancel", str(job))

    assert ws.cli("fetch", OUT) == 143
    assert ws.results(OUT)["status"] == "interrupted"
    assert ws.statuses(OUT) == {"first": "ok", "slow": "interrupted"}
    ws.write("open", "")
    assert ws.cli(*SUBMIT, "--resume") == 0
    assert ws.statuses(OUT) == {"first": "ok", "slow": "ok"}
    assert (ws.folder / "count").read_text() == "ran\n"


def test_requeued_job_resumes(ws, slurm):
    gated_job(ws)
    assert ws.cli(*SUBMIT, "--detach", "--flavor", "cpu") == 0
    job = ws.pid("id")
    assert eventually(lambda: ws.statuses(OUT)["slow"] == "running")

    slurm("scontrol", "requeue", str(job))

    assert eventually(lambda: ws.statuses(OUT)["slow"] == "interrupted")
    ws.write("open", "")
    assert ws.cli("fetch", OUT) == 0
    assert [ws.record(stage, OUT)["attempt"] for stage in ("first", "slow")] == [1, 2]


def test_cancel_of_a_waiting_job(ws, slurm):
    gated_job(ws)
    assert ws.cli(*SUBMIT, "--detach", "--host-option=--hold") == 0
    assert ws.cli("status", OUT) == 0 and "waiting" in ws.output and "JobHeld" in ws.output
    assert ws.cli("cancel", OUT) == 0
    assert ws.cli("fetch", OUT) == 3 and "it left no results" in ws.output


def test_hardware_that_the_cluster_lacks(ws, slurm):
    gated_job(ws)
    assert ws.cli(*SUBMIT, "--flavor", "h100:8") == 2
    assert ws.output.splitlines()[-1].startswith("`sbatch` failed: ")
    assert not (ws.folder / OUT / "submission.json").exists()
