import os
import shutil
import subprocess

import pytest

from jobrunner.sources import environments
from jobrunner.sources.environments import Built

KEY = "0" * 16
MODULE = "venv/lib/site-packages/gadget/__init__.py"
pytestmark = pytest.mark.usefixtures("ctx")


def building(*inputs):
    def build(folder):
        for name in ("venv/bin/python", MODULE, "source/a.py"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("1")
        return Built({"whole": True}, {str(each): environments.digest_of_input(str(each)) for each in inputs})

    return build


def edit_keeping_size_and_time(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the file system's clock is coarse
        path.write_text("2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "a module": lambda folder: edit_keeping_size_and_time(folder / MODULE),
    "a deleted module": lambda folder: (folder / MODULE).unlink(),
    "a new command": lambda folder: (folder / "venv/bin/tool").touch(),
    "a linked package": lambda folder: (folder / "venv/lib/site-packages/other").symlink_to(folder / "source"),
    "the source tree": lambda folder: edit_keeping_size_and_time(folder / "source/a.py"),
    "no source tree": lambda folder: shutil.rmtree(folder / "source"),
    "no interpreter": lambda folder: (folder / "venv/bin/python").unlink(),
    "a torn marker": lambda folder: (folder / environments.MARKER).write_text("{"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_environment_is_left_alone_and_not_reused(change):
    folder, _, _ = environments.reuse_or_build(KEY, building())
    CHANGES[change](folder)
    assert not environments.is_intact(folder)
    other, _, reused = environments.reuse_or_build(KEY, building())
    assert other != folder and not reused and folder.exists()


def test_bytecode_is_no_change():
    folder, _, _ = environments.reuse_or_build(KEY, building())
    for place in ("source", "venv/lib/site-packages/gadget"):
        (folder / place / "__pycache__").mkdir()
        (folder / place / "__pycache__/a.pyc").touch()
    assert environments.reuse_or_build(KEY, building()) == (folder, {"whole": True}, True)


def test_an_input_that_is_edited_restored_and_deleted(tmp_path):
    wheel = tmp_path / "dep.whl"
    wheel.write_text("1")
    folder, _, _ = environments.reuse_or_build(KEY, building(wheel))
    wheel.write_text("2")
    assert environments.has_changed_inputs(folder) and not environments.is_intact(folder)
    wheel.write_text("1")
    assert environments.is_intact(folder)
    wheel.unlink()
    assert environments.has_changed_inputs(folder)
    shutil.rmtree(folder)
    assert not environments.has_changed_inputs(folder) and not environments.is_intact(folder)


def test_a_new_commit_in_a_local_repository_is_a_changed_input(tmp_path):
    commit = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-qm", "x", "--allow-empty"]
    subprocess.run(["git", "init", "-q", "repo"], cwd=tmp_path, check=True)
    subprocess.run(commit, cwd=tmp_path / "repo", check=True)
    folder, _, _ = environments.reuse_or_build(KEY, building(f"git+{tmp_path}/repo"))
    assert environments.is_intact(folder)
    subprocess.run(commit, cwd=tmp_path / "repo", check=True)
    assert environments.has_changed_inputs(folder)


def test_a_half_built_environment_is_never_reused():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        environments.reuse_or_build(KEY, interrupted)
    folder, facts, reused = environments.reuse_or_build(KEY, building())
    assert (facts, reused, list(folder.parent.glob("*/half"))) == ({"whole": True}, False, [])
