import signal
import sys
from types import SimpleNamespace

import pytest

from jobrunner.base import machine
from jobrunner.run.environments import Environment
from jobrunner.run.head_start import Waiting
from support.workspace import eventually, is_running

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or machine.cores() < 2 or machine.memory_bytes() < 4 << 30,
    reason="needs /proc, two cores and 4 GiB",
)

# The first suite finds the process that waits, and the second tells which processes it descends from.
SUITES = """
import os, signal, time
from contextlib import suppress
from pathlib import Path
from jobrunner.base import tree

def ancestors(pid):
    return [pid, *ancestors(int(tree.stat_fields(pid)[1]))] if pid > 1 else []

def waiting():
    runner = next(pid for pid in ancestors(os.getpid()) if b"job.yaml" in Path(f"/proc/{pid}/cmdline").read_bytes())
    for pid in tree.descendants(runner):
        with suppress(OSError):
            if b"variables.json" in Path(f"/proc/{pid}/cmdline").read_bytes():
                yield pid

def test_first():
    found = list(waiting())
    Path("waiting").write_text("".join(f"{pid}\\n" for pid in found))
    if os.environ.get("THEN") == "kill":
        os.kill(found[0], signal.SIGKILL)
    if os.environ.get("THEN") == "hang":
        time.sleep(300)

def test_second():
    Path(os.environ["JOBRUNNER_OUT"], "kept.txt").write_text(os.environ.get("A_TOKEN", ""))
    Path("ancestors").write_text(" ".join(map(str, ancestors(os.getpid()))))
    Path("second").write_text(f"{os.getpid()}\\n")
    if os.environ.get("THEN") == "hang later":
        time.sleep(300)
"""


def two_suites(ws, then="", between=()):
    ws.write("test_it.py", SUITES)
    first, second = ({"name": name, "uses": "pytest", "with": {"k": name}} for name in ("first", "second"))
    ws.job(first, *between, second, env={"THEN": then})


def had_a_head_start(ws):
    waiting, ancestors = ((ws.folder / name).read_text().split() for name in ("waiting", "ancestors"))
    return bool(set(waiting) & set(ancestors))


def test_the_next_stage_starts_early_and_has_its_own_folder_and_inputs(ws):
    two_suites(ws)
    assert ws.run() == 0
    assert had_a_head_start(ws)
    assert ws.artifact("second", "kept.txt").is_relative_to(ws.folder / "out/stages/second/1")
    assert "1 passed" in ws.log("second")
    assert ws.record("second")["inputs"]["files"].keys() == ws.record("first")["inputs"]["files"].keys()


def test_a_stage_whose_early_process_was_killed_starts_anew(ws):
    two_suites(ws, "kill")
    assert ws.run() == 0
    assert not had_a_head_start(ws)


def test_nothing_starts_ahead_of_a_command_of_the_users(ws):
    two_suites(ws, between=[{"name": "change", "run": "true"}])
    assert ws.run() == 0
    assert (ws.folder / "waiting").read_text() == ""


def test_a_waiting_process_dies_with_the_runner(ws):
    two_suites(ws, "hang")
    runner = ws.spawn()
    waiting = ws.pid("waiting")
    runner.kill()
    assert runner.wait() == -signal.SIGKILL
    assert eventually(lambda: not is_running(waiting))


def test_secrets_leave_the_artifacts_of_an_early_stage_when_the_runner_is_killed(ws):
    ws.env["A_TOKEN"] = secret = "s3cr3t-0123456789abcdef"
    two_suites(ws, "hang later")
    runner = ws.spawn()
    ws.pid("second")
    runner.kill()
    runner.wait()
    assert had_a_head_start(ws)
    assert eventually(lambda: secret not in (ws.folder / "out/stages/second/1/artifacts/kept.txt").read_text())


def test_a_process_is_not_used_once_its_environment_has_changed():
    facts = {"folder": "one"}
    waiting = Waiting(SimpleNamespace(has_ended=lambda: False), facts, {})
    assert waiting.is_fit_for(Environment(facts))
    assert not waiting.is_fit_for(Environment(facts, {"earlier": "added packages"}))
    assert not waiting.is_fit_for(Environment({"folder": "rebuilt"}))
