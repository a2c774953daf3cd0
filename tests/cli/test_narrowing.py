"""--check, --fault and --stop-at-first-fault, as someone who edits a kernel uses them."""

import pytest

from support.workspace import Workspace, shell

KERNELS = """
def double(x): return 2 * x
def triple(x): return 3 * x
def edited(x): return 2 * x{}
def own(ctx, device, candidate): ctx.check("own_check", False, "never")
"""
BUG = ".as_strided(x.shape, (x.shape[1], 1))"
SMALL = {"reference": "kernels.py:double", "inputs": {"x": [3, 8]}, "dtypes": "fp32", "backward": False}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("narrowing"))
    ws.write("kernels.py", KERNELS.format(BUG))
    ws.write("test_a.py", "def test_one(): pass\ndef test_two(): assert False\n")
    kernels = {name: {"candidate": f"kernels.py:{name}", **SMALL} for name in ("edited", "triple")}
    checks = {"own": {"function": "kernels.py:own", "candidate": "math:sqrt"}}
    settings = {"effort": "quick", "kernels": kernels, "checks": checks}
    ws.job({"name": "equivalence", "with": settings}, {"name": "pytest"}, shell("last", "true"))
    assert ws.run() == 1
    return ws


def test_a_fault_is_run_again_by_itself_and_the_whole_audit_is_kept(audited):
    before = audited.results()
    audited.write("kernels.py", KERNELS.format(""))
    assert audited.run("--fault", "x is transposed") == 0
    checks = audited.record("equivalence", "out/narrowed")["checks"]
    assert set(checks) == {
        "selected",
        *(f"forward/edited/{kind}/fp32" for kind in ("transposed", "sliced", "expanded")),
    }
    assert audited.results() == before


def test_a_test_is_run_again_by_its_name(audited):
    assert audited.run("--check", "*::test_one") == 0
    assert audited.record("pytest", "out/narrowed")["tests"]["counts"] == {"passed": 1}
    assert audited.run("--check", "*::test_one", "--check", "*::test_tree", "--only", "pytest") == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--fault", "99"], "has no fault '99'"),
        (["--fault", ""], "has no fault ''"),
        (["--fault", "the output"], "fits faults"),
        (["--check", "forward/typo/*"], "name its stage with --only"),
        (["--fault", "1", "--out", "elsewhere"], "run the job first"),
    ],
)
def test_a_name_that_fits_no_one_thing_is_refused(audited, words, said):
    assert audited.run(*words) == 2 and said in audited.output


def test_the_first_new_fault_ends_the_run_and_a_known_one_does_not(ws):
    ws.write("kernels.py", KERNELS.format(BUG))
    kernels = {name: {"candidate": f"kernels.py:{name}", **SMALL} for name in ("triple", "edited", "double")}
    stage = {"name": "equivalence", "with": {"kernels": kernels, "workers": 1}, "known": {"*/triple/*": "it triples"}}
    ws.job(stage, shell("last", "true"))
    assert ws.run("-x") == 1
    record = ws.record("equivalence")
    assert [fault["title"].partition(":")[0] for fault in record["faults"] if not fault["known"]] == ["edited"]
    assert not any(name.startswith("forward/double") for name in record["checks"])
    assert ws.statuses() == {"equivalence": "failed", "last": "skipped"}
