"""Files that change while a stage runs: by its own doing, or by somebody else's."""

import os
import subprocess

import pytest

from support.workspace import shell

BUSY_SHELL = "echo $$ > pid; until test -e go; do sleep 0.02; done"
BUSY_PYTHON = """
import os, time
print(os.getpid(), file=open("pid", "w"), flush=True)
while not os.path.exists("go"):
    time.sleep(0.002)
"""


def run_during(ws, script, *args):
    """Runs the job, and this script beside it."""
    runner = ws.spawn(*args)
    ws.pid("pid")
    subprocess.run(["bash", "-ec", script], cwd=ws.folder, check=True)
    ws.write("go", "")
    assert runner.wait(60) == 0


@pytest.mark.parametrize(
    ("reader", "edit"),
    [
        ("grep -q good data.csv", "echo bad > data.csv"),
        ("grep -q good data.csv", "echo bad > new; mv new data.csv"),
        ("grep -q good data.csv", "rm data.csv"),
        ("exec 7< data.csv", "echo bad > data.csv"),
        ("[ -f data.csv ] || echo made > data.csv; cat data.csv", "echo bad > data.csv"),
        ("python -c \"open('../../' + 'far').read()\"", "echo bad > ../../far"),
        ("python -c \"open('data.csv', 'r+').read()\"", "echo bad > new; mv new data.csv"),
    ],
)
def test_data_that_is_replaced_after_it_was_read_leaves_a_stale_record(tmp_path, ws, reader, edit):
    ws.write("far", "good")
    ws.folder = tmp_path / "project/job"
    ws.write("data.csv", "good")
    ws.job(shell("a", f"{reader}; {BUSY_SHELL}"))
    run_during(ws, edit)
    assert ws.record("a")["stale"]
    assert "was changed after the stage had read it" in ws.record("a")["notes"][0]


def test_what_a_stage_is_seen_to_rewrite_leaves_it_current_and_the_rest_does_so_the_second_time(ws):
    for name in ("shell.txt", "sed.txt", "moved.txt", "gone.txt", "python.json", "hidden.txt", "run.sh"):
        ws.write(name, "")
    ws.job(
        shell("shell", 'f=shell.txt; cat $f; date > "$f"; sed -i s/a/b/ sed.txt; sort moved.txt > t; mv t moved.txt'),
        shell("tidy", "cat gone.txt; rm gone*; chmod +x run.sh; bash run.sh"),
        shell("python", "python -c \"import os; open('python.json'); open('t', 'w'); os.replace('t', 'python.json')\""),
        shell("hidden", "cat hidden.txt; echo hidden.txt | xargs touch"),
        shell("opaque", "cat sed.txt; echo sed.txt | xargs truncate -s 1"),
    )
    assert ws.run() == 0
    assert [name for name, record in ws.results()["stages"].items() if record["stale"]] == ["hidden", "opaque"]
    assert ws.run("--only", "hidden,opaque") == 0
    assert not ws.record("hidden")["stale"] and not ws.record("opaque")["stale"]


def test_an_output_that_somebody_reads_is_no_input(ws):
    ws.write("progress.txt", "")
    ws.job(shell("a", f"{BUSY_SHELL}; date >> progress.txt"))
    run_during(ws, "cat progress.txt")
    assert "files" not in ws.record("a")["inputs"]


def test_somebody_elses_reads_and_edits_do_not_count_while_the_stage_is_only_python(ws):
    ws.write("wait.py", BUSY_PYTHON)
    for name in ("other.py", "README.md", "unread.csv"):
        ws.write(name, "a")
    ws.job(shell("a", "python wait.py"))
    run_during(ws, "sleep 1; grep -q a other.py; sed -i s/a/b/ README.md; echo b > unread.csv; sleep 1")
    assert not ws.record("a")["stale"]
    # Debian's Python reads a file in /etc as it starts.
    assert [name for name in ws.record("a")["inputs"]["files"] if not name.startswith("/etc/")] == ["wait.py"]


def test_what_happens_while_the_stage_sleeps_is_not_its_doing(ws):
    ws.write("other.csv", "a")
    ws.write("shards/1.bin", "")
    os.mkfifo(ws.folder / "wake")
    ws.job(shell("a", "cat shards/*.bin; echo $$ > pid; read line < wake"))
    run_during(ws, "sleep 1; sed -i s/a/b/ other.csv; touch shards/2.bin; sleep 1; echo > wake")
    inputs = ws.record("a")["inputs"]
    assert inputs["files"].keys() == {"shards/1.bin"}
    assert ws.record("a")["stale"] and ws.record("a")["notes"][0].startswith("shards/*.bin was changed")
