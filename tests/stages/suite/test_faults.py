"""Grouping a suite's failures."""

from jobrunner.stages.suite import faults
from jobrunner.stages.suite.messages import Outcome


def failed(name, message, statement="", kind=None):
    return Outcome(f"t.py::{name}", "failed", f"{message}\n\nits traceback", statement=statement, kind=kind)


def test_one_error_is_one_fault_whatever_its_numbers_and_tests():
    outcomes = [
        failed("test_a[1]", "ValueError: size 12 at 0x7f00ab in /tmp/a/x.py is over 1.5e-3"),
        failed("test_b", "ValueError: size 4096 at 0x7f99cd in /tmp/b/x.py is over 2"),
        failed("test_c", "ValueError: no such mode"),
    ]
    sized, other = faults.group(outcomes)
    assert (sized["checks"], other["checks"]) == (["t.py::test_a[1]", "t.py::test_b"], ["t.py::test_c"])


def test_assertions_are_told_apart_by_their_line_and_keep_their_key_when_renamed():
    found = faults.group(
        [
            failed("test_a[x]", "AssertionError: assert 'x' == 'y'", "assert name(a) == b"),
            failed("test_a[z]", "AssertionError: assert 'z' == 'y'", "assert name(a) == b"),
            failed("test_b", "AssertionError: assert 'x' == 'y'", "assert kind(a) == b"),
        ]
    )
    assert [(len(fault["checks"]), fault["severity"]) for fault in found] == [(2, "wrong"), (1, "wrong")]
    (renamed,) = faults.group([failed("test_new", "assert 1 == 2", "assert name(a) == b")])
    assert renamed["key"] == found[0]["key"]


def test_a_process_that_ends_is_a_crash():
    (fault,) = faults.group([failed("test_a", "its process ended: died on SIGSEGV", kind="crashed")])
    assert fault["severity"] == "crash"
