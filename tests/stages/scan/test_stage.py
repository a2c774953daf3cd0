"""One scan of a small library by its test suite, as a user would run it."""

import json
import runpy
import sys
from unittest import mock

import pytest
import torch

from jobrunner.job import loader
from jobrunner.stages.scan import Params, stage
from support.workspace import Workspace

LIBRARY = """
import torch

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor=2.0, negate=False):
        ctx.factor = factor
        return x * (-factor if negate else factor)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.factor, None, None

class Shrink(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 0.501

    @staticmethod
    def backward(ctx, grad):
        return grad * 0.501

class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return -grad

class Forgotten(Reverse):
    pass
"""
TESTS = """
import os, pytest, torch, kit

def test_dies():
    os.abort()

@pytest.mark.parametrize("function", [kit.Scale, kit.Shrink, kit.Reverse])
def test_runs(function):
    function.apply(torch.randn(40, requires_grad=True)).sum().backward()
"""
FUNCTIONS = {
    "Shrink": {"reference": "plain.py:half"},
    "Reverse": {"surrogate": True},
    "Shrunk": {"reference": "plain.py:half"},
}


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("scan"))
    ws.env.pop("PYTHONDONTWRITEBYTECODE", None)
    ws.write("kit.py", LIBRARY)
    ws.write("plain.py", "def half(x):\n    return x / 2\n")
    ws.write("tests/test_kit.py", TESTS)
    ws.write("tests/test_other.py", "import absent_helper\n")
    ws.write("pytest.ini", "[pytest]\naddopts = --absent-plugin\n")
    settings = [f"functions={json.dumps(FUNCTIONS)}", "workers=1", "device=cpu"]
    assignments = [word for setting in settings for word in ("--set", f"scan.with.{setting}")]
    assert ws.cli("scan", "--package", "kit", "--tests", "tests", "--effort=quick", "--out=out", *assignments) == 1
    return ws


def faults_of(scanned, function):
    return [fault for fault in scanned.record("scan")["faults"] if fault["title"].startswith(f"{function}:")]


def test_the_bytecode_that_a_scan_leaves_does_not_make_it_stale(scanned):
    assert (scanned.folder / "__pycache__").is_dir()
    assert not scanned.record("scan")["stale"]


def test_an_option_that_no_test_passes_is_tried(scanned):
    (fault,) = faults_of(scanned, "Scale")
    assert fault["severity"] == "wrong"
    assert "negate is True" in fault["title"]
    assert fault["reproducer"]


def test_a_consistent_error_shows_against_an_attached_reference(scanned):
    assert [fault["severity"] for fault in faults_of(scanned, "Shrink")] == ["wrong"]


def test_the_verdict_totals_what_was_left_unchecked(scanned):
    assert scanned.cli("show", "out") == 0
    verdict = scanned.output.partition("Left unchecked")[2]
    assert "that the workload called were not" not in verdict and "2 of 3 functions had none" in verdict
    assert scanned.record("scan")["info"]["tests"] == {"found": 4, "run": 4, "skipped": 0}


def test_a_surrogate_gradient_is_no_fault(scanned):
    assert not faults_of(scanned, "Reverse")


def test_a_reference_for_a_function_that_was_never_called_does_not_pass(scanned):
    assert "did you mean 'Shrink'" in scanned.record("scan")["scope"]["unjudged"]["Shrunk"]


def test_a_function_that_was_asked_for_fails_if_a_whole_workload_never_called_it():
    ctx = mock.Mock()
    stage._check_requests([], Params(only=["Shrunk"]), ctx, is_workload_whole=True)
    assert ctx.check.call_args.args[:2] == ("checked/Shrunk", False)


def test_a_test_that_dies_or_cannot_be_imported_costs_only_itself(scanned):
    record = scanned.record("scan")
    assert "3 passed, 1 crashed" in record["checks"]["workload"]["detail"]
    assert list(record["scope"]["unjudged"]) == ["test_other.py", "Shrunk"]
    assert "absent_helper" in record["scope"]["unjudged"]["test_other.py"]


def test_the_results_say_what_was_covered(scanned):
    info = scanned.record("scan")["info"]
    rows = [(row["function"], row["calls_checked"], row["faults"]) for row in info["coverage"]]
    assert rows == [("Scale", 1, 1), ("Shrink", 1, 1), ("Reverse", 1, 0)]
    assert info["unreached"] == ["kit.Forgotten"]
    assert not [path for path in (scanned.folder / "out").rglob("*.pt") if not path.name.startswith("reproduce_")]


