"""The reference itself, and the checks that hold an implementation to it."""

from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.job.loader import shipped_jobs
from jobrunner.sdk.refs import load_file

flashsim = load_file(shipped_jobs()["flashoptim"].with_name("flashsim.py"))
checks = load_file(shipped_jobs()["flashoptim"].with_name("codec_checks.py"))


def test_values_worked_out_by_hand():
    narrow, correction = flashsim.split(torch.tensor([1 + 2**-10, -3 - 2**-8]), 24)
    assert (narrow.tolist(), correction.tolist()) == ([1, -3], [32, -64])  # a quarter and a half of half a ULP
    assert flashsim.quantize(torch.tensor([4.0, -1.0]), variance=False)[0].tolist() == [127, -51]  # 127 * 0.5 / 1.25
    codes, scales = flashsim.quantize(torch.tensor([25.0, 1.0]), variance=True)
    assert (codes.tolist(), scales.tolist()) == ([255, 51], [5])


@given(st.floats(-(2.0**100), 2.0**100, width=32), st.sampled_from([24, 32]))
def test_a_rebuilt_weight_is_within_one_code_of_the_original(value, bits):
    narrow, correction = flashsim.split(torch.tensor([value]), bits)
    step = flashsim.half_ulp(narrow) / torch.iinfo(correction.dtype).max
    assert abs(flashsim.rebuild(narrow, correction).double() - value) <= step


@pytest.mark.parametrize(("name", "options"), [("AdamW", {}), ("Adam", {}), ("SGD", {"momentum": 0.9})])
def test_unquantised_it_is_the_textbook_optimizer(name, options):
    torch.manual_seed(0)
    ours, theirs = (torch.ones(40, dtype=torch.float64, requires_grad=True) for _ in range(2))
    options = {**options, "lr": 0.01, "weight_decay": 0.1}
    optimizers = (
        getattr(flashsim, name)([ours], quantize=False, **options),
        getattr(torch.optim, name)([theirs], **options),
    )
    for grad in torch.randn(20, 40, dtype=torch.float64):
        ours.grad, theirs.grad = grad.clone(), grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def truncated(weights, narrow, bits):
    kind = flashsim.CORRECTION_TYPES[bits]
    return ((weights.double() - narrow.double()) / flashsim.half_ulp(narrow) * torch.iinfo(kind).max).to(kind)


CORRECT = {
    "split": lambda weights, narrow, bits: flashsim.split(weights, bits)[1],
    "rebuild": flashsim.rebuild,
    "quantize": lambda state, variance: flashsim.quantize(state, variance=variance),
    "dequantize": lambda codes, scales, variance: flashsim.dequantize(codes, scales, variance=variance),
}
LINEAR = {
    "quantize": lambda state, variance: flashsim.quantize(state, variance=variance, companding=False),
    "dequantize": lambda codes, scales, variance: flashsim.dequantize(
        codes, scales, variance=variance, companding=False
    ),
}


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, set()),
        ({"split": truncated}, {"split/24/rounding"}),
        ({"split": lambda *arguments: CORRECT["split"](*arguments) // 2}, {"split/32/codes/ordinary", "split/huge"}),
        ({"rebuild": lambda narrow, _: narrow.float()}, {"split/24/rebuilt/ordinary", "split/32/rebuilt/extreme"}),
        (LINEAR, {"quantise/momentum", "quantise/variance", "companding/momentum", "companding/variance"}),
    ],
)
def test_a_wrong_codec_fails(fault, expected):
    ctx = mock.Mock()
    codec = SimpleNamespace(**{**CORRECT, **fault})
    checks.splitting(ctx, "cpu", codec, stride=100_003)
    checks.huge_split(ctx, "cpu", codec, elements=20_000)
    checks.quantisation(ctx, "cpu", codec)
    failing = {call.args[0] for call in ctx.check.call_args_list if not call.args[1]}
    assert failing >= expected if expected else failing == set()


@pytest.mark.parametrize("options", [{"companding": False}, {"master_weight_bits": 24, "maximize": True}])
def test_joined_tensors_get_exactly_the_updates_of_separate_ones(options):
    ends = []
    for kind in (flashsim.AdamW, flashsim.JoinedAdamW):
        torch.manual_seed(0)
        weights = [torch.randn(shape) for shape in ((5, 13), (64,), (1,), (3, 32))]
        optimizer = kind([{"params": weights[:3]}, {"params": weights[3:], "weight_decay": 0.1}], **options)
        for _ in range(4):
            for each in weights:
                each.grad = torch.randn_like(each)
            optimizer.step()
        ends.append(weights)
    assert all(map(torch.equal, *ends))
