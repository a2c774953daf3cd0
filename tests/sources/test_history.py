"""A build that asks git about the copy must hear what it would hear in the original."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.sources import fetching
from jobrunner.sources import git as git_sources
from jobrunner.sources.history import History
from jobrunner.sources.upstream import Upstream
from support.packages import commit_all, git

DESCRIBE = ("describe", "--tags", "--long", "--dirty", "--always")


def repository(folder):
    # The last is tracked, but never copied.
    for name in ("top.txt", "python/a.py", "python/b c.py", "python/old.egg-info/PKG-INFO"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    commit_all(folder, tag="v1.0")
    return folder


def copied(folder, scratch):
    fetching.unpack(folder, scratch / "source", "")
    return History(folder).copy_with_history(scratch / "source", scratch / "copy")


STEPS = {
    "edit": lambda root, n: (root / "python/a.py").write_text(str(n)),
    "edit outside": lambda root, n: (root / "top.txt").write_text(str(n)),
    "delete": lambda root, n: (root / "python/b c.py").unlink(missing_ok=True),
    "new file": lambda root, n: (root / f"python/new{n}.py").write_text(""),
    "stage": lambda root, n: git(root, "add", "."),
    "commit": lambda root, n: commit_all(root),
    "release": lambda root, n: commit_all(root, tag=f"v2.{n}"),
    "detach": lambda root, n: git(root, "checkout", "-q", "--detach"),
}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(list(STEPS)), max_size=4),
    st.sampled_from(["repository", "worktree", "shallow clone"]),
    st.sampled_from(["", "python"]),
)
def test_the_copy_is_described_as_the_original_is(steps, kind, subdirectory):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        root = repository(scratch / "repository")
        if kind == "worktree":
            git(root, "worktree", "add", "-q", scratch / kind)
        elif kind == "shallow clone":
            commit_all(root, tag="v1.1")
            git(scratch, "clone", "-q", "--depth=1", root.as_uri(), kind)
        root = scratch / kind
        history = History(root / subdirectory)
        before = git(root, *DESCRIBE), history.digest()
        for number, step in enumerate(steps):
            STEPS[step](root, number)

        copy = copied(root / subdirectory, scratch)

        assert git(copy, *DESCRIBE) == git(root, *DESCRIBE)
        assert copy == scratch / "copy" / subdirectory
        assert (history.digest() == before[1]) == (git(root, *DESCRIBE) == before[0])


def test_a_folder_that_its_repository_does_not_track_has_no_history(tmp_path):
    (repository(tmp_path) / "unpacked").mkdir()
    assert not History(tmp_path / "unpacked").head()


def test_the_variables_of_a_git_hook_do_not_lead_to_the_users_index(tmp_path, monkeypatch):
    root = repository(tmp_path / "repository")
    index = (root / ".git/index").read_bytes()
    monkeypatch.setenv("GIT_DIR", str(root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(root / ".git/index"))
    copied(root, tmp_path)
    assert (root / ".git/index").read_bytes() == index


def test_a_build_may_update_a_submodule_that_was_copied(tmp_path):
    root = repository(tmp_path / "repository")
    git(root, "submodule", "add", "-q", repository(tmp_path / "other"), "third/party")
    commit_all(root, tag="v2")
    copy = copied(root, tmp_path)
    git(copy, "submodule", "update", "--init", "third/party")
    assert (copy / "third/party/top.txt").exists() and git(copy, *DESCRIBE) == git(root, *DESCRIBE)


@pytest.mark.parametrize("location", ["https://github.com/owner/name", "ssh://example.invalid/owner/name"])
def test_a_remotes_tags_are_fetched_where_needed_and_followed(tmp_path, monkeypatch, location):
    root = repository(tmp_path / "server/owner/name")
    upstream = Upstream("git", location, commit_all(root))
    (tmp_path / "gitconfig").write_text(f'[url "{tmp_path}/server/"]\ninsteadOf = ssh://example.invalid/\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GITHUB_SERVER_URL", (tmp_path / "server").as_uri())
    monkeypatch.setenv("JOBRUNNER_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    assert git_sources.history_of(upstream, root) is None
    (root / "setup.py").write_text("import versioneer")

    history = git_sources.history_of(upstream, root)

    assert "v1.0-1-g" in history.archival()
    first = history.digest()
    commit_all(root, tag="v3")
    git_sources.refresh_history(upstream)
    assert history.digest() == first
    git(root, "tag", "v2", upstream.pin)
    git_sources.refresh_history(upstream)
    assert "v2-0-g" in history.archival() and history.digest() != first
    shutil.rmtree(root)
    git_sources.refresh_history(upstream)
    assert "v2-0-g" in history.archival()
