"""Real processes, in which `call()` is the recorder's brake without torch. A script asks for its stop with `ask()`.

Each command is run from a child process, as it waits for every descendant of the process that runs it.
"""

import os
import sys
import textwrap
import time

import pytest

from jobrunner.stages.scan.recording.gate import Gate
from jobrunner.stages.scan.recording.journal import Call, Journal, Target
from jobrunner.stages.scan.workloads import command, stopping
from jobrunner.stages.shared.isolate import run_isolated

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

TARGET = Target("autograd", "kit", "Scale")
PRELUDE = """
import atexit, multiprocessing, os, subprocess, sys, threading, time
from pathlib import Path
from jobrunner.stages.scan.recording.brake import Brake
from jobrunner.stages.scan.recording.gate import Gate
from jobrunner.stages.scan.recording.journal import Journal

brake = Brake(Gate(Path("../scratch/gate")), Journal(Path("../scratch/recording")))
ask = Path("stop").touch

def call():
    brake.stop_if_asked(is_between_calls=True)
    time.sleep(0.005)

def train():
    while True:
        call()

def save(name="checkpoint", meanwhile=lambda: time.sleep(0.005)):
    with open(name, "w") as file:
        for _ in range(150):
            meanwhile()
        file.write("whole")
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "_POLL_SECONDS", 0.03)
    monkeypatch.setattr(stopping, "_PATIENCE_SECONDS", 0.3)
    for folder in ("work", "scratch/gate", "scratch/recording"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")

    def start(python="", shell="$PYTHON script.py", meanwhile=lambda journal, notice: None, **limits):
        (tmp_path / "work/script.py").write_text(PRELUDE + textwrap.dedent(python))
        journal = Journal(tmp_path / "scratch/recording")

        def work(link):
            def show(notice=""):
                journal.catch_up()
                meanwhile(journal, notice)

            gate, asked = Gate(tmp_path / "scratch/gate"), command.Limits(tmp_path / "work/stop", **limits)
            return command.Command(journal, gate, asked, show).run(shell, tmp_path / "work", {"PYTHON": sys.executable})

        ending = run_isolated(work, patience=60)
        assert ending.how == "returned", ending
        return ending.value

    return start


def test_a_command_is_stopped_inside_a_call_before_a_timeout_would_kill_it(run):
    outcome = run("try: train()\nfinally: save()", deadline=time.time() + 1)
    assert "as the `timeout` drew near" in outcome.gap and is_whole()


def is_whole(name="checkpoint"):
    with open(name) as file:
        return file.read() == "whole"


def was_stopped(outcome):
    return outcome.ok and "stopped inside a recorded call" in outcome.gap


def repeat(journal, notice):
    journal.write("call", Call(TARGET, {}, 1)) if not journal.new_calls else journal.write("count", TARGET, calls=100)


def test_a_script_that_repeats_itself_runs_on_and_the_user_is_told_what_stops_it(run, monkeypatch):
    def do_as_told(journal, notice):
        repeat(journal, notice)
        if "--quiet-time" in notice:
            os.system(notice.splitlines()[1])

    monkeypatch.setattr(command, "_SECONDS_BEFORE_A_NOTICE", 0.1)
    outcome = run("train()", meanwhile=do_as_told)
    assert was_stopped(outcome)
    assert "at your request" in outcome.detail
    assert not os.path.exists("stop")


@pytest.mark.parametrize("limit", ["record_time", "quiet_time"])
def test_a_limit_stops_a_script_and_what_would_follow_it(run, limit):
    outcome = run("train()", "$PYTHON script.py && touch promoted", repeat, **{limit: 0.05})
    assert was_stopped(outcome)
    assert f"`{limit}`" in outcome.detail
    assert not os.path.exists("promoted")


SAVING = {
    "in_finally": "ask()\ntry: train()\nfinally: time.sleep(0.1); call(); save(meanwhile=call)",
    "at_exit": "atexit.register(save, meanwhile=call); ask(); train()",
    "with_calls": "save(meanwhile=lambda: (ask(), call())); train()",
    "beside_a_calling_thread": "threading.Thread(target=train).start(); threading.Timer(0.1, ask).start(); save()",
    "nearly_all_the_time": "ask()\nwhile True: save(); brake.stop_if_asked(is_between_calls=True)",
    "on_a_daemon_thread": "threading.Thread(target=save, daemon=True).start(); time.sleep(0.1); ask(); train()",
    "beside_a_calling_child": "child = multiprocessing.get_context('fork').Process(target=train); child.start()\n"
    "ask(); save(); child.join()",
    "and_catching_errors": "save(); ask()\nwhile True:\n  try: call()\n  except Exception: pass",
    "and_catching_everything": "save(); ask()\nwhile True:\n  try: call()\n  except BaseException: pass",
}


@pytest.mark.parametrize("script", SAVING.values(), ids=SAVING)
def test_a_stop_spares_a_script_that_saves(run, script):
    assert was_stopped(run(script))
    assert is_whole()


def test_a_rank_that_is_stopped_does_not_get_another_killed_while_it_saves(run):
    script = """
        if sys.argv[1:]:
            call()
            Path(f"ready{sys.argv[1]}").touch()
            try:
                train()
            finally:
                if sys.argv[1] == "0":
                    save()
        ranks = [subprocess.Popen([sys.executable, __file__, rank]) for rank in "01"]
        while len(list(Path().glob("ready*"))) < 2:
            time.sleep(0.01)
        ask()
        os.wait()
        for rank in ranks:
            rank.kill()
    """
    assert was_stopped(run(script))
    assert is_whole()


def test_a_script_that_makes_no_call_after_the_limit_runs_to_its_end(run):
    outcome = run("call(); ask(); time.sleep(0.5); save()")
    assert (outcome.ok, outcome.gap, is_whole()) == (True, "", True)


def test_a_writer_that_outlives_the_command_is_waited_for(run):
    outcome = run("time.sleep(0.3); save()", "setsid $PYTHON script.py &")
    assert (outcome.ok, outcome.gap, is_whole()) == (True, "", True)


def test_a_helper_that_a_stopped_script_leaves_is_ended_once_it_is_idle(run, monkeypatch):
    monkeypatch.setattr(command, "_IDLE_SECONDS", 0.3)
    outcome = run("ask(); train()", "setsid sleep 600 & echo $! > child; $PYTHON script.py")
    assert was_stopped(outcome)
    with open("child") as child:
        assert not os.path.exists(f"/proc/{int(child.read())}")


@pytest.mark.parametrize(("ending", "is_cut_off"), [("os._exit(0)", False), ("os.kill(os.getpid(), 9)", True)])
def test_a_recording_process_that_is_killed_leaves_a_gap_though_the_command_succeeds(run, ending, is_cut_off):
    outcome = run(f"if not os.fork(): call(); {ending}\nos.wait()")
    assert (outcome.ok, bool(outcome.gap)) == (True, is_cut_off)


def test_a_python_that_uses_torch_without_the_recorder_leaves_a_gap(run):
    assert "without the recorder" in run(shell="$PYTHON script.py; $PYTHON -c 'import torch'").gap


def test_a_command_that_fails_is_not_ok(run):
    outcome = run(shell="exit 7")
    assert not outcome.ok
    assert "code 7" in outcome.detail
