"""The planned cases, and the tensors that they are given."""

import ast
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.checker.kernels import schedule
from jobrunner.stages.checker.kernels.arguments import draws
from jobrunner.stages.checker.kernels.arguments.space import Space
from jobrunner.stages.checker.kernels.execution.memory import placed
from jobrunner.stages.checker.kernels.facts import CaseFacts
from jobrunner.stages.checker.kernels.relations import RELATIONS, huge, layouts, sizes
from jobrunner.stages.checker.kernels.relations.relation import Planning
from jobrunner.stages.checker.kernels.relations.values import PATTERNS
from jobrunner.stages.checker.kernels.sources import expressions
from jobrunner.stages.checker.kernels.sources.inputs import Input
from jobrunner.stages.checker.kernels.subject import Subject
from jobrunner.stages.internals.launches import Launch
from support import planted_kernels as planted
from support.kernel_audits import exit_code, quick

NORM = {"x": Input(["rows", "width"]), "w": Input(["width"])}
SIZE = st.sampled_from(["a", "b", "c", "4", "a * b", "c / 2", "a + 1"])


def planned(inputs, effort, launches_at=lambda case: frozenset(), **keys):
    """The single cases, and the later ones if all of those are sound."""
    outline = Space(Subject(planted.norm, planted.norm, inputs=inputs, **keys), "cpu", 0).outline
    planning = Planning(outline, "fp32", effort, CaseFacts(differentiable=("output",), output_rank=2), ["fp32"])
    single = [case for relation in RELATIONS for case in relation.cases(planning)]
    launches = {case: launches_at(case) for case in single if not case.variations}
    planning = replace(planning, sound=[case for case in single if case.family != "empty"], launches=launches)
    later = schedule.new_sizes_first(case for relation in RELATIONS for case in relation.later_cases(planning))
    return single, [case for case in later if case not in single]


@given(st.lists(st.lists(SIZE, max_size=4), min_size=1, max_size=2))
def test_cases_are_distinct_and_their_sizes_whole(shapes):
    single, later = planned({f"x{index}": Input(shape) for index, shape in enumerate(shapes)}, "quick")
    cases = [case for case in (*single, *later) if case.family != "empty"]
    assert len({case.name for case in cases}) == len(cases)
    assert {case.family for case in cases} <= {family for relation in RELATIONS for family in relation.families}
    for case in cases:
        assert all(expressions.is_whole(size, case.sizes) for shape in shapes for size in shape)


NAMES = st.sampled_from(["batch", "seq", "vocab", "classes", "tokens", "length", "head", "t", "B", "T", "V", "n"])


@given(st.lists(NAMES, min_size=1, max_size=4, unique=True))
def test_the_cases_do_not_depend_on_what_the_sizes_are_called(names):
    def cases(names):
        single, later = planned({"x": Input(names)}, "normal")
        return [
            (case.family, [*case.sizes.values()], [each.value for each in case.variations]) for case in single + later
        ]

    assert cases(names) == cases([f"size{position}" for position in range(len(names))])


def test_every_triton_path_gets_every_case_and_a_huge_one():
    narrow, wide = (frozenset([Launch(name, (("BLOCK", 64),))]) for name in ("by_rows", "by_blocks"))
    single, later = planned(NORM, "normal", lambda case: narrow if case.sizes["width"] == 768 else wide, huge=True)
    crossed = {case.variations for case in single if case.variations and case.variations[0].is_crossed}
    assert {case.variations for case in later if case.sizes["width"] == 768} >= crossed
    tall = [(case.family, case.sizes["width"], each.value) for case in later for each in case.each(huge.Tall)]
    assert [each[:2] for each in tall] == [("tall", 4096), ("tall", 128), ("tall", 768), ("wide", 131072)]
    assert all(2**31 < width * rows < 1.01 * 2**31 for _, width, rows in tall)


def wraps_when_narrow_and_tall(x, w):
    return planted.wraps_at_2_to_the_15(x, w) if x.shape[1] <= 128 and len(x) > 200 else planted.norm(x, w)


@pytest.mark.parametrize("candidate", [planted.norm_in_fp32, planted.wraps_at_2_to_the_15, wraps_when_narrow_and_tall])
def test_the_rows_past_an_overflow_are_judged(candidate, monkeypatch):
    monkeypatch.setattr(huge, "BEYOND_INT32", (1 << 15) + 8192)
    monkeypatch.setattr(sizes, "_FEW_EDGES", (7,))
    inputs = {"x": ["rows", "width"], "w": ["width"]}
    report = quick(candidate, planted.norm, inputs=inputs, dtypes="bf16", huge=True, select="*/tall/*")
    assert len(report.checks) == 2 and report.ok == (candidate is planted.norm_in_fp32)
    if candidate is planted.wraps_at_2_to_the_15:
        assert (exit_code(report.faults[0]), exit_code(report.faults[0], wraps_at_2_to_the_15="norm")) == (1, 0)


def test_an_overflow_at_one_width_is_not_taken_for_that_at_another(monkeypatch):
    monkeypatch.setattr(huge, "BEYOND_INT32", (1 << 15) + 8192)
    monkeypatch.setattr(sizes, "_FEW_EDGES", (7,))
    keys = {"inputs": {"x": ["rows", "width"], "w": ["width"]}, "dtypes": "bf16", "select": "forward/*/tall/*"}
    everywhere, narrow = (
        quick(candidate, planted.norm, huge=True, name="norm", **keys).faults
        for candidate in (planted.wraps_at_2_to_the_15, wraps_when_narrow_and_tall)
    )
    assert len(narrow) == 1 and narrow[0].title.endswith(" off when rows is 342 and width is 128")
    assert {fault.key for fault in narrow} < {fault.key for fault in everywhere}


def test_a_huge_case_of_a_reduction_is_owed_and_not_run():
    report = quick(planted.total, planted.total, inputs={"x": ["rows", "width"]}, huge=True, select="*/tall/*")
    assert report.status == "incomplete" and "row by row" in report.unjudged[0]


@given(
    st.lists(st.integers(1, 5), max_size=4),
    st.sampled_from(sorted(layouts.PLACEMENTS.keys() - {"expanded", "broadcast"})),
)
def test_a_layout_keeps_the_values_among_nan(shape, layout):
    value = torch.arange(torch.Size(shape).numel()).float().view(shape)
    view = placed(value, layouts.PLACEMENTS[layout].strides(shape), layouts.PLACEMENTS[layout].offset)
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
    single, _ = planned(NORM, "normal")
    assert max(single, key=schedule.compile_weight).sizes["width"] == max(sizes.EDGES)
    assert {case.family for case in single if schedule.compile_weight(case)} == {"sizes", "offset"}