def test_the_written_entries_lack_only_their_references(scanned, monkeypatch):
    (step,) = loader.load(str(scanned.artifact("scan", "equivalence.yaml"))).steps
    assert list(step.params["kernels"]) == ["Reverse", "Scale"]
    monkeypatch.setattr(sys, "path", list(sys.path))
    pairs = runpy.run_path(str(scanned.artifact("scan", "equivalence_pairs.py")))
    assert pairs["fused_Scale"](torch.ones(2)).tolist() == [2.0, 2.0]
    del sys.modules["kit"]


def test_a_scan_whose_time_went_on_importing_says_so(ws):
    ws.write("kit.py", "")
    ws.write("tests/test_kit.py", "import kit, time\ntime.sleep(600)\n")
    settings = ["--set=scan.with.record_time=1s", "--set=scan.with.workers=1"]
    assert ws.cli("scan", "--package", "kit", "--tests", "tests", "--out=out", *settings) == 1
    assert ws.record("scan")["status"] == "incomplete"
    assert "still being imported when its time ran out; raise `record_time`" in ws.record("scan")["reason"]


def test_a_command_that_imports_another_copy_than_the_pinned_one_fails(ws):
    upstream = ws.library(code=LIBRARY)
    ws.write("lib/train.py", "import gadget, torch\ngadget.Shrink.apply(torch.ones(4))\n")
    assert ws.cli("scan", upstream, "--out=out", "--", "python", "lib/train.py") == 1
    assert "not from the pinned upstream; to scan that copy, give `--package gadget`" in ws.record("scan")["reason"]


def test_a_narrowed_scan_says_which_functions_it_left_out(scanned):
    settings = ["--set=scan.with.workers=1", "--set=scan.with.device=cpu"]
    assert scanned.cli("run", "out/job.yaml", "--out=other", "--check=backward/Scale/options/*", *settings) == 1
    remarks = {row["function"]: row["remark"] for row in scanned.record("scan", "other/narrowed")["info"]["coverage"]}
    assert remarks == {
        "Scale": "",
        **dict.fromkeys(["Shrink", "Reverse"], "not checked: none of its checks was selected"),
    }


UNSAVED = """
import threading, torch, kit
x = torch.randn(40, requires_grad=True)
kit.Shrink.apply(x)

class Factor:
    def __init__(self):
        self.lock = threading.Lock()
    def __rmul__(self, other):
        return other * 2
kit.Scale.apply(x, Factor())
"""


def test_a_function_that_was_not_checked_makes_a_scan_incomplete_until_it_is_left_out_by_name(ws):
    ws.write("kit.py", LIBRARY)
    ws.write("train.py", UNSAVED)
    words = ["scan", "--package=kit", "--out=out", "--effort=quick", "--set=scan.with.workers=1"]
    assert ws.cli(*words, "--", "python", "train.py") == 1
    record = ws.record("scan")
    assert (record["status"], record.get("faults", [])) == ("incomplete", [])
    assert "Scale: not checked: `factor`, a Factor, cannot be pickled (TypeError) (`skip`" in record["reason"]
    assert ws.cli(*words, "--set=scan.with.skip=Scale", "--", "python", "train.py") == 0
    assert ws.record("scan")["info"]["summary"] == "1 function checked; 1 left out"


def test_a_script_that_is_stopped_is_checked_all_the_same_and_the_scan_is_incomplete(ws):
    ws.write("kit.py", LIBRARY)
    script = """
        import kit, pathlib, torch
        try:
            while True:
                kit.Shrink.apply(torch.randn(40, requires_grad=True))
        finally:
            pathlib.Path("saved").touch()
    """
    ws.write("train.py", script)
    words = ["scan", "--package=kit", "--out=out", "--effort=quick", "--set=scan.with.workers=1", "--quiet-time=0.1s"]
    assert ws.cli(*words, "--", "python", "train.py") == 1
    record = ws.record("scan")
    assert (record["status"], ws.metric("scan", "functions_checked")) == ("incomplete", 1)
    assert "stopped inside a recorded call after the `quiet_time`" in ws.output
    assert (ws.folder / "saved").exists()
