"""`jobrunner.testing.check`, as a test or a notebook uses it."""

import pytest
import torch

from jobrunner.testing import check
from support import planted_kernels as planted

SMALL = {"inputs": {"x": [3, 33], "w": [33]}, "dtypes": torch.float32, "effort": "quick", "device": "cpu"}


def test_a_failed_assertion_tells_the_faults():
    with pytest.raises(AssertionError, match=r"wrong: ignores_strides: the output is \d+ % off when x is transposed"):
        check(planted.ignores_strides, planted.norm, **SMALL).assert_ok()


def test_the_callers_tensors_and_state_are_left_alone():
    x, w = torch.randn(3, 8, requires_grad=True), torch.randn(8)
    before, state = x.clone(), torch.get_rng_state()
    with torch.no_grad():
        report = check(planted.overwrites_its_input, planted.norm, args=(x, w), dtypes="fp32", effort="quick")
    assert [fault.severity for fault in report.faults] == ["contract"]
    assert "backward/overwrites_its_input/sizes/fp32" in report.checks
    assert torch.equal(x, before) and x.grad is None and torch.equal(torch.get_rng_state(), state)


def test_in_another_process_a_segfault_is_a_finding():
    keys = {**SMALL, "inputs": {"x": [3, "width"], "w": ["width"]}, "sizes": {"width": [8, 33]}}
    (fault,) = check(planted.segfaults, planted.norm, isolate="spawn", **keys).faults
    assert "SIGSEGV" in fault.title and fault.needs == ["width is 33"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"args": (torch.ones(3),)}, "in one way"),
        ({"inputs": {"x": {"shape": [3], "belwo": 4}}}, "did you mean 'below'"),
        ({"sizes": {"n": 3}}, "no input has the size 'n'"),
        ({"dtypes": "fp23"}, "there is no dtype 'fp23'"),
        ({"effort": "fast"}, "there is no effort 'fast'"),
        ({"in_place": "y"}, "there is no input 'y'"),
        ({"inputs": {"x": ["n / 7"]}, "sizes": {"n": 8}}, "no sizes were found at which 'n / 7'"),
        ({"inputs": None, "example": lambda: torch.ones(3)}, r"must return \(args, kwargs\)"),
    ],
)
def test_a_description_that_cannot_be_followed_says_why(keys, words):
    with pytest.raises(ValueError, match=words):
        check(planted.norm, planted.norm, **SMALL | keys)
