import base64
import hashlib
import json
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest

from jobrunner.sources import environments
from jobrunner.stages.install import inputs, proof
from jobrunner.stages.install.environment import Environment
from support.packages import commit_all, tarred, wheel
from support.server import Reply
from support.workspace import shell

INSTALL = {"name": "install"}
USE = shell("use", "cd /; python -c 'import gadget; print(gadget.VALUE)'")


def write_wheel(ws, *args, folder="wheels", **options):
    name, content = wheel(*args, **options)
    ws.write(f"{folder}/{name}", content)
    return f"./{folder}/{name}"


def test_a_local_folder_installs_offline_and_an_edit_makes_everything_stale(ws):
    where = (
        "pip --version; pytest --version; python -c 'import importlib.util as u; print(u.find_spec(\"torch\").origin)'"
    )
    ws.job(INSTALL, USE, shell("tools", where), upstream=ws.library(tool="setuptools"))
    assert ws.run() == 0
    assert (ws.log("use"), find_spec("gadget")) == ("1\n", None)
    assert find_spec("torch").origin in ws.log("tools")
    assert sorted(path.name for path in (ws.folder / "lib").iterdir()) == ["gadget", "pyproject.toml", "tests"]
    first = ws.results()["upstream"]["digest"]
    ws.write("lib/gadget/__init__.py", "VALUE = 2\n")
    assert ws.run("--only", "use") == 0
    assert (ws.log("use"), ws.record("tools")["stale"]) == ("2\n", True)
    assert ws.results()["upstream"]["digest"] != first


def test_an_install_with_an_upstream_of_its_own_is_not_the_jobs(ws):
    older = {"name": "older", "uses": "install", "with": {"upstream": write_wheel(ws, "gadget", "0.5", "VALUE = 0\n")}}
    ws.job(INSTALL, USE, older, {**USE, "name": "use_older"}, upstream=write_wheel(ws, "gadget"))
    assert ws.run() == 0
    assert (ws.log("use"), ws.log("use_older"), ws.results()["upstream"]["version"]) == ("1\n", "0\n", "1.0")


def test_a_git_url_installs_the_pinned_commit_not_the_newest(ws):
    ws.library("repo/python")
    pinned = commit_all(ws.folder / "repo")
    ws.write("repo/python/gadget/__init__.py", "VALUE = 2\n")
    commit_all(ws.folder / "repo")
    upstream = f"git+{(ws.folder / 'repo').as_uri()}@{pinned}#subdirectory=python"
    ws.job(INSTALL, {"name": "pytest"}, upstream=upstream)
    assert ws.run() == 0
    assert (ws.results()["sha"], ws.record("pytest")["tests"]["counts"]) == (pinned, {"passed": 1})


@pytest.mark.parametrize(("in_sdist", "failing"), [("VALUE = 1\n", set()), ("VALUE = 0\n", {"matches_source"})])
def test_a_release_takes_its_wheel_and_its_sdists_tree(ws, server, in_sdist, failing):
    files = dict([wheel("gadget"), ("gadget-1.0.tar.gz", tarred({"g/gadget/__init__.py": in_sdist, "g/NOTES": "hi"}))])
    page = "".join(f'<a href="/{name}#sha256={hashlib.sha256(body).hexdigest()}">x</a>' for name, body in files.items())
    server.routes |= {f"/{name}": [Reply(body)] for name, body in files.items()}
    server.routes["/simple/gadget/"] = [Reply(page.encode(), headers={"Content-Type": "text/html"})]
    ws.env |= {"PIP_NO_INDEX": "0", "PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": f"{server.url}/simple"}
    ws.env |= {"PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": ""}
    ws.job(INSTALL, shell("read", 'cat "$JOBRUNNER_UPSTREAM/NOTES"'), upstream="gadget==1.0")
    assert ws.run() == bool(failing)
    assert ws.failing("install") == failing
    if not failing:
        assert ws.log("read") == "hi"
        assert ws.run("--rev", "2.0", out="other") == 1
        assert "its newest releases are 1.0" in ws.record("install", "other")["reason"]


