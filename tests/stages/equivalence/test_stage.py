"""The stage as a whole: real processes, crashes and hangs, and what a user is left with."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.workspace import Workspace

SUPPORT = Path(__file__).parents[2] / "support"
SIZES = {"rows": [13, 1], "width": [96, 7, 33, 129, 257]}


def kernel(candidate, reference="norm", **keys):
    pair = {"candidate": f"planted_kernels.py:{candidate}", "reference": f"planted_kernels.py:{reference}"}
    return {**pair, "inputs": {"x": ["rows", "width"], "w": ["width"]}, "sizes": SIZES, "dtypes": "fp32", **keys}


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("equivalence"))
    shutil.copy(SUPPORT / "planted_kernels.py", ws.folder)
    ws.write("own.py", "def silent(ctx, device, candidate): pass\ndef broken(ctx, device, candidate): 1 / 0\n")
    kernels = {
        "good": kernel("norm_in_fp32", timing={"rows": 64}),
        "tail": kernel("drops_the_tail"),
        "segfault": kernel("segfaults"),
        "hang": kernel("hangs_in_backward", sizes={"rows": 13, "width": [96, 33]}),
        "picky": kernel("refuses_strides_and_fp16", dtypes=None),
        "useless": kernel("refuses_everything", dtypes=None),
        "zeros": kernel("zeros", "zeros"),
        "undefined": kernel("logarithm", "logarithm"),
        "innocent": kernel("norm", "segfaults"),
        "typo": kernel("nrom"),
    }
    checks = {name: {"function": f"own.py:{name}", "candidate": "math:sqrt"} for name in ("silent", "broken")}
    checks["silent"]["candidate"] = "own.py:broken"
    settings = {
        "kernels": kernels,
        "checks": checks,
        "case_timeout": 8,
        "workers": 3,
        "effort": "quick",
    }
    ws.job({"name": "equivalence", "with": {**settings, "device": "cpu"}})
    assert ws.run() == 1
    return ws


def check(audit, name):
    return audit.record("equivalence")["checks"][name]


def test_a_correct_kernel_passes_and_is_timed(audit):
    assert not [name for name in audit.failing("equivalence") if "/good" in name]
    assert check(audit, "judged/good")["ok"]
    timing = audit.record("equivalence")["metrics"]["good.candidate_ms"]
    assert len(timing["samples"]) == 30 and timing["yardstick_ms"] > 0


def fault(audit, name):
    (found,) = [each for each in audit.record("equivalence")["faults"] if each["title"].startswith(f"{name}: ")]
    return found


def test_a_fault_has_its_smallest_case_its_worst_element_and_a_script(audit):
    found = fault(audit, "tail")
    assert found["smallest"] == "fp32 rows=1,width=129"
    assert check(audit, "forward/tail/sizes/fp32")["data"]["worst"]["index"][-1] == 128
    script = audit.folder / "out" / found["reproducer"]
    blocked = "import runpy, sys; sys.modules['jobrunner'] = None; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    replay = subprocess.run([sys.executable, "-c", blocked, script], capture_output=True, text=True)
    assert (replay.returncode, replay.stderr) == (1, "")


def test_the_script_of_a_segfault_outlives_it(audit):
    script = audit.folder / "out" / fault(audit, "segfault")["reproducer"]
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1


def test_a_reference_that_dies_is_not_the_candidates_fault(audit):
    assert not [name for name in audit.failing("equivalence") if "/innocent" in name]
    assert check(audit, "forward/innocent/sizes/fp32")["data"]["not_run"] >= 1
    assert any("the reference ended" in gap for gap in audit.record("equivalence")["info"]["not_covered"]["innocent"])


def test_a_crash_costs_one_case(audit):
    crashed = check(audit, "forward/segfault/sizes/fp32")
    assert "SIGSEGV" in crashed["detail"]
    assert (crashed["data"]["outcome"], crashed["data"]["failing"]) == (
        "crashed",
        ["rows=1,width=33", "rows=13,width=33"],
    )
    assert check(audit, "forward/segfault/repeat/fp32")["ok"]


def test_a_hang_costs_one_case_and_leaves_a_stack(audit):
    hung = check(audit, "backward/hang/sizes/fp32")["data"]
    assert (hung["outcome"], "planted_kernels.py" in hung["stack"]) == ("hung", True)
    assert check(audit, "forward/hang/sizes/fp32")["ok"]
    assert check(audit, "backward/hang/repeat/fp32")["ok"]


def test_a_refusal_is_shown_and_does_not_fail(audit):
    for name, words in (("forward/picky/transposed/fp32", "contiguous"), ("forward/picky/cold/fp16", "not supported")):
        assert (check(audit, name)["ok"], words in check(audit, name)["detail"]) == (True, True)
    assert check(audit, "forward/picky/cold/fp16")["data"] == {"unjudged": "refused"}
    assert not [name for name in audit.failing("equivalence") if "/picky" in name]


@pytest.mark.parametrize(("name", "words"), [("useless", "refused"), ("zeros", "all zeros"), ("undefined", "`range`")])
def test_a_kernel_of_which_nothing_was_shown_does_not_pass(audit, name, words):
    record = audit.record("equivalence")
    assert words in record["scope"]["unjudged"][name] and "good" not in record["scope"]["unjudged"]
    assert check(audit, f"judged/{name}")["data"] == {"unjudged": "vacuous"}
    assert not [each for each in record["faults"] if name in each["title"]]


def test_a_misspelt_callable_is_named(audit):
    assert "did you mean 'norm'" in check(audit, "finished/typo/fp32")["detail"]


def test_a_custom_check_must_end_and_report(audit):
    assert "no check" in check(audit, "silent")["detail"]
    assert "ZeroDivisionError" in check(audit, "broken")["detail"]
    assert {"silent", "broken"} <= audit.failing("equivalence")
    (broken,) = [each for each in audit.record("equivalence")["faults"] if each.get("origin") == "job"]
    (silent,) = [each for each in audit.record("equivalence")["faults"] if each["checks"] == ["silent"]]
    assert silent["location"] == "own.py:2", "that of its candidate"
    script = audit.folder / "out" / broken["reproducer"]
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1


def test_every_case_is_listed(audit):
    rows = map(json.loads, audit.artifact("equivalence", "cases.jsonl").read_text().splitlines())
    assert ("forward/good/shifted/fp32", "rows=13,width=96 inputs: mean 3") in {
        (row["check"], row["case"]) for row in rows
    }


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_autotuning_faults_are_found(ws, device):
    shutil.copy(SUPPORT / "planted_triton.py", ws.folder)
    common = {"reference": "planted_triton.py:double", "inputs": {"x": ["n"]}, "sizes": {"n": 300}}
    kernels = {
        name: {**common, "candidate": f"planted_triton.py:{name}", "dtypes": "fp32", "backward": False}
        for name in ("correct", "one_bad_config", "accumulates_while_tuning", "needs_a_gpu")
    }
    env = {"TRITON_INTERPRET": "1"} if device == "cpu" else {}
    ws.job({"name": "equivalence", "env": env, "with": {"kernels": kernels, "device": device}})
    assert ws.run() == 1
    failing = ws.failing("equivalence")
    assert {"forward/one_bad_config/autotune/fp32", "forward/accumulates_while_tuning/cold/fp32"} <= failing
    assert not [name for name in failing if "/correct" in name or "/needs_a_gpu" in name]
    if device == "cpu":
        assert "interpreter cannot run" in ws.record("equivalence")["scope"]["unjudged"]["needs_a_gpu"]
    assert ws.record("equivalence")["checks"]["forward/correct/autotune/fp32"]["detail"] == "cases: 3 passed"
