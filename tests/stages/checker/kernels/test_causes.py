"""From failing cases to faults."""

import re
import sys

import pytest
import torch

from jobrunner.job.spec import Known
from jobrunner.known import entries, matching
from jobrunner.testing.known import Excused
from support import planted_kernels as planted
from support.kernel_audits import NORM, failing, quick, titles


def test_faults_are_counted_ranked_and_made_small():
    report = quick(planted.has_two_faults, planted.scale, inputs=NORM, sizes={"rows": [5, 1]}, dtypes=["fp32", "bf16"])
    assert titles(report) == [
        "the output is 100 % off when width is 1,025 or more",
        "the forward pass raises UnboundLocalError: saved when gradients are switched off",
    ]
    wrong, crash = report.faults
    assert (wrong.smallest, wrong.regardless) == ("fp32 rows=1,width=1025", ["rows", "dtype"])
    assert "planted_kernels.py" in crash.traceback and "jobrunner" not in crash.traceback
    failed = {name for name, check in report.checks.items() if not check.ok}
    assert {*wrong.checks, *crash.checks} == failed


def test_shrinking_does_not_slide_into_another_fault():
    report = quick(
        planted.has_a_second_fault_at_one, planted.scale, inputs=NORM, sizes={"rows": 3, "width": [24, 1, 7]}
    )
    smallest = {fault.needs[0]: fault.smallest for fault in report.faults}
    assert smallest == {"width is 1": "fp32 rows=3,width=1", "x is transposed": "fp32 rows=3,width=7 x: transposed"}


def test_the_title_the_detail_and_the_reproducer_give_one_size_of_error(capsys, monkeypatch):
    report = quick(planted.scale_with_one_wrong_column, planted.scale, inputs=NORM, sizes={"width": [96, 7]})
    (fault,) = report.faults
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(SystemExit, match="1"):
        exec(fault.reproducer.script, {})
    texts = (fault.title, fault.detail, capsys.readouterr().out)
    stated, detailed, printed = (float(re.search(r"([\d.]+) %", text)[1]) for text in texts)
    assert "width=7" in fault.smallest and stated == detailed == pytest.approx(printed, rel=0.05)


def entries_of(fault, report):
    failures = Excused(report.checks, {}).failures_of(fault)
    return entries.accepting(failures, "why", entries.Names(report.checks), fault)


def assert_each_entry_accepts_only_its_own_fault(report):
    for fault in report.faults:
        known = {pattern: [Known(**each) for each in listed] for pattern, listed in entries_of(fault, report).items()}
        for failure in Excused(report.checks, known).failures:
            assert bool(matching.reason([failure])) == (failure.case.fault == fault.key)


def test_the_suggested_known_entry_accepts_its_own_fault_and_no_other():
    report = quick(planted.has_a_second_fault_at_one, planted.scale, inputs=NORM, sizes={"rows": 3, "width": [24, 1]})
    assert_each_entry_accepts_only_its_own_fault(report)


def test_a_fault_that_spares_powers_of_two_says_so():
    (fault,) = quick(planted.counts_padding, planted.norm, inputs=NORM).faults
    assert (fault.needs, fault.regardless) == (["width is no power of two"], [])


def slightly_off_and_blind_to_strides(x, w, bias=False):
    return planted.ignores_strides(x, w) * (1 + 1.6e-5 * bias)


def test_a_slight_error_is_not_put_down_to_a_layout_that_it_lacks():
    report = quick(
        slightly_off_and_blind_to_strides,
        lambda x, w, bias=False: planted.norm(x, w),
        inputs=NORM,
        sizes={"rows": [5], "width": [24]},
        backward=False,
    )
    assert sorted(fault.needs for fault in report.faults) == [["bias is True"], ["x is transposed"]]
    assert all(fault.axes for fault in report.faults)


