"""`name==version` is found wherever pip finds it. The indexes follow PEP 503 and PEP 691."""

import base64
import hashlib
import json
import os
import socket
from pathlib import Path

import pytest

from jobrunner.api import Failed
from jobrunner.sources import fetching, index, pip_settings, upstream
from support.packages import tarred, wheel
from support.server import Reply, serving

WHEEL_NAME, WHEEL = wheel("my_gadget")
SDIST_NAME, SDIST = "my_gadget-1.0.tar.gz", tarred({"top/setup.py": "raise SystemExit('never run')"})
FILES = {WHEEL_NAME: WHEEL, SDIST_NAME: SDIST}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Replaces every pip setting of this machine with these, given as the `[install]` section of a file."""

    def write(**settings):
        settings = {"retries": 0, "no_cache_dir": "yes", **settings}
        lines = [f"{name.replace('_', '-')} = {value}" for name, value in settings.items()]
        for name in ("index-url", "extra-index-url", "find-links"):
            monkeypatch.setitem(listed, name, str(settings.get(name.replace("-", "_"), "")))
        (tmp_path / "pip.conf").write_text("\n".join(["[install]", *lines]))

    from pip._internal import configuration

    files = {"global": [], "site": [], "user": [str(tmp_path / "pip.conf")]}
    monkeypatch.setattr(configuration, "get_configuration_files", lambda: files)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    listed = {}
    monkeypatch.setattr(pip_settings, "of_install", lambda: listed)
    return write


def publish(server, files=FILES, attributes=None):
    """With absolute links, as Artifactory and GitLab give them. Returns the index's URL."""
    anchors = []
    for name, content in files.items():
        server.routes[f"/files/{name}"] = [Reply(content)]
        link = f"{server.url}/files/{name}#sha256={hashlib.sha256(content).hexdigest()}"
        anchors.append(f'<a href="{link}" {(attributes or {}).get(name, "")}>{name}</a>')
    page = f"<!DOCTYPE html><html><body>{''.join(anchors)}</body></html>"
    server.routes["/simple/my-gadget/"] = [Reply(page.encode(), headers={"Content-Type": "text/html"})]
    return f"{server.url}/simple"


def fetch(ctx, spec="My.Gadget==1.0"):
    return fetching.fetch(upstream.parse(spec, Path()), ctx)


def contents(fetched):
    return fetched.wheel and fetched.wheel.read_bytes(), fetched.source.read_bytes()


def test_indexes_that_refuse_or_are_down_are_passed_over_and_the_release_is_cached(ctx, server, configure):
    with serving() as other, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        other.routes |= {f"/{status}/my-gadget/": [Reply(status=status)] for status in (401, 403, 500)}
        broken = [f"{other.url}/{status}" for status in (401, 403, 500)]
        broken.append(f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        configure(index_url=broken[0], extra_index_url=" ".join([*broken[1:], publish(server)]))
        assert contents(fetch(ctx)) == (WHEEL, SDIST)
        assert index.releases("my_gadget") == ["1.0"]
    server.routes.clear()
    assert contents(fetch(ctx)) == (WHEEL, SDIST)


def test_credentials_in_the_index_url_reach_absolute_links_and_no_message(ctx, server, configure):
    server.authorization = f"Basic {base64.b64encode(b'ada:p@ss').decode()}"
    url = publish(server)
    configure(index_url=url.replace("://", "://ada:wrong@"))
    with pytest.raises(Failed, match="credentials") as caught:
        fetch(ctx)
    assert "wrong" not in str(caught.value)
    configure(index_url=url.replace("://", "://ada:p%40ss@"))
    assert contents(fetch(ctx)) == (WHEEL, SDIST)


def test_an_index_that_speaks_only_json(ctx, server, configure):
    configure(index_url=publish(server))
    files = [{"filename": name, "url": f"../../files/{name}", "hashes": {}} for name in FILES]
    page = json.dumps({"meta": {"api-version": "1.0"}, "name": "my-gadget", "files": files}).encode()
    server.routes["/simple/my-gadget/"] = [Reply(page, headers={"Content-Type": "application/vnd.pypi.simple.v1+json"})]
    assert contents(fetch(ctx)) == (WHEEL, SDIST)


def test_releases_are_those_that_pip_would_install(ctx, server, configure):
    files = dict(wheel("my_gadget", version) for version in ("0.9", "0.10", "1.0+cpu", "2.0", "3.0", "4.0rc1"))
    files["my_gadget-5.0-cp27-cp27m-win32.whl"] = b""
    attributes = {
        "my_gadget-2.0-py3-none-any.whl": "data-yanked=''",
        "my_gadget-3.0-py3-none-any.whl": "data-requires-python='&lt;3'",
    }
    configure(index_url=publish(server, files, attributes))
    assert index.releases("my-gadget") == ["0.9", "0.10", "1.0+cpu", "4.0rc1"]
    for typed, installed in [("1.0", "1.0+cpu"), ("2", "2.0"), ("4.0.RC-1", "4.0rc1")]:
        assert fetch(ctx, f"my-gadget=={typed}").wheel.name.split("-")[1] == installed
    with pytest.raises(Failed, match=r"for this machine and Python; its newest releases are 0\.9"):
        fetch(ctx, "my-gadget==3.0")


@pytest.mark.parametrize(("setting", "expected"), [("only_binary", WHEEL), ("no_binary", None)], ids=["only", "no"])
def test_pips_choice_of_format_holds_and_the_sdist_still_comes(ctx, server, configure, setting, expected):
    configure(index_url=publish(server), **{setting: ":all:"})
    assert contents(fetch(ctx)) == (expected, SDIST)


def test_an_sdist_that_is_withheld_is_noted_and_one_that_is_altered_is_refused(ctx, server, configure):
    configure(index_url=publish(server))
    server.routes[f"/files/{SDIST_NAME}"] = [Reply(status=403), Reply(SDIST[::-1]), Reply(SDIST)]
    without = fetch(ctx)
    assert contents(without) == (WHEEL, WHEEL) and "403" in without.note
    with pytest.raises(Failed, match="does not have the sha256"):
        fetch(ctx)
    assert contents(fetch(ctx)) == (WHEEL, SDIST)


def test_a_local_release_that_is_built_again_is_fetched_again(ctx, tmp_path, configure):
    (tmp_path / "dist").mkdir()
    configure(no_index="yes", find_links=tmp_path / "dist")
    for code in ("VALUE = 1\n", "VALUE = 22\n"):
        content = wheel("my_gadget", code=code)[1]
        (tmp_path / "dist" / WHEEL_NAME).write_bytes(content)
        assert fetch(ctx).wheel.read_bytes() == content
