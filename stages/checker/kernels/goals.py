"""A kernel's basic cases: each relation once, a size of several blocks, and whatever the user listed. Pure."""

from collections.abc import Iterable, Sequence

from .outline import Outline
from .point import HUGE_FAMILIES, Case, Change

# Four blocks of the usual 1,024, and a ragged end.
_SEVERAL_BLOCKS = 4099

Goals = dict[Case, list[str]]


def of_first_call(case: Case) -> list[str]:
    return [f"a call in {case.point.dtype}"]


def of_relations(outline: Outline, cases: Sequence[Case]) -> Goals:
    """For cases that depart from the plain one in one way."""
    goals: Goals = {}
    for case in cases:
        options = case.point.of_kind("option")
        listed = [str(change) for change in options if outline.options[change.target].trust == "listed"]
        goals[case] = [case.family, *listed]
    return goals


def of_sizes(outline: Outline, cases: Sequence[Case]) -> Goals:
    """Where a size cannot have several blocks, its largest value stands for them."""
    goals: Goals = {case: ["the plain case"] for case in cases if not outline.resized_in(case.point)}
    for name, size in outline.arguments.sizes.items():
        own = {case: case.point.sizes[name] for case in cases if list(outline.resized_in(case.point)) == [name]}
        large = min(max(own.values(), default=0), _SEVERAL_BLOCKS)
        for case, value in own.items():
            if size.listed:
                goals[case] = [f"{name}={value}"]
            elif value >= large > size.default:
                goals[case] = [f"a large {name}"]
    return goals


def of_unwritten_blocks(outline: Outline, basic_sizes: Iterable[Case]) -> Goals:
    """Without a reference, a block that is never written looks right as long as it holds the same each time."""
    goals: Goals = {}
    for case in basic_sizes if not outline.has_reference else ():
        for name, value in outline.resized_in(case.point).items():
            if value > outline.arguments.sizes[name].default:
                poisoned = Case("poisoned", case.point.with_changes(Change("call", "poisoned")))
                goals[poisoned] = [f"poisoned at {name}={value}"]
    return goals


def of_huge(cases: Sequence[Case]) -> Goals:
    return {case: ["huge inputs"] for case in cases if case.family in HUGE_FAMILIES}


def first_of_each(goals: Goals) -> list[Case]:
    """Enough cases to meet every goal."""
    first: dict[str, Case] = {}
    for case, served in goals.items():
        for goal in served:
            first.setdefault(goal, case)
    return list(dict.fromkeys(first.values()))
