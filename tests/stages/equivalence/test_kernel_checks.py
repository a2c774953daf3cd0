"""The kernel checks themselves, in this process."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.sdk.refs import load
from jobrunner.stages.equivalence import Input, Kernel
from jobrunner.stages.equivalence.findings import FAILURES
from jobrunner.stages.equivalence.kernels import cases, planning
from jobrunner.stages.equivalence.kernels.huge import probe_huge
from jobrunner.stages.equivalence.kernels.tensors import Placement

PLANTED = Path(__file__).with_name("planted_kernels.py")
ROWS = Input(["rows", "width"])
INPUTS = {
    "norm": {"x": ROWS, "w": Input(["width"])},
    "entropy": {"logits": ROWS, "target": Input(["rows"], below="width")},
    "product": {"a": ROWS, "b": Input(["width", "columns"])},
    "gate": {"a": ROWS, "b": ROWS},
    "total": {"x": Input(["width"])},
    "softmax": {"x": ROWS},
}
FEW_SIZES = {"rows": [13, 1], "width": [96, 1, 7, 129]}


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def kernel(candidate, reference="norm", **keys):
    return Kernel(f"{PLANTED}:{candidate}", f"{PLANTED}:{reference}", INPUTS.get(reference, INPUTS["norm"]), **keys)


def findings(spec, seed=0):
    found = []
    for dtype in spec.dtypes:
        prober = planning._Prober("k", spec, "cpu")
        prober.functions = load(spec.candidate), load(spec.reference)
        for case in cases.generate(spec, dtype, seed):
            found += [(prober.check(case, f.aspect), f) for f in prober.run(case) if f.outcome != "running"]
    return found


def failing(spec, seed=0):
    return {check: finding for check, finding in findings(spec, seed) if finding.outcome in FAILURES}


@pytest.mark.parametrize(
    ("candidate", "check"),
    [
        ("counts_padding", "forward/k/shifted/bf16"),
        ("one_pass_variance", "forward/k/shifted/fp32"),
        ("wrong_eps", "forward/k/tiny/bf16"),
        ("squares_in_16_bits", "forward/k/huge/fp16"),
        ("drops_the_tail", "forward/k/sizes/fp32"),
        ("ignores_strides", "forward/k/transposed/bf16"),
        ("ignores_strides", "forward/k/sliced/fp32"),
        ("ignores_the_offset", "forward/k/offset/fp32"),
        ("ignores_gradient_strides", "backward/k/transposed/fp32"),
        ("ignores_gradient_strides", "backward/k/expanded/fp32"),
        ("ignores_the_upstream_gradient", "backward/k/sizes/bf16"),
        ("forgets_the_weight_gradient", "backward/k/sizes/fp32"),
        ("has_no_backward", "backward/k/sizes/fp32"),
        ("needs_every_gradient", "backward/k/one_grad/fp32"),
        ("overwrites_its_input", "inputs_unchanged/k/fp32"),
        ("writes_past_its_input", "inputs_unchanged/k/fp32"),
        ("overwrites_the_upstream_gradient", "grad_output_unchanged/k/fp32"),
        ("returns_float32", "output_type/k/bf16"),
        ("differs_without_grad", "forward/k/no_grad/fp32"),
        ("reads_fresh_memory", "forward/k/poisoned/fp32"),
        ("has_one_nan", "forward/k/sizes/fp16"),
        ("divides_by_zero", "forward/k/zeros/fp32"),
        ("is_wrong_when_cold", "forward/k/cold/fp32"),
        ("reuses_its_output", "forward/k/repeat/fp32"),
        ("raises_at_odd_widths", "forward/k/sizes/fp32"),
    ],
)
def test_a_planted_fault_fails_its_check(candidate, check):
    assert check in failing(kernel(candidate, dtypes=[check[-4:]], sizes=FEW_SIZES))


def test_one_bad_row_is_not_lost_in_the_norm():
    failure = failing(kernel("one_row_is_slightly_off", dtypes=["bf16"], sizes={"rows": [13, 4099], "width": [96]}))
    found = failure["forward/k/sizes/bf16"]
    assert found.data["error"] < found.data["allowed"]
    assert found.data["worst"]["index"][0] == 7


CORRECT = [
    ("norm_in_fp32", "norm"),
    ("norm_rounded_before_the_weight", "norm"),
    ("entropy_by_logsumexp", "entropy"),
    ("product_in_blocks", "product"),
    ("gate_by_sigmoid", "gate"),
    ("total_in_blocks", "total"),
    ("softmax_by_exp2", "softmax"),
]


@pytest.mark.parametrize(("candidate", "reference"), CORRECT)
def test_a_correct_kernel_raises_no_false_alarm(candidate, reference):
    """Each seed takes one dtype and other sizes, so that 21 seeds cover every dtype and every default width."""
    for seed, width in enumerate(cases.EDGES):
        sizes = {"rows": [13, 1], "width": [96, 1, width], "columns": [48]}
        named = {size for given in INPUTS[reference].values() for size in given.shape}
        spec = kernel(candidate, reference, dtypes=[["fp32", "bf16", "fp16"][seed % 3]])
        found = failing(replace(spec, sizes={name: sizes[name] for name in named}), seed)
        assert {check: (f.data["case"], f.detail) for check, f in found.items()} == {}, seed


def test_declared_in_place_use_is_allowed_but_a_stray_write_is_not():
    keys = {"dtypes": ["fp32"], "sizes": FEW_SIZES}
    assert not failing(kernel("overwrites_its_input", in_place=["x"], **keys))
    assert not failing(kernel("overwrites_the_upstream_gradient", in_place=["grad_output"], **keys))
    assert list(failing(kernel("writes_past_its_input", in_place=["x"], **keys))) == ["inputs_unchanged/k/fp32"]


def test_the_job_can_tighten_and_loosen_the_tolerance():
    keys = {"dtypes": ["bf16"], "sizes": {"rows": [4099], "width": [96]}, "backward": False}
    assert "forward/k/sizes/bf16" not in failing(kernel("one_row_is_slightly_off", tolerance={"bf16": 0.2}, **keys))
    assert "forward/k/sizes/bf16" in failing(kernel("norm_in_fp32", tolerance={"bf16": 1e-5}, **keys))


@pytest.mark.parametrize(("candidate", "outcome"), [("norm_in_fp32", "passed"), ("wraps_at_2_to_the_15", "wrong")])
def test_the_rows_past_an_overflow_are_judged(candidate, outcome):
    spec = kernel(candidate)
    for case in cases.beyond_int32(spec, 0, elements=(1 << 15) + 2048):
        found = probe_huge(load(spec.candidate), load(spec.reference), spec, case, "cpu")
        assert {f.aspect: f.outcome for f in found} == {"forward": outcome, "backward": outcome}


def test_huge_cases_are_tall_and_wide_beyond_int32():
    tall, wide = cases.beyond_int32(spec := kernel("norm"), 0)
    assert (tall.sizes, wide.sizes) == ({"rows": 524304, "width": 4096}, {"rows": 16385, "width": 131072})
    assert min(tall.elements(spec), wide.elements(spec)) > 2**31


@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "d", "4"]), max_size=4), min_size=1, max_size=3))
def test_cases_have_distinct_names(shapes):
    spec = Kernel("m:f", "m:g", {f"x{index}": Input(shape) for index, shape in enumerate(shapes)})
    names = [(case.family, case.name) for case in cases.generate(spec, "fp32", 0)]
    assert len(set(names)) == len(names)


@given(
    st.lists(st.integers(1, 5), max_size=4),
    st.sampled_from(["sizes", "transposed", "sliced", "offset"]),
    st.integers(1, 2),
)
def test_a_layout_keeps_the_values(shape, family, step):
    value = torch.arange(torch.Size(shape).numel()).float().view(shape)
    placement = Placement.of(value, cases.Case(family, "fp32", {}, 0, amount=step), "x")
    buffer = placement.buffer(value, "cpu")
    assert torch.equal(placement.view(buffer), value)
    assert int(buffer.isfinite().sum()) == value.numel()
