"""The planned cases, and the tensors that they are given."""

import ast

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.checker.core.results import Fault
from jobrunner.stages.checker.faults.scripts import ref_of
from jobrunner.stages.checker.kernels.relations import combined as combining, sizes as plan
from jobrunner.stages.checker.kernels.arguments import draws
from jobrunner.stages.checker.kernels.sources import expressions
from jobrunner.stages.checker.kernels.execution import memory as layouts
from jobrunner.stages.checker.kernels import reproducer
from jobrunner.stages.checker.kernels.evidence import Launch, Seen
from jobrunner.stages.checker.kernels.huge import probe_huge
from jobrunner.stages.checker.kernels.sources.inputs import Input
from jobrunner.stages.checker.kernels.arguments.patterns import PATTERNS
from jobrunner.stages.checker.kernels.prober import Prober
from jobrunner.stages.checker.kernels.arguments.space import Space
from jobrunner.stages.checker.kernels.subject import Subject
from support import planted_kernels as planted
from support.kernel_audits import exit_code, quick

NORM = {"x": Input(["rows", "width"]), "w": Input(["width"])}
SIZE = st.sampled_from(["a", "b", "c", "4", "a * b", "c / 2", "a + 1"])


def space_of(inputs, candidate=planted.norm, **keys):
    refs = {"candidate": ref_of(candidate), "reference": ref_of(planted.norm)}
    return Space(Subject(candidate, planted.norm, inputs=inputs, refs=refs, **keys), "cpu", 0)


@given(st.lists(st.lists(SIZE, max_size=4), min_size=1, max_size=2))
def test_cases_are_distinct_and_their_sizes_whole(shapes):
    outline = space_of({f"x{index}": Input(shape) for index, shape in enumerate(shapes)}).outline
    seen = Seen(differentiable=("output",), output_rank=2)
    single = [*plan.size_cases(outline, "fp32", "quick"), *plan.one_axis_cases(outline, "fp32", seen, "quick")]
    launches = {case.point: frozenset() for case in single}
    cases = [*single, *combining.combined_cases(outline, "fp32", single, launches, "quick")]
    assert len({case.point.name for case in cases}) == len(cases)
    for case in cases:
        assert all(expressions.is_whole(size, case.point.sizes) for shape in shapes for size in shape)


def test_every_triton_path_gets_every_case_and_a_huge_one():
    outline = space_of(NORM).outline
    sized = plan.size_cases(outline, "fp32", "normal")
    single = [*sized, *plan.one_axis_cases(outline, "fp32", Seen(), "normal")]
    narrow, wide = (frozenset([Launch(name, (("BLOCK", 64),))]) for name in ("by_rows", "by_blocks"))
    launches = {case.point: narrow if 700 < case.point.sizes["width"] < 800 else wide for case in sized}
    combined = combining.combined_cases(outline, "fp32", single, launches, "normal")
    on_the_other_path = {case.point.changes for case in combined if case.point.sizes["width"] == 768}
    assert on_the_other_path >= {case.point.changes for case in single if case.family not in ("sizes", "nan")}
    huge = [(case.family, case.point.sizes) for case in plan.huge_cases(outline, "fp32", launches)]
    assert [(family, sizes["width"]) for family, sizes in huge] == [("tall", 4096), ("tall", 768), ("wide", 131072)]
    assert all(2**31 < sizes["rows"] * sizes["width"] < 1.01 * 2**31 for _, sizes in huge)


@pytest.mark.parametrize(("candidate", "outcome"), [("norm_in_fp32", "passed"), ("wraps_at_2_to_the_15", "wrong")])
def test_the_rows_past_an_overflow_are_judged(candidate, outcome):
    prober = Prober("k", "", space_of(NORM, getattr(planted, candidate)))
    for case in plan.huge_cases(prober.space.outline, "bf16", {}, elements=(1 << 15) + 8192):
        results = [result for result in probe_huge(prober, case, True) if result.outcome != "running"]
        assert {result.aspect: result.outcome for result in results} == {"forward": outcome, "backward": outcome}
        for result in results if outcome == "wrong" else ():
            fault = Fault("", "", "wrong", reproducer=reproducer.write(prober, result, "a fault", {}))
            assert (exit_code(fault), exit_code(fault, wraps_at_2_to_the_15="norm")) == (1, 0)


@given(
    st.lists(st.integers(1, 5), max_size=4), st.sampled_from(sorted(layouts.LAYOUTS.keys() - {"expanded", "broadcast"}))
)
def test_a_layout_keeps_the_values_among_nan(shape, layout):
    value = torch.arange(torch.Size(shape).numel()).float().view(shape)
    view = layouts.placed(value, *layouts.placement(layout, shape))
    storage = torch.empty(0).set_(view.untyped_storage())
    assert torch.equal(view, value) and int(storage.isfinite().sum()) == value.numel()


@given(st.integers(2, 6), st.integers(1, 20), st.sampled_from(["segment of one", "empty segment", "full segment"]))
def test_offsets_stay_sorted_from_0_to_their_total(count, total, label):
    drawn = draws.offsets([count], 0, total)
    for offsets in (drawn, PATTERNS[label].function(drawn, *PATTERNS[label].args)):
        assert (len(offsets), offsets[0], offsets[-1]) == (count, 0, total) and (offsets.diff() >= 0).all()


@given(
    st.recursive(
        st.sampled_from(["a", "b", "3"]),
        lambda part: st.builds("({} {} {})".format, part, st.sampled_from("+-*"), part),
    )
)
def test_an_expression_means_what_python_says(expression):
    sizes = {"a": 5, "b": 7}
    assert expressions.evaluate(expression, sizes) == eval(
        compile(ast.parse(expression, mode="eval"), "", "eval"), sizes
    )


@pytest.mark.parametrize("expression", ["a ** 2", "f(a)", "a.b", "1.5", "0", "-a", "a b", ""])
def test_anything_else_is_no_size(expression):
    with pytest.raises(ValueError, match="is not a size"):
        Input([expression])


def test_layouts_are_crossed_with_a_long_sequence_wherever_it_stands():
    shapes = set()

    def watched(x):
        if not x.is_contiguous():
            shapes.add(tuple(x.shape))
        return x * 2

    quick(watched, lambda x: x * 2, inputs={"x": ["batch", "seq", "heads", "head"]}, backward=False)
    assert max(seq for _, seq, _, _ in shapes) > 32


def test_the_cases_that_compile_a_wide_kernel_weigh_most():
    outline = space_of(NORM).outline
    sizes = plan.size_cases(outline, "fp32", "normal")
    assert max(sizes, key=plan.compile_weight).point.sizes["width"] == max(plan.EDGES)
    singles = plan.one_axis_cases(outline, "fp32", Seen(differentiable=("output",)), "normal")
    assert {case.family for case in singles if plan.compile_weight(case)} == {"offset"}