@pytest.mark.parametrize(
    ("name", "in_source", "is_ok"),
    [
        ("gadget/conversion.py", "A = 2", False),
        ("gadget/_version.py", "A = 2", None),
        ("gadget/core.py", "__version__ = '0'\nA = 1", True),
        ("gadget/core.py", None, None),
    ],
)
def test_only_a_version_may_differ_from_the_source_and_nothing_compared_is_no_pass(ws, ctx, name, in_source, is_ok):
    environment = Environment(ws.folder)
    ws.write(environment.packages / name, "__version__ = '1.2'\nA = 1")
    ws.write(environment.packages / "gadget-1.dist-info/RECORD", f"{name},,\n")
    ws.write(f"source/{name if in_source else 'README'}", in_source or "")
    proof.check_files(environment, "gadget", ctx)
    path = ws.folder / "events.jsonl"
    events = map(json.loads, filter(None, path.read_text().splitlines() if path.exists() else []))
    assert next((event["ok"] for event in events if "ok" in event), None) == is_ok


def test_requirements_and_prebuilt_wheels_are_installed_but_torch_is_never_replaced(ws, server):
    name, content = wheel("remote")
    server.routes[f"/{name}"] = [Reply(content)]
    write_wheel(ws, "extra", folder="index")
    write_wheel(ws, "torch", "0.1", folder="index")
    ws.env["PIP_FIND_LINKS"] = str(ws.folder / "index")
    settings = {
        "requirements": "extra",
        "wheels": [write_wheel(ws, "local"), f"{server.url}/{name}"],
        "source_builds": False,
    }
    ws.job({**INSTALL, "with": settings}, upstream=write_wheel(ws, "gadget"))
    assert ws.run() == 0
    assert set(ws.record("install")["info"]["packages"]) == {"gadget", "extra", "local", "remote"}
    assert ws.run("--upstream", write_wheel(ws, "gadget", "2.0", requires=["torch<1"]), out="old") == 1
    assert f"this machine's {metadata.version('torch')}" in ws.record("install", "old")["reason"]
    assert ws.run("--upstream", ws.library(), out="source") == 1
    assert "forbids source builds" in ws.record("install", "source")["reason"]


def test_the_pinned_code_wins_over_the_hosts_copy_or_the_stage_fails(ws):
    ws.job(INSTALL, upstream=write_wheel(ws, "iniconfig", metadata.version("iniconfig")))
    assert ws.run() == 0
    assert "/cache/environments/" in ws.record("install")["checks"]["import/iniconfig"]["detail"]
    ws.write("elsewhere/iniconfig.py", "")
    assert ws.run("--set", f"env.PYTHONPATH={ws.folder / 'elsewhere'}") == 1
    assert "not from the pinned code" in ws.record("install")["reason"]


def test_an_import_that_fails_and_a_wrong_digest_fail_the_stage(ws):
    ws.job(INSTALL, upstream=write_wheel(ws, "gadget", code="import undeclared_dependency"))
    assert ws.run() == 1
    assert "'undeclared_dependency' is missing" in ws.record("install")["reason"]
    assert ws.run("--set", f"install.with.digest=sha256:{'0' * 64}") == 1
    assert "but the job expects" in ws.record("install")["reason"]


def test_two_jobs_share_the_cache_and_a_changed_environment_is_not_reused(ws):
    ws.job(INSTALL, USE, upstream=write_wheel(ws, "gadget"))
    runners = [ws.spawn(out=out) for out in ("one", "two")]
    assert [runner.wait(120) for runner in runners] == [0, 0]
    assert {ws.record("install", out)["info"]["reused"] for out in ("one", "two")} == {True, False}
    (installed,) = (ws.folder / "cache").glob("environments/*/venv/lib/*/site-packages/gadget/__init__.py")
    installed.write_text("VALUE = 'tampered'\n")
    assert ws.run() == 0
    assert ws.log("use") == "1\n"


