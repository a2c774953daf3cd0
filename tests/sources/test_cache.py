"""Pruning the cache, by itself and beside running jobs."""

import math
import os
import time

import pytest

from jobrunner.base.text import size
from jobrunner.cli import dispatch
from jobrunner.sources import cache
from support.packages import wheel
from support.workspace import eventually, shell

DAY = 86400
pytestmark = pytest.mark.usefixtures("ctx")


@pytest.fixture
def entry(tmp_path):
    def make(name, days_old):
        folder = tmp_path / "cache" / name
        folder.mkdir(parents=True)
        (folder / "file").write_bytes(bytes(2048))
        os.utime(folder, (time.time() - days_old * DAY,) * 2)
        return folder

    return make


def test_the_size_is_shown_and_only_old_entries_of_ours_are_pruned(entry, tmp_path, capsys):
    old = [entry(name, 40) for name in (f"downloads/{'a' * 16}", f"environments/{'b' * 16}-x_1", "hub")]
    kept = [entry(f"compile/{'c' * 16}", 2), entry("downloads/holiday-photos", 40), entry("elsewhere", 40)]
    (tmp_path / "cache/bytecode").symlink_to(kept[-1])
    assert dispatch.main(["cache"]) == 0
    assert f"holds {size(8192)}" in capsys.readouterr().out

    assert dispatch.main(["cache", "prune", "--older-than", "30d"]) == 0

    said = capsys.readouterr().out
    assert f"Removed 3 entries, which freed {size(6144)}" in said and f"holds {size(2048)}" in said
    assert not any(folder.exists() for folder in old) and all((folder / "file").exists() for folder in kept)


@pytest.mark.parametrize("words", [["prune", "--older-than=30"], ["prune", "--older-than="], ["--older-than=3d"]])
def test_a_doubtful_age_removes_nothing(entry, words):
    folder = entry("hub", 400)
    assert dispatch.main(["cache", *words]) == 2
    assert folder.exists()


def test_what_a_running_job_has_used_is_kept_until_it_ends(entry):
    used, compiled, unused = (
        entry(f"{area}/{key * 16}", 9) for area, key in [("downloads", "a"), ("compile", "b"), ("compile", "c")]
    )
    with cache.in_use([str(compiled / "triton")]):
        assert cache.download(used.name, fill=None) == used
        half_filled = []
        cache.download("d" * 16, lambda folder: half_filled.extend([cache.prune(math.inf), folder.exists()]))
    assert half_filled == [cache.Pruned(removed=1, freed_bytes=2048, kept_for_running_jobs=3), True]
    assert (used.exists(), compiled.exists(), unused.exists()) == (True, True, False)
    assert cache.prune(math.inf).removed == 3


def test_a_killed_job_holds_nothing(entry, tmp_path):
    (entry("running", 0) / "killed.job").touch()
    entry("hub", -1)
    assert cache.prune(math.inf).removed == 1


def test_a_job_goes_on_through_a_pruning_and_installs_again_after_one(ws):
    name = ws.write(*wheel("gadget")).name
    gate = shell("gate", "touch waiting; until test -e open; do sleep .05; done")
    ws.job({"name": "install"}, gate, shell("use", "python -c 'import gadget'"), upstream=f"./{name}")
    job = ws.spawn()
    try:
        assert eventually((ws.folder / "waiting").exists, 120)
        assert dispatch.main(["cache", "prune"]) == 0
    finally:
        ws.write("open", "")
    assert job.wait(120) == 0

    assert dispatch.main(["cache", "prune"]) == 0

    assert not cache.entries()
    assert ws.run("--only", "use") == 0
    assert ws.record("install")["attempt"] == 2