def test_two_slight_errors_of_one_size_are_two_faults():
    report = quick(
        lambda x, w, gate=False, bias=False: planted.norm(x, w) * (1 + 1.6e-5 * (gate or bias)),
        lambda x, w, gate=False, bias=False: planted.norm(x, w),
        inputs=NORM,
        sizes={"rows": [5], "width": [24]},
        backward=False,
    )
    assert sorted(fault.needs for fault in report.faults) == [["bias is True"], ["gate is True"]]


def test_a_fault_that_spares_only_small_sizes_is_not_said_to_spare_powers_of_two():
    keys = {"inputs": {"x": ["n"]}, "sizes": {"n": [24, 2, 7]}, "select": "forward/*/sizes/*"}
    (fault,) = quick(lambda x: x * (1 + (len(x) > 2)), torch.clone, backward=False, **keys).faults
    assert "power of two" not in fault.title


def softmax_in_wide_blocks(x):
    return x.softmax(-1) + 0 * x[..., :32_768].softmax(-1).sum(-1, keepdim=True)


def test_a_masked_block_is_tried_at_the_width_of_a_vocabulary():
    keys = {"inputs": {"x": ["rows", "vocab"]}, "sizes": {"rows": [2]}, "effort": "normal", "select": "*/masked/*"}
    assert failing(quick(softmax_in_wide_blocks, planted.softmax, backward=False, **keys)) == {"forward/masked/fp32"}


class Detaches(torch.autograd.Function):
    """With `weighted`, its gradient is not its slope. A second backward pass doubles it either way."""

    @staticmethod
    def forward(ctx, x, weighted):
        ctx.slope = x.detach() * (1 if weighted else 2)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        slope, ctx.slope = ctx.slope, 2 * ctx.slope
        return grad * slope, None


def detaches(x, weighted=False, verbose=True):
    return Detaches.apply(x, weighted)


@pytest.mark.parametrize(("dtype", "weighted"), [("fp32", True), ("bf16", True), ("fp32", False)])
def test_a_wrong_slope_has_one_key_whatever_call_was_recorded_and_hides_no_other_fault(dtype, weighted):
    x = torch.linspace(-2, 2, 40, dtype=torch.float32 if dtype == "fp32" else torch.bfloat16)
    report = quick(detaches, args=(x,), kwargs={"weighted": weighted}, dtypes=list(dict.fromkeys([dtype, "fp32"])))
    assert {fault.key.removeprefix("detaches/"): fault.needs for fault in report.faults} == {
        "backward/numbers/weighted": ["weighted is True"],
        "backward/numbers/call twice": ["the backward pass runs a second time"],
    }
    assert_each_entry_accepts_only_its_own_fault(report)


def wrong_for_fp32_strides(x, w):
    return (planted.ignores_strides if x.dtype == torch.float32 else planted.norm)(x, w)


def refuses_bf16(x, w):
    if x.dtype == torch.bfloat16:
        raise TypeError("bf16 is not supported")
    return planted.ignores_strides(x, w)


@pytest.mark.parametrize(("candidate", "dtype"), [(wrong_for_fp32_strides, "fp32"), (refuses_bf16, None)])
def test_a_known_entry_names_a_dtype_only_if_another_was_seen_to_pass(candidate, dtype):
    report = quick(
        candidate, inputs={"x": [5, 24], "w": [24]}, dtypes=["fp32", "bf16"], select="forward/*/transposed/*"
    )
    ((entry,),) = entries_of(report.faults[0], report).values()
    assert entry["where"].get("dtype") == dtype


@pytest.mark.parametrize(
    ("wrong_at", "words"),
    [((3, 5, 7, 9, 11), "3, 5, 7, 9 or 11"), ((3, 5, 7, 9, 11, 13), "3, 5, 7, 9 or one of 2 other sizes")],
)
def test_scattered_sizes_are_listed(wrong_at, words):
    keys = {"inputs": {"x": ["n"]}, "sizes": {"n": [24, *range(2, 15)]}, "select": "forward/*/sizes/*"}
    (fault,) = quick(lambda x: x * (1 + (len(x) in wrong_at)), torch.clone, backward=False, **keys).faults
    assert fault.needs == [f"n is {words}"]
