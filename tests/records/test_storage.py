"""Disks that fill, readers that leave, and output without end."""

import os
import resource
import subprocess

import pytest

from support.workspace import COMMAND, shell

NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]


def in_own_mounts(ws, script):
    if subprocess.run(["env", *NAMESPACE, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    return ws.run(prefix=[*NAMESPACE, "bash", "-c", script, "bash"])


@pytest.mark.parametrize("filler", ["yes", "cat /dev/zero > $JOBRUNNER_OUT/big || true"])
def test_a_full_disk_ends_with_exit_3_and_whole_results(ws, filler):
    ws.job(shell("a", "true"), shell("b", filler), shell("c", "touch ran"))
    script = 'mkdir out kept; mount -t tmpfs -o size=256k none out; "$@"; code=$?; cp out/results.json kept; exit $code'
    assert in_own_mounts(ws, script) == 3
    assert "No space left" in ws.output and "Traceback" not in ws.output
    assert (ws.statuses("kept")["a"], ws.statuses("kept")["b"] == "ok") == ("ok", False)
    assert not (ws.folder / "ran").exists()


def test_a_read_only_folder_ends_with_exit_3(ws):
    ws.job(shell("a", "true"))
    assert in_own_mounts(ws, 'mkdir out; mount -t tmpfs -o ro none out; "$@"') == 3
    assert "Read-only" in ws.output and "--out" in ws.output


def test_a_log_that_cannot_grow_stops_the_stage(ws):
    ws.job(shell("a", "yes"))
    assert ws.run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))) == 3
    assert "cannot save" in ws.record("a")["reason"]


def test_a_closed_stdout_does_not_end_the_job(ws):
    ws.job(shell("a", "sleep 0.2"), shell("b", "echo fine"))
    runner = ws.spawn(stdout=subprocess.PIPE)
    runner.stdout.close()
    assert runner.wait(60) == 0
    assert ws.run(prefix=["bash", "-c", '"$@" <&- >&- 2>&-', "bash"]) == 0
    assert (ws.record("b")["attempt"], ws.log("b")) == (2, "fine\n")


def test_500_mb_of_output_stays_out_of_memory(ws):
    """The stage reads the runner's own peak: a child's rusage would include this process's."""
    peak = 'awk \'/VmHWM/ {print "{\\"kib\\": " $2 "}"}\' /proc/$(ps -o ppid= $PPID | tr -d \' \')/status'
    flood = "head -c 500000000 /dev/zero | tr '\\0' x"
    ws.job(shell("a", flood, metrics_from="SUMMARY "), shell("peak", f"{peak} >> $JOBRUNNER_METRICS"))
    ws.env["HF_TOKEN"] = "xxxxxy"
    subprocess.run([*COMMAND, "run", "job.yaml", "--out", "out"], cwd=ws.folder, env=ws.env, check=True)
    log = ws.folder / "out" / ws.record("a")["logs"]["stdout"]
    assert log.stat().st_size == 500_000_000
    log.unlink()
    assert 10 << 10 < ws.metric("peak", "kib") < 80 << 10


def test_the_results_folder_holds_plain_files_only(ws):
    ws.write("weights.bin", "data")
    ws.job(shell("a", 'cd "$JOBRUNNER_OUT"; ln -s "$OLDPWD/weights.bin" link; ln -s nowhere broken; mkfifo pipe'))
    assert ws.run() == 0
    assert ws.artifact("a", "link").read_text() == "data"
    assert not [path for path in (ws.folder / "out").rglob("*") if path.is_symlink() or path.is_fifo()]
    assert len(os.listdir(ws.artifact("a", "link").parent)) == 1
