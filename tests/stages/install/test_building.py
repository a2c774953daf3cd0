"""Builds that need the machine's torch, tools that it lacks, or git history; and why one failed."""

import pytest

from jobrunner.stages.install import pip_errors
from support.packages import commit_all, git, tarred, wheel

INSTALL = {"name": "install"}
NEEDS_A_TOOL = (
    '[build-system]\nrequires = ["setuptools", "wheel", "tool>=1,<2"]\nbuild-backend = "setuptools.build_meta"'
)


def setup_py(name, first_lines="", more="version='1.0'"):
    return f"{first_lines}\nimport setuptools\nsetuptools.setup(name={name!r}, py_modules=[{name!r}], {more})\n"


def test_the_upstream_and_its_dependency_find_a_torch_that_they_do_not_declare(ws):
    finds_torch = "import importlib.util, tool; assert importlib.util.find_spec('torch')"
    asks_late = setup_py("dep", finds_torch, "version='1.0', setup_requires=['late']")
    files = {"dep/setup.py": asks_late, "dep/dep.py": "", "dep/pyproject.toml": NEEDS_A_TOOL}
    ws.write("links/dep-1.0.tar.gz", tarred(files))
    for name, content in (wheel("tool"), wheel("other"), wheel("late")):
        ws.write(f"links/{name}", content)
    ws.env["PIP_FIND_LINKS"] = str(ws.folder / "links")
    ws.write("lib/setup.py", setup_py("gadget", finds_torch, "version='1.0', install_requires=['dep']"))
    ws.write("lib/pyproject.toml", NEEDS_A_TOOL.replace('"wheel"', '"wheel", "other"'))
    ws.write("lib/gadget.py", "")
    ws.job(INSTALL, upstream="./lib")

    assert ws.run() == 0

    record = ws.record("install")
    assert set(record["info"]["packages"]) == {"gadget", "dep", "tool", "late"}
    assert (record["scope"]["planned"], record["scope"]["judged"]) == (2, 2)


def test_the_version_follows_the_checkouts_tags(ws):
    describe = "import subprocess; tag = subprocess.getoutput('env -i PATH=$PATH git describe --tags')"
    ws.write("lib/setup.py", setup_py("gadget", describe, "version=tag"))
    ws.write("lib/gadget.py", "")
    commit_all(ws.folder / "lib", tag="1.2")
    ws.job(INSTALL, upstream="./lib")
    assert (ws.run(), ws.results()["upstream"]["version"]) == (0, "1.2")

    commit_all(ws.folder / "lib", tag="1.3")

    assert (ws.run("--resume"), ws.results()["upstream"]["version"]) == (0, "1.3")
    assert not git(ws.folder / "lib", "status", "--porcelain")


def test_a_commit_does_not_outdate_a_version_that_is_written_out(ws):
    ws.job(INSTALL, upstream=ws.library())
    commit_all(ws.folder / "lib")
    assert ws.run() == 0
    commit_all(ws.folder / "lib", tag="v2")
    assert ws.run(out="again") == 0
    assert ws.record("install", "again")["info"]["reused"]


def test_a_version_that_cannot_be_found_is_made_up_and_said_to_be(ws):
    like_scm = """
import os
version = os.environ.get("SETUPTOOLS_SCM_PRETEND_VERSION")
assert version, "setuptools-scm was unable to detect version"
"""
    ws.write("lib/setup.py", setup_py("gadget", like_scm, "version=version"))
    ws.write("lib/gadget.py", "")
    ws.job(INSTALL, upstream="./lib")
    assert ws.run() == 0
    assert ws.record("install")["notes"][0].endswith("none was found, so it is 0.0.0+glocal")


def test_the_reason_is_what_the_build_raised(ws):
    ws.write("lib/setup.py", "raise OSError('CUDA_HOME is not set')")
    ws.job(INSTALL, upstream="./lib")
    assert ws.run() == 1
    assert ws.record("install")["reason"].endswith("OSError: CUDA_HOME is not set")


def failed_build(*output):
    lines = ["[9 lines of output]", *output, "[end of output]"]
    indented = "".join(f"      {line}\n" for line in lines)
    return f"Collecting dep>=1\n  error: subprocess-exited-with-error\n{indented}ERROR: Failed building wheel for dep\n"


TRACEBACK = ("Traceback (most recent call last):", '  File "setup.py", line 1, in <module>', "    build()")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            failed_build("g++ -Werror=format -c error.cpp", "a.cpp:3:1: error: no 'x'", *TRACEBACK, "RuntimeError: no"),
            "building dep: a.cpp:3:1: error: no 'x'",
        ),
        (failed_build("k.cu(7): error: no y", "error: command 'nvcc' failed"), "building dep: k.cu(7): error: no y"),
        (failed_build("CMake Error at a.txt:1 (x):", "  No CUDA"), "building dep: CMake Error at a.txt:1 (x): No CUDA"),
        (
            failed_build(*TRACEBACK, "KeyError: 1", "", "During handling of it:", "", *TRACEBACK, "OSError: a", "b"),
            "building dep: OSError: a b",
        ),
        (failed_build(*TRACEBACK, "KeyError: 1", "running build", "error: no g++"), "building dep: error: no g++"),
        (failed_build("running egg_info", "this needs a GPU"), "building dep: this needs a GPU"),
        (
            "ERROR: no\n\nThe conflict is caused by:\n    a 1 depends on c<2\n    b 1 depends on c>2\n\nTo fix",
            "the requirements conflict: a 1 depends on c<2; b 1 depends on c>2",
        ),
        (
            "ERROR: Ignored the following yanked versions: 0.1\n"
            "ERROR: Could not find a version that satisfies the requirement c==9 (from a) (from versions: 1, 2)\n",
            "no release satisfies c==9 (from a); the newest that pip finds are 1, 2",
        ),
        ("  fatal: no repository\n  error: subprocess-exited-with-error\n", "git: no repository"),
        ("WARNING: an error\nERROR: 403 for https://me:hush@host/x\nmore\n", "403 for https://host/x"),
    ],
)
def test_the_cause_is_read_from_the_log(log, cause):
    assert pip_errors.cause(log) == cause
