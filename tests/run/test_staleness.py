"""A record is stale after an edit to anything that its stage ran or read, and after no other."""

import os
import shutil
import signal
from contextlib import contextmanager

import pytest

from jobrunner.base import inotify
from jobrunner.base.redact import Redactor
from jobrunner.job import fingerprint, loader
from jobrunner.records import reading
from jobrunner.run.inputs import signatures
from jobrunner.run.inputs.recorder import Recorder
from jobrunner.run.inputs.scope import Scope
from jobrunner.run.inputs.watcher import Watcher
from jobrunner.run.staleness import stale_stages
from support.workspace import Workspace, eventually, shell

FILES = {
    "exp/train.py": "import helper, json; json.load(open('settings.json'))",
    "exp/helper.py": "",
    "exp/settings.json": "{}",
    "exp/unused.py": "",
    "run.sh": 'source "$(dirname "$0")/lib/env.sh"; source "$(dirname "$0")/../common.sh"',
    "lib/env.sh": "",
    "../common.sh": "",
    "tool/Makefile": "all:\n\tcat table.csv\n",
    "tool/table.csv": "1",
    "src/cached.py": "",
    "mine.py": "import far\ndef run(params, ctx): ctx.check('a', True)",
    "../../far/lib/far.py": "",
    "../../far/data.txt": "",
    "../../far/named.txt": "",
    "shards/1.bin": "1",
    "shards/2.bin": "2",
    "v1/data.txt": "1",
    "v2/data.txt": "2",
    "suite/test_a.py": "",
    "counter.txt": "0",
    "notes.md": "",
    "odd/caf\udce9.txt": "",
}


def stages(far):
    return [
        shell("after_cd", "cd exp && python train.py"),
        shell("sourced", "bash run.sh"),
        shell("make", "make -C tool" if shutil.which("make") else "cat tool/*"),
        shell("compile", "python -m compileall -q src"),
        shell("bytecode", "PYTHONPATH=src python -c 'import cached'"),
        {"name": "module", "uses": "mine.py", "env": {"PYTHONPATH": "../../far/lib"}},
        shell("named", f"cat {far}/data.txt; python named.py"),
        shell("glob", "cat shards/*.bin"),
        shell("latin1", "cat odd/*"),
        shell("link", "cat current/data.txt"),
        shell("tests", "python suite/test_a.py"),
        shell("big", "head -c 1 big.bin"),
        shell("state", "n=$(cat counter.txt); echo $((n + 1)) > counter.txt; date +%N > own.py; cat own.py"),
        shell("produce", "date +%N | tee made.txt made.py"),
        shell("consume", "cat made.txt made.py", needs="produce"),
        shell("overwrite", "date +%N > made.txt; rm made.py; echo 3 > shards/3.bin; date +%N > counter.txt"),
        shell("downstream", "true", needs="sourced"),
    ]


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    root = tmp_path_factory.mktemp("staleness")
    ws = Workspace(root / "project/job")
    ws.env.pop("PYTHONDONTWRITEBYTECODE", None)
    for name, content in FILES.items():
        ws.write(os.path.normpath(ws.folder / name), content)
    ws.write("named.py", f"open('{root}/far/named.txt')")
    (ws.folder / "current").symlink_to("v1")
    with (ws.folder / "big.bin").open("wb") as file:
        file.truncate(50 << 30)
    ws.job(*stages(root / "far"))
    assert ws.run() == 0
    return ws


def stale(folder):
    return set(stale_stages(loader.load(str(folder / "job.yaml")), reading.read(folder / "out")))


@contextmanager
def edited(path):
    before = path.read_bytes() if path.exists() else None
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((before or b"") + b" ")
    yield
    if before is None:
        path.unlink()
    else:
        path.write_bytes(before)


