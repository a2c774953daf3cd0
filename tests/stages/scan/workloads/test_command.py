"""In a child process, since ending a workload ends every descendant of the process that runs it."""

import os

from jobrunner.stages.scan.recording.journal import Call, Journal, Target
from jobrunner.stages.scan.workloads import command
from jobrunner.stages.shared.isolate import run_isolated

TARGET = Target("autograd", "kit", "Scale")


def run(script, journal, time_limit=60, meanwhile=lambda: None):
    novelty = command.Novelty(journal, quiet_time=0.01)
    return run_isolated(lambda _: command.run(script, journal.folder, {}, novelty, time_limit, meanwhile)).value


def test_a_script_that_repeats_itself_is_stopped_with_its_children(tmp_path):
    journal = Journal(tmp_path)
    journal.write("call", Call(TARGET, {}, 1))

    def repeat():
        if (tmp_path / "ready").exists():
            journal.write("count", TARGET, calls=100)

    outcome = run("setsid sleep 600 & echo $! > child; touch ready; sleep 600", journal, meanwhile=repeat)
    assert outcome.ok
    assert "nothing new" in outcome.detail
    assert not os.path.exists(f"/proc/{int((tmp_path / 'child').read_text())}")


def test_a_silent_script_is_left_until_the_time_limit(tmp_path):
    journal = Journal(tmp_path)
    journal.write("call", Call(TARGET, {}, 1))
    outcome = run("sleep 600", journal, time_limit=0.5)
    assert "`record_time`" in outcome.detail
    assert outcome.notes


def test_a_command_that_fails_is_not_ok(tmp_path):
    outcome = run("exit 7", Journal(tmp_path))
    assert not outcome.ok
    assert "code 7" in outcome.detail