def test_an_edit_to_a_local_requirement_is_installed_and_a_deleted_module_is_gone(ws):
    ws.write("dep/setup.py", "from setuptools import setup; setup(name='dep', version='1', packages=['dep'])")
    ws.write("dep/dep/__init__.py", "")
    old_module = ws.write("dep/dep/old.py", "")
    listing = shell("list", "cd /; python -c 'import dep, os; print(*sorted(os.listdir(dep.__path__[0])))'")
    ws.job({**INSTALL, "with": {"requirements": "./dep"}}, listing, upstream=write_wheel(ws, "gadget"))
    assert ws.run() == 0
    first = ws.record("install")["info"]["environment"]
    assert environments.is_intact(Path(first["folder"]))
    assert sorted(path.name for path in (ws.folder / "dep").iterdir()) == ["dep", "setup.py"]

    old_module.rename(old_module.with_name("new.py"))

    assert environments.has_changed_inputs(Path(first["folder"]))
    assert ws.run(out="again") == 0
    assert "new.py" in ws.log("list", out="again") and "old.py" not in ws.log("list", out="again")
    assert ws.record("install", "again")["info"]["environment"]["identity"] != first["identity"]


def test_a_dependency_from_a_local_folder_or_from_the_host_is_an_input(ws):
    write_wheel(ws, "indirect", folder="index")
    ws.env["PIP_FIND_LINKS"] = str(ws.folder / "index")
    ws.job(INSTALL, upstream=write_wheel(ws, "gadget", requires=["indirect", "pytest", "numpy; extra == 'more'"]))
    assert ws.run() == 0
    folder = Path(ws.record("install")["info"]["environment"]["folder"])
    listed = " ".join(json.loads((folder / environments.MARKER).read_text())["inputs"])
    assert "/pluggy-" in listed and "/numpy-" not in listed
    assert environments.is_intact(folder)
    write_wheel(ws, "indirect", folder="index", code="VALUE = 2\n")
    assert not environments.is_intact(folder)


@pytest.mark.parametrize(
    ("requirement", "extras"),
    [
        ("./dep", ""),
        ("dep/", ""),
        ("./dep[a,b]", "[a,b]"),
        ("file://{here}/dep", ""),
        ("other[a] @ file://{here}/dep", "[a]"),
        ("dep", None),
        ("dep[a]>=1", None),
        ("./absent", None),
        ("./dep; python_version < '3'", None),
    ],
)
def test_a_requirement_is_a_folder_where_pip_takes_it_for_one(tmp_path, monkeypatch, requirement, extras):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dep").mkdir()
    expected = None if extras is None else inputs.LocalProject(tmp_path / "dep", extras)
    assert inputs.local_project(requirement.format(here=tmp_path)) == expected


BACKEND = """
import shutil
def get_requires_for_build_wheel(config_settings=None): return ["tool"]
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import tool
    return shutil.copy("gadget-1.0-py3-none-any.whl", folder).rpartition("/")[2]
"""


def test_a_private_index_in_pips_install_section_serves_the_build_and_the_dependencies(ws, server):
    for project in ("tool", "needed"):
        name, content = wheel(project)
        server.routes[f"/{name}"] = [Reply(content)]
        page = f'<a href="{server.url}/{name}">{name}</a>'.encode()
        server.routes[f"/simple/{project}/"] = [Reply(page, headers={"Content-Type": "text/html"})]
    server.authorization = f"Basic {base64.b64encode(b'ada:opensesame').decode()}"
    private = server.url.replace("://", "://ada:opensesame@")
    # Whatever this machine's own files say, pip reaches only loopback.
    others = f"[global]\nindex-url = {server.url}/none\nextra-index-url = {server.url}/none\n"
    settings = ws.write("pip.conf", f"{others}[install]\nindex-url = {private}/simple\n")
    ws.env = {name: value for name, value in ws.env.items() if not name.startswith("PIP_")}
    ws.env |= {"PIP_CONFIG_FILE": str(settings), "PIP_QUIET": "1", "PIP_NO_CACHE_DIR": "1"}
    write_wheel(ws, "gadget", folder="lib", requires=["needed"])
    ws.write("lib/backend.py", BACKEND)
    ws.write("lib/pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n')
    ws.job(INSTALL, upstream="./lib")
    assert ws.run() == 0
    assert set(ws.record("install")["info"]["packages"]) == {"gadget", "needed"}
    assert not [
        path for path in (ws.folder / "out").rglob("*") if path.is_file() and b"opensesame" in path.read_bytes()
    ]