def test_no_stage_is_stale_through_its_own_outputs_or_anothers(audit):
    assert [name for name, record in audit.results()["stages"].items() if record["stale"]] == []
    assert audit.run("--resume") == 0
    assert {record["attempt"] for record in audit.results()["stages"].values()} == {1}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp/train.py", {"after_cd"}),
        ("exp/helper.py", {"after_cd"}),
        ("exp/settings.json", {"after_cd"}),
        ("lib/env.sh", {"sourced", "downstream"}),
        ("../common.sh", {"sourced", "downstream"}),
        ("tool/Makefile", {"make"}),
        ("tool/table.csv", {"make"}),
        ("src/cached.py", {"compile", "bytecode"}),
        ("mine.py", {"module"}),
        ("../../far/lib/far.py", {"module"}),
        ("../../far/data.txt", {"named"}),
        ("../../far/named.txt", {"named"}),
        ("shards/new.bin", {"glob"}),
        ("v1/data.txt", {"link"}),
        ("suite/more/test_new.py", {"tests"}),
        ("conftest.py", {"tests"}),
        *((name, set()) for name in ("exp/unused.py", "exp/new.py", "notes.md", "new.txt", "v2/data.txt", "job.yaml")),
    ],
)
def test_an_edit_makes_exactly_its_readers_stale(audit, name, expected):
    with edited(audit.folder / name):
        assert stale(audit.folder) == expected
    assert stale(audit.folder) == set()


def test_an_edit_that_keeps_size_and_time_or_a_link_to_elsewhere_is_seen(audit):
    table, link = audit.folder / "tool/table.csv", audit.folder / "current"
    before = table.stat()
    table.write_text("2")
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
    link.unlink()
    link.symlink_to("v2")
    try:
        assert stale(audit.folder) == {"make", "link"}
    finally:
        table.write_text("1")
        link.unlink()
        link.symlink_to("v1")


def test_records_survive_a_move_that_leaves_the_data_behind(audit, tmp_path):
    moved = tmp_path / "elsewhere/job"
    left = shutil.ignore_patterns("big.bin", "shards")
    shutil.copytree(audit.folder, moved, ignore=left, copy_function=shutil.copyfile)
    assert stale(moved) == set()
    (moved / "exp/helper.py").unlink()
    (moved / "tool/table.csv").write_text("9")
    assert stale(moved) == {"after_cd", "make"}


def test_a_job_that_is_shipped_in_a_package_has_the_files_that_it_has_in_a_checkout(ws):
    installed, moved = "one/lib/site-packages/kit/job", "two/lib/site-packages/kit/job"
    for place in ("checkout", installed):
        there = Workspace(ws.folder / place)
        there.write("adapter.py", "VALUE = 1")
        there.write("use.py", "import adapter")
        there.job(shell("use", "python use.py"))
        assert there.run() == 0
    assert ws.cli("compare", "checkout/out", f"{installed}/out") == 0
    assert "adapter.py" not in ws.output

    shutil.copytree(ws.folder / installed, ws.folder / moved)
    assert stale(ws.folder / moved) == set()
    ws.write(f"{moved}/adapter.py", "VALUE = 2")
    assert stale(ws.folder / moved) == {"use"}
    assert Workspace(ws.folder / moved).run() == 0
    assert ws.cli("compare", f"{installed}/out", f"{moved}/out") == 0
    assert "adapter.py" in ws.output


