"""Each limit, with an error just under it and one just over. The figures are literal, so that loosening one shows."""

from types import SimpleNamespace

import pytest
import torch

from jobrunner.stages.checker.kernels.relations.accuracy import is_error_of_tf32
from jobrunner.stages.checker.numerics.compare import Expected, Rule, compare
from jobrunner.stages.checker.numerics.rounding import TF32_ROUNDOFF


def outcome(error, *, dtype=torch.float32, unit=2**-24, noise=1e-4, has_reference=True, where=..., shape=(40, 25)):
    """Of ones that are off by `error` in some place, when one rounding moves each by `noise`."""
    truth = torch.ones(shape, dtype=torch.float64)
    spread = SimpleNamespace(
        noise=lambda unit: truth * noise * (unit > 2**-24 or dtype == torch.float32),
        envelope=lambda unit, jolts, inside: (truth, truth),
        cancelled_terms=lambda: 0,
    )
    found = truth.clone()
    found[where] += error
    expected = Expected(truth, truth.to(dtype), "reference" if has_reference else "fp32", dtype, spread)
    return compare(found, expected, Rule(unit)).outcome


@pytest.mark.parametrize(
    ("limit", "keys"),
    [
        (96e-4, {}),
        (96 * 2**-25, {"noise": 0}),
        (6e-2, {"dtype": torch.bfloat16, "unit": 2**-8, "noise": 1e-2}),
        (6 * 2**-12, {"dtype": torch.float16, "unit": 2**-11, "noise": 0}),
        (6e-4, {"unit": TF32_ROUNDOFF}),
        (24e-2, {"dtype": torch.bfloat16, "unit": 2**-8, "noise": 1e-2, "has_reference": False}),
        (96e-4, {"where": 7}),
        (96e-4, {"where": (7, 3)}),
        (96e-4 * 2**0.5, {"where": (7, 3), "shape": (1000, 1000)}),
    ],
    ids=["fp32", "fp32 exact", "bf16", "fp16 exact", "tf32", "bf16 alone", "a row", "an element", "one in a million"],
)
def test_a_limit_is_where_it_is_said_to_be(limit, keys):
    assert (outcome(0.95 * limit, **keys), outcome(1.05 * limit, **keys)) == ("passed", "wrong")


@pytest.mark.parametrize(
    ("limit", "error", "expected"),
    [
        (0.29, 0.28, "passed"),
        (0.31, 0.28, "vacuous"),
        (0.31, 0.14, "passed"),
        (0.31, 0.16, "vacuous"),
        (1.1, 0.02, "vacuous"),
    ],
)
def test_a_limit_that_allows_a_gross_error_passes_only_what_is_measured_to_be_near(limit, error, expected):
    assert outcome(error, noise=limit / 96) == expected


@pytest.mark.parametrize(
    ("again", "strict", "is_tf32"),
    [(1.001, 1.0, True), (1.001, 1.001, False), (1.0, 1.0, False), (1.001, torch.nan, False)],
    ids=["the switch removes it", "it stays", "it does not recur", "it turns into NaN"],
)
def test_only_an_error_that_the_switch_removes_is_put_down_to_tf32(again, strict, is_tf32):
    truth = torch.ones(8, dtype=torch.float64)
    assert is_error_of_tf32(truth, truth * 1.001, truth * again, truth * strict) == is_tf32
    codes = torch.ones(8, dtype=torch.int32)
    assert not is_error_of_tf32(truth, codes + 1, codes + 1, codes + 1)
