"""GitHub and plain URLs, against loopback servers, and the archives that they send."""

import hashlib
import tarfile
import zipfile

import pytest

from jobrunner.api import Failed
from jobrunner.base import limits
from jobrunner.sources import archives, fetching, web
from jobrunner.sources.upstream import Upstream
from support.packages import tarred, zipped
from support.server import Reply, serving

COMMIT = "ab" * 20
GITHUB = Upstream("git", "https://github.com/owner/thing.git", COMMIT)
PATH = f"/owner/thing/archive/{COMMIT}.tar.gz"
ARCHIVE = tarred({"thing-x/a.py": "1"}, comment=COMMIT)


@pytest.fixture(autouse=True)
def github(server, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
    monkeypatch.setenv("GITHUB_API_URL", f"{server.url}/api")
    monkeypatch.setattr(web.time, "sleep", lambda _: None)


def test_github_survives_a_429_a_redirect_and_a_cut_connection_and_is_cached(server, ctx):
    server.routes[PATH] = [
        Reply(status=429, headers={"Retry-After": 1}),
        Reply(status=302, headers={"Location": "/blob"}),
    ]
    server.routes["/blob"] = [Reply(ARCHIVE, cut=True), Reply(ARCHIVE)]
    assert fetching.fetch(GITHUB, ctx).source.read_bytes() == ARCHIVE
    server.routes.clear()
    assert fetching.fetch(GITHUB, ctx).sha == COMMIT


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(status=404), "404.*GITHUB_TOKEN"),
        (Reply(status=429), "429.*after 5 tries"),
        (Reply(ARCHIVE, cut=True), "connection was cut"),
        (Reply(tarred({"a": ""}, comment="cd" * 20)), "but of cdcd"),
        (Reply(b"<html>Sign in</html>"), "not an archive of that commit"),
    ],
)
def test_a_bad_download_is_named_and_never_reused(server, ctx, reply, words):
    server.routes[PATH] = [reply]
    with pytest.raises(Failed, match=words):
        fetching.fetch(GITHUB, ctx)
    server.routes[PATH] = [Reply(ARCHIVE)]
    assert fetching.fetch(GITHUB, ctx).source.read_bytes() == ARCHIVE


def test_a_token_goes_to_the_api_and_no_further(server, ctx, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    with serving() as storage:
        storage.routes["/blob"] = [Reply(ARCHIVE)]
        moved = Reply(status=302, headers={"Location": f"{storage.url}/blob"})
        server.routes[f"/api/repos/owner/thing/tarball/{COMMIT}"] = [moved]
        fetching.fetch(GITHUB, ctx)
    assert (server.seen[0][2]["Authorization"], "Authorization" in storage.seen[0][2]) == ("Bearer secret", False)


def test_a_url_must_have_its_hash(server, ctx):
    server.routes["/x.tar.gz"] = [Reply(ARCHIVE)]
    with pytest.raises(Failed, match="not the pinned"):
        fetching.fetch(Upstream("url", f"{server.url}/x.tar.gz", "0" * 64), ctx)
    right = Upstream("url", f"{server.url}/x.tar.gz", hashlib.sha256(ARCHIVE).hexdigest())
    assert fetching.fetch(right, ctx).source.read_bytes() == ARCHIVE


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


@pytest.mark.parametrize(
    "members",
    [
        {"../escaped": "x"},
        {"top/link": link("../../escaped")},
        {"top/link": link("/etc")},
        {"top/up": link("../.."), "top/up/escaped": "x"},
        {"top/up": link("../.."), "top/up/escaped": link("x")},
        {"top/here": link("."), "top/link": link("here/../..")},
        {"top/hard": {"type": tarfile.LNKTYPE, "linkname": "../escaped"}},
        {"top/pipe": {"type": tarfile.FIFOTYPE}},
    ],
)
def test_a_member_cannot_leave_its_folder(tmp_path, members):
    (tmp_path / "a.tar.gz").write_bytes(tarred(members))
    with pytest.raises(Failed):
        archives.extract(tmp_path / "a.tar.gz", tmp_path / "tree")
    assert [path.name for path in tmp_path.iterdir()] == ["a.tar.gz"]


def test_a_zip_keeps_exec_bits_and_links(tmp_path):
    script, alias = zipfile.ZipInfo("top/run.sh"), zipfile.ZipInfo("top/alias")
    script.external_attr, alias.external_attr = 0o100755 << 16, 0o120777 << 16
    (tmp_path / "a.zip").write_bytes(zipped({script: "echo", alias: "run.sh"}))
    archives.extract(tmp_path / "a.zip", tmp_path / "tree")
    assert (tmp_path / "tree/alias").is_symlink() and (tmp_path / "tree/alias").stat().st_mode & 0o100


@pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "ARCHIVE_MEMBERS"])
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    (tmp_path / "a.zip").write_bytes(zipped({"a": "1", "b": "2", "c": "3"}))
    with pytest.raises(Failed, match="more than the limit"):
        archives.extract(tmp_path / "a.zip", tmp_path / "tree")