def test_a_huge_file_is_only_sampled_and_any_edit_to_it_counts(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(50 << 30)
        file.flush()
        os.utime(tmp_path / "big", (0, 0))
        files = {"big": signatures.of_file(str(tmp_path / "big"))}
        inputs = signatures.Inputs(place=signatures.place(str(tmp_path)), files=files)
        assert signatures.Checker(str(tmp_path)).first_change(inputs) is None
        file.seek(123_456_789)
        file.write(b"x")
    assert signatures.Checker(str(tmp_path)).first_change(inputs) == "big"


def recorded(ws, read, stage=None):
    """The inputs of a stage that does `read`, observed in this process."""
    ws.job(stage or shell("a", "true"))
    folder = str(ws.folder.resolve())
    step = loader.load(str(ws.folder / "job.yaml")).steps[0]
    watcher = Watcher(folder, (), step.mentions.working_folders)
    try:
        recorder = Recorder(Scope(folder, (), watcher), step, {}, ws.folder / "none", Redactor([]), list)
        declared = recorder.declared_inputs()
        read()
        return recorder.inputs().on_top_of(declared)
    finally:
        watcher.close()


def first_change(ws, inputs):
    return signatures.Checker(str(ws.folder.resolve())).first_change(inputs)


@pytest.mark.parametrize("place", ["ordinary", "shared", "without inotify"])
def test_a_working_folder_counts_for_what_was_read_there_and_not_for_what_is_left_there(tmp_path, monkeypatch, place):
    project, ws = Workspace(tmp_path / "project"), Workspace(tmp_path / "project/runs/scan")
    script = project.write("train.sh", "")
    project.write("loss.csv", "from an earlier run")
    if place == "shared":
        project.folder.chmod(0o1777)
    elif place == "without inotify":
        monkeypatch.setattr(inotify.sys, "platform", "darwin")

    def train():
        script.read_text()
        for name in ("loss.csv", "checkpoint.pt", "nohup.out", "__pycache__/model.cpython-311.pyc"):
            project.write(name, "new")

    inputs = recorded(ws, train, {"name": "scan", "with": {"run": "bash train.sh", "directory": "../.."}})
    project.write("notes.md", "")
    assert first_change(ws, inputs) is None
    script.write_text("false")
    assert first_change(ws, inputs) == "../../train.sh"


@pytest.mark.parametrize("directory", [None, "suite"])
def test_a_given_folder_changes_with_a_new_file_and_not_with_what_tools_leave_in_it(ws, directory):
    ws.write("suite/test_a.py", "")
    inputs = recorded(ws, lambda: None, {"name": "scan", "with": {"tests": "suite", "directory": directory}})
    ws.write("suite/__pycache__/test_a.cpython-311.pyc", "")
    ws.write("suite/kit.egg-info/PKG-INFO", "")
    assert first_change(ws, inputs) is None
    ws.write("suite/vectors.pt", "")
    assert first_change(ws, inputs) == "suite/*"


def test_without_inotify_every_script_in_the_jobs_folder_counts(ws, monkeypatch):
    monkeypatch.setattr(inotify.sys, "platform", "darwin")
    ws.write("deep/run.sh", "")
    inputs = recorded(ws, lambda: ws.write("output.txt", ""))
    assert "deep/run.sh" in inputs.files and "output.txt" not in inputs.files


def test_thousands_of_files_are_signed_together(ws):
    images = [ws.write(f"images/{index}.jpg", "") for index in range(1100)]
    inputs = recorded(ws, lambda: [image.read_bytes() for image in images[1:]])
    assert (inputs.files, list(inputs.groups)) == ({}, ["images/*.jpg"])
    images[0].write_text("x")
    assert first_change(ws, inputs) is None
    images[7].write_text("x")
    assert first_change(ws, inputs) == "images/*.jpg"


def test_a_rerun_makes_what_needs_it_stale_and_resume_follows_it_through(ws):
    ws.write("seed", "1")
    ws.job(
        shell("make", "cp seed value"),
        shell("judge", "true", needs="make"),
        shell("last", "true", needs="judge"),
        shell("reader", "cat value"),
        shell("other", "true"),
    )
    assert ws.run() == 0
    assert ws.run("--only", "make") == 0
    assert [name for name, record in ws.results()["stages"].items() if record["stale"]] == ["judge", "last"]
    assert "(stale): judge (make has run again), last (judge is stale)" in ws.output
    ws.write("seed", "2")
    assert ws.run("--resume") == 0
    assert [(record["attempt"], record["stale"]) for record in ws.results()["stages"].values()] == [
        (3, False),
        (2, False),
        (2, False),
        (2, False),
        (1, False),
    ]
    assert ws.record("make")["history"][-1]["stale_because"] == "seed has changed"
    (ws.folder / "value").unlink()
    assert stale(ws.folder) == set()


def test_a_script_that_is_edited_while_the_job_runs_leaves_stale_records(ws):
    ws.write("early.sh", "")
    ws.write("wait.sh", "echo $$ > pid; until test -e go; do sleep 0.02; done\n")
    ws.job(shell("early", "bash early.sh"), shell("a", "bash wait.sh"), shell("after", "true", needs="a"))
    runner = ws.spawn()
    ws.pid("pid")
    ws.write("early.sh", "false")
    ws.write("saved", "false").replace(ws.folder / "wait.sh")
    ws.write("go", "")
    runner.wait(60)
    assert [(record["status"], record["stale"]) for record in ws.results()["stages"].values()] == [("ok", True)] * 3


def test_a_script_that_is_saved_just_before_it_is_read_is_still_watched(ws):
    script = ws.write("late.sh", "")
    inputs = recorded(ws, lambda: (script.write_text("true"), script.read_text()))
    script.write_text("false")
    assert first_change(ws, inputs) == "late.sh"


def test_stages_may_each_generate_the_same_script_run_after_run(ws):
    ws.write("generated.sh", "left by an earlier run")
    ws.job(*(shell(name, f"echo 'echo {name}' > generated.sh; bash generated.sh") for name in "ab"))
    assert ws.run() == 0
    assert stale(ws.folder) == set()


@pytest.mark.parametrize(("edit", "continues"), [("other.sh", True), ("part.sh", False)])
def test_work_is_continued_after_a_kill_only_if_its_code_is_the_same(ws, edit, continues):
    ws.write("part.sh", "")
    ws.job(shell("a", 'bash part.sh; test -e pid && echo "$JOBRUNNER_PREVIOUS" && exit; echo $$ > pid; sleep 300'))
    runner, so_far = ws.spawn(), ws.folder / "out/stages/a/1/inputs.json"
    ws.pid("pid")
    assert eventually(lambda: so_far.exists() and "part.sh" in so_far.read_text())
    runner.send_signal(signal.SIGKILL)
    runner.wait()
    ws.write(edit, "true")
    assert ws.run("--resume") == 0
    assert bool(ws.log("a").strip()) == continues


def test_an_attempt_that_continues_another_may_make_what_that_one_lacked(ws):
    ws.write("count", "")
    finish = "test -n \"$JOBRUNNER_PREVIOUS\" && python -c \"open('done', 'w')\" && exit"
    ws.job(shell("a", f"cat count; date +%N > count; [ -e done ] && exit; {finish}; echo $$ > pid; sleep 300"))
    runner = ws.spawn()
    ws.pid("pid")
    runner.terminate()
    runner.wait()
    assert ws.run("--resume") == 0
    assert (ws.folder / "done").exists() and not ws.record("a")["stale"]


def test_a_built_in_stages_fingerprint_covers_our_code_outside_its_package(ws, monkeypatch):
    ws.job({"name": "env"}, shell("a", "true"))
    audit = loader.load(str(ws.folder / "job.yaml"))
    before, of_file = fingerprint.fingerprints(audit, None), fingerprint.digests.of_file
    for name in ("sdk/worker.py", "base/machine.py", "sources/hub.py", "api.py", "shared/devices.py"):
        monkeypatch.setattr(fingerprint.digests, "of_file", lambda path, name=name: path.match(name) or of_file(path))
        fingerprint._builtin_code.cache_clear()
        after = fingerprint.fingerprints(audit, None)
        fingerprint._builtin_code.cache_clear()
        assert (after["env"] != before["env"], after["a"] == before["a"]) == (True, True), name
