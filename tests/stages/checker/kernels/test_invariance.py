"""A verdict does not change when things are renamed, or values are scaled by a power of two."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support import planted_kernels as planted
from support.kernel_audits import quick

FEW = settings(max_examples=6)
NAMES = st.sampled_from("inplace seed dropout debug out size dim scale mask target vocab seq eps plain".split())  # noqa: SIM905


def verdict(report):
    return report.status, [fault.severity for fault in report.faults]


def with_names(tensor, option, default, body):
    return eval(f"lambda {tensor}, {option}={default!r}: body({tensor}, {option})", {"body": body})


@pytest.mark.parametrize("default", [False, 0.0, 2, None])
@FEW
@given(st.lists(NAMES, min_size=2, max_size=2, unique=True))
def test_renaming_an_argument_or_an_option(default, names):
    reference = with_names(*names, default, lambda x, value: x * (1 + (value or 0)))
    forgetful = with_names(*names, default, lambda x, value: x * (1 + (default or 0)))
    keys = {"args": (torch.linspace(-2, 2, 24).view(4, 6).sin(),), "backward": False, "select": "forward/*/options/*"}
    assert verdict(quick(forgetful, reference, **keys)) == ("failed", ["wrong"])
    assert verdict(quick(reference, reference, **keys)) == ("ok", [])


def _wrong_for_one_row(x):
    return x.tanh() * (1.5 if len(x) == 1 else 1)


def _steep(x):
    return planted.with_gradient_times(x.tanh(), 1.1)


SUBJECTS = {
    "one row": (_wrong_for_one_row, torch.tanh, "bf16", "failed"),
    "cancelling": (planted.softmax_by_exp2, planted.softmax, "bf16", "ok"),
    "shifted": (
        lambda x: planted.one_pass_variance(x, 1),
        lambda x: planted.norm(x, x.new_ones(x.shape[1])),
        "fp32",
        "failed",
    ),
    "slope": (_steep, None, "fp32", "failed"),
}


@pytest.mark.parametrize("subject", SUBJECTS)
@settings(max_examples=3)
@given(st.integers(-20, 20), st.integers(-20, 20))
def test_scaling_the_inputs_and_the_outputs(subject, inner, outer):
    *sides, dtype, status = SUBJECTS[subject]
    scaled = [side and (lambda x, side=side: side(x * 2.0**-inner) * 2.0**outer) for side in sides]
    example = torch.randn(5, 24, generator=torch.Generator().manual_seed(0)) * 2.0**inner
    keys = {
        "sizes": {"x_dim0": [5, 1], "x_dim1": [24, 1]},
        "select": ["*/sizes/*", "*/shifted/*"][: 1 + bool(sides[1])],
    }
    report = quick(*scaled, args=(example.requires_grad_(),), dtypes=dtype, **keys)
    assert report.status == status, report
