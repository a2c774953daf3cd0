"""Saving to a poor mount, bringing home, and what a restarted or late job does."""

import os

import pytest

from jobrunner.base.errors import StorageError
from jobrunner.hosts import log_transport, retrieve
from jobrunner.hosts.backends import hf
from jobrunner.hosts.backends.base import HostError, State
from jobrunner.hosts.receipt import Receipt
from jobrunner.hosts.remote import container, mirror
from jobrunner.job import loader
from jobrunner.run import runner
from jobrunner.run.plan import Selection
from support.workspace import shell

RESULTS = '{"schema_version": 1, "job": "demo", "status": "%s"}'


@pytest.fixture
def saver(ws):
    ws.write("work/results.json", RESULTS % "running")
    ws.write("work/stages/a/1/stdout.log", "hello")
    saver = mirror.Mirror(ws.folder / "work", ws.folder / "mount")
    saver.save()
    ws.write("work/results.json", RESULTS % "ok")
    return saver


@pytest.fixture
def receipt(ws, monkeypatch):
    def download(self, receipt, folder):
        for path in (ws.folder / "mount").rglob("*.*"):
            mirror.copy(path, folder / path.relative_to(ws.folder / "mount"))

    monkeypatch.setattr(hf.HuggingFace, "download", download)
    monkeypatch.setattr(retrieve, "_PAUSES", (0, 0))
    (ws.folder / "out").mkdir()
    return Receipt(folder=ws.folder / "out", host="hf", submission="job", index=0, place={}, results_digest=None)


def test_completed_without_the_last_word_is_not_a_pass(ws, saver, receipt):
    saver.take_snapshot(0)
    saver.write()
    torn = ws.folder / "mount/snapshots/000002.json"
    whole = torn.read_bytes()
    torn.write_bytes(whole[:-10])

    retrieve.settle(receipt, State("ended", "COMPLETED", finished=True), [])
    assert (receipt.exit_code, receipt.is_whole, ws.results()["status"]) == (3, False, "running")

    torn.write_bytes(whole)
    retrieve.settle(receipt, State("ended", "COMPLETED", finished=True), [])
    assert (receipt.exit_code, receipt.is_whole, ws.results()["status"]) == (0, True, "ok")


def test_a_running_stages_new_results_reach_the_mount_but_its_artifacts_do_not(ws, saver):
    found = RESULTS % "running" + "\n"
    ws.write("work/results.json", found)
    ws.write("work/stages/a/1/artifacts/unscrubbed.txt", "secret")
    saver.stage_progressed("a", {})
    assert saver.number == 1

    for _ in range(2):
        saver.last_save -= 3600
        saver.stage_progressed("a", {})
        assert (saver.number, mirror.newest(ws.folder / "mount").results) == (2, found)
    assert not (ws.folder / "mount/stages/a/1/artifacts").exists()


def test_file_that_did_not_land_is_named(ws, saver, receipt, capsys):
    saver.take_snapshot(0)
    saver.write()
    ws.write("mount/stages/a/1/stdout.log", "hel")
    retrieve.settle(receipt, State("ended"), [])
    assert "1 file did not arrive whole, such as stages/a/1/stdout.log" in capsys.readouterr().err
    assert not receipt.is_whole


def test_unreadable_storage_settles_nothing_unless_the_log_has_it_all(ws, saver, receipt, monkeypatch):
    def refuse(*_):
        raise HostError("no access")

    monkeypatch.setattr(hf.HuggingFace, "download", refuse)
    with pytest.raises(StorageError, match="no access; nothing has been deleted"):
        retrieve.settle(receipt, State("ended"), ["a line"])
    assert receipt.exit_code is None

    saver.take_snapshot(1)
    retrieve.settle(receipt, State("ended"), ["a line", *log_transport.encode(receipt.name, saver.packed())])
    assert receipt.exit_code == 1 and (ws.folder / "out/stages/a/1/stdout.log").read_text() == "hello"


def test_failing_mount_is_reported_and_caught_up_with(ws, capsys):
    ws.write("work/results.json", RESULTS % "running")
    ws.write("work/a.log", "text")
    blocker = ws.write("mount", "not a folder")
    saver = mirror.Mirror(ws.folder / "work", blocker)
    saver.save()
    assert "cannot save to" in capsys.readouterr().err
    blocker.unlink()
    saver.save()
    assert mirror.restore(blocker, ws.folder / "next")
    assert (ws.folder / "next/a.log").read_text() == "text"
    assert (ws.folder / "next/results.json").read_text() == RESULTS % "running"


def test_replaced_attempt_is_saved_before_its_successor_runs(ws):
    ws.job(shell("a", "test ! -e again || test -e mount/stages/a/1/record.json"))
    assert ws.run() == 0
    ws.write("again", "")
    (ws.folder / "out" / os.fsdecode(b"not-\xff")).touch()
    audit, folder = loader.load(str(ws.folder / "job.yaml")), ws.folder / "out"
    assert runner.run(audit, folder, Selection(), observers=[mirror.Mirror(folder, ws.folder / "mount")]).exit_code == 0
    assert ws.record("a", out="mount")["attempt"] == 2


def test_restart_still_reruns_what_was_asked_to_run_again(ws):
    ws.job(shell("a", "true"), shell("b", "true"))
    assert ws.run() == ws.run("--only", "a") == 0
    audit, folder = loader.load(str(ws.folder / "job.yaml")), ws.folder / "out"
    assert container.after_restart(Selection(), audit, {"a": 1, "b": 1}, folder) == Selection(only=("b",))
    assert container.after_restart(Selection(), audit, {}, folder) == Selection(resume=True)


@pytest.mark.parametrize(("spent", "deadline"), [(60, 3600), (600, 3480), (5000, 1)])
def test_our_deadline_comes_before_the_hosts(ws, spent, deadline):
    ws.job(shell("a", "true"), timeout="1h")
    assert container.within_limit(loader.load(str(ws.folder / "job.yaml")), 4200, spent).job.timeout == deadline
