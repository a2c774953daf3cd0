"""Workers share one device, so a lack of memory says nothing about the candidate."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from support.kernel_audits import quick

ERRORS = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    RuntimeError("Triton Error [CUDA]: out of memory"),
    RuntimeError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
]


def check_seven(error, failures, *, side="candidate", factor=1):
    """One side lacks memory that many times at a size of 7, where the candidate is off by `factor`."""
    left = [error] * failures

    def function(name, factor):
        def call(x):
            if len(x) == 7 and name == side and not x.is_meta and left:
                raise left.pop()
            return x * (factor if len(x) == 7 else 1)

        return call

    keys = {"inputs": {"x": ["n"]}, "sizes": {"n": [24, 7]}, "backward": False, "select": "forward/*/sizes/*"}
    report = quick(function("candidate", factor), function("reference", 1), **keys)
    return report, next(check for name, check in report.checks.items() if "/sizes/" in name)


@pytest.mark.parametrize("error", ERRORS, ids=str)
def test_a_case_that_never_gets_memory_is_no_fault_and_no_pass(error):
    report, check = check_seven(error, 100)
    assert not report.faults
    assert check.data["not_run"] == 1 and "ran out of memory" in check.detail


@pytest.mark.parametrize("side", ["candidate", "reference"])
def test_a_case_that_lacked_memory_once_is_still_judged(side):
    assert check_seven(ERRORS[1], 1, side=side)[1].detail == "cases: 2 passed"
    report, _ = check_seven(ERRORS[1], 1, side=side, factor=1.001)
    assert [fault.needs for fault in report.faults] == [["n is 7"]]


def test_another_error_of_the_device_is_still_a_crash():
    report, _ = check_seven(RuntimeError("Triton Error [CUDA]: invalid argument"), 100)
    assert [fault.severity for fault in report.faults] == ["crash"]


@pytest.mark.gpu
def test_a_kernel_that_spills_does_not_keep_its_stack():
    script = """if True:
        import torch
        from jobrunner.stages.internals import gpu_stack, launches
        from support.planted_triton import spills

        x = torch.randn(32768, device="cuda")
        usual = gpu_stack.size()
        with launches.Launches().watching():
            assert torch.equal(spills(x), x - x.max())
        assert gpu_stack.size() == usual
        spills(x)
        assert gpu_stack.size() > 4 * usual > 0
    """
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], check=True)
