"""The pytest stage under --stop-at-first-fault."""

import pytest

from jobrunner.records.results import Record
from support.suites import outcomes

pytestmark = pytest.mark.usefixtures("without_plugins")

SUITE = """
import os, pathlib, pytest

def test_known(): assert False
def test_second(): {}

@pytest.mark.parametrize("n", range(30))
def test_later(n): pass
"""
FLAKY = 'assert pathlib.Path("tried").exists() or pathlib.Path("tried").touch()'


def run_with(ws, second, *, workers=1):
    ws.write("test_a.py", SUITE.format(second))
    ws.job({"name": "pytest", "with": {"workers": workers}, "known": {"*::test_known": "it always fails"}})
    return ws.run("-x"), outcomes(ws)


@pytest.mark.parametrize("second", ["assert False", "os._exit(0)"])
def test_a_new_failure_ends_the_suite_and_the_rest_is_unjudged(ws, second):
    assert run_with(ws, second) == (1, {"test_known": "failed", "test_second": "failed"})
    checks = Record(**ws.record("pytest")).checks
    assert (checks["tests_ran"].state, checks["session"].state) == ("unjudged", "unjudged")
    assert "30 of 32 tests not run" in ws.output


def test_a_file_that_cannot_be_collected_ends_it_before_any_test(ws):
    ws.write("test_broken.py", "import not_a_real_module")
    assert run_with(ws, "pass") == (1, {"test_broken.py": "error"})


def test_workers_stop_too_and_the_failure_is_confirmed_in_order(ws):
    ws.write("test_a.py", "import pytest\n@pytest.mark.parametrize('n', range(200))\ndef test_n(n): assert False")
    ws.job({"name": "pytest", "with": {"workers": 2}})
    assert ws.run("-x") == 1
    record = ws.record("pytest")
    assert record["tests"]["counts"]["failed"] <= 3
    assert "own order" not in record["tests"]["failures"]["test_a.py::test_n[0]"]["detail"]


def test_a_failure_that_only_a_worker_saw_costs_no_test(ws):
    status, found = run_with(ws, FLAKY, workers=2)
    assert (status, len(found), found["test_second"]) == (0, 32, "flaky")


def test_a_suite_whose_hook_may_forgive_the_failure_runs_whole(ws):
    ws.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 0")
    status, found = run_with(ws, "assert False")
    assert (status, len(found), found["test_second"]) == (0, 32, "xfailed")
