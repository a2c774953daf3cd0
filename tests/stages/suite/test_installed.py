"""The pytest stage after an install. The wheel lacks a sub-package, a data file and the package's own tests."""

import pytest

from support.suites import outcomes
from support.workspace import Workspace, shell

PACKAGE = '''
    from pathlib import Path
    VALUE = 1
    def table():
        """
        >>> VALUE
        2
        """
        return (Path(__file__).parent / "table.txt").read_text()
'''
TESTS = """
    import pathlib, subprocess, sys, gadget
    def test_forgotten_package(): import gadget.forgotten
    def test_forgotten_data(): gadget.table()
    def test_data_by_path(): assert pathlib.Path("gadget/table.txt").read_text() == "1"
    def test_code_by_path(): subprocess.run([sys.executable, "gadget/__init__.py"], check=True)
"""
INSIDE = """
    import pathlib
    from .. import VALUE
    def test_inside(one): assert VALUE == one == int(pathlib.Path(__file__).with_name("one.txt").read_text())
"""
STAGES = {
    "whole": {"paths": ["tests", "gadget"], "args": ["--doctest-modules", "--doctest-glob=*.txt"]},
    "stray": {"paths": "extra"},
    "covered": {"paths": "tests", "args": ["-n2", "--cov=gadget", "--cov-fail-under=100"], "workers": 2},
    "litters": {"paths": "litter", "workers": 2},
}


@pytest.fixture(scope="module")
def ws(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("installed"))
    upstream = ws.library(code=PACKAGE, tests=TESTS, tool="setuptools")
    ws.write("lib/conftest.py", "")
    ws.write("lib/gadget/forgotten/__init__.py", "")
    ws.write("lib/gadget/table.txt", "1")
    ws.write("lib/gadget/conftest.py", "import pytest\n@pytest.fixture\ndef one(): return 1")
    ws.write("lib/gadget/tests/__init__.py", "")
    ws.write("lib/gadget/tests/one.txt", "1")
    ws.write("lib/gadget/tests/test_inside.py", INSIDE)
    ws.write("lib/vendored/gadget.py", "")
    ws.write("lib/extra/test_stray.py", "import sys\nsys.path.insert(0, 'vendored')\nimport gadget\ndef test_a(): pass")
    ws.write("lib/litter/test_litter.py", "import os\ndef test_makes_a_folder(): os.mkdir('made')")
    ws.job(
        {"name": "install"},
        *({"name": name, "uses": "pytest", "with": settings} for name, settings in STAGES.items()),
        shell("untouched", 'test ! -e "$JOBRUNNER_UPSTREAM/made"'),
        upstream=upstream,
    )
    ws.run()
    return ws


def test_imports_see_the_wheel_and_paths_see_the_whole_tree(ws):
    assert outcomes(ws, "whole") == {
        "test_forgotten_package": "failed",
        "test_forgotten_data": "failed",
        "test_data_by_path": "passed",
        "test_code_by_path": "passed",
        "test_inside": "passed",
        "gadget.table": "failed",
        "gadget/forgotten/__init__.py": "error",
    }
    assert ws.failing("whole") == set()


def test_another_copy_of_the_code_fails_the_stage(ws):
    assert ws.failing("stray") == {"tested_installed_code"}


def test_coverage_is_measured_in_one_process_and_still_sees_only_the_wheel(ws):
    assert outcomes(ws, "covered")["test_forgotten_data"] == "failed"
    assert ["gadget/__init__.py", "4", "0", "100%"] in [line.split() for line in ws.log("covered").splitlines()]
    assert ws.failing("covered") == {"session"}  # the floor, which the package's own tests miss


def test_a_rerun_gets_a_clean_tree(ws):
    assert (ws.statuses()["litters"], ws.statuses()["untouched"]) == ("ok", "ok")
