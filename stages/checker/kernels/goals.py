"""A kernel's basic cases: each relation once, a size of several blocks, and whatever the user listed."""

from collections.abc import Sequence

from ..core.cases import Case
from ..core.families import meaning
from .outline import Outline
from .relations.fresh_memory import Poisoned
from .relations.options import Option

# Four blocks of the usual 1,024, and a ragged end.
_SEVERAL_BLOCKS = 4099

Goals = dict[Case, list[str]]


def of(outline: Outline, cases: Sequence[Case]) -> Goals:
    """For the cases that depart from the plain one in one way, and for any more that are needed."""
    goals = _of_sizes(outline, [case for case in cases if not case.variations])
    # Without a reference, a block that is never written looks right as long as it holds the same each time.
    for case in first_of_each(goals) if not outline.has_reference else ():
        for name, value in outline.resized_in(case).items():
            if value > outline.shapes.sizes[name].default:
                goals[case.varied(Poisoned(), family="poisoned")] = [f"{meaning('poisoned')} at {name}={value}"]
    for case in cases:
        if case.variations:
            goals[case] = [case.family, *(str(option) for option in case.each(Option) if option.is_owed(outline))]
    return goals


def _of_sizes(outline: Outline, cases: Sequence[Case]) -> Goals:
    """Where a size cannot have several blocks, its largest value stands for them."""
    goals: Goals = {case: ["the plain case"] for case in cases if not outline.resized_in(case)}
    for name, size in outline.shapes.sizes.items():
        own = {case: case.sizes[name] for case in cases if list(outline.resized_in(case)) == [name]}
        large = min(max(own.values(), default=0), _SEVERAL_BLOCKS)
        for case, value in own.items():
            if size.listed:
                goals[case] = [f"{name}={value}"]
            elif value >= large > size.default:
                goals[case] = [f"a large {name}"]
    return goals


def first_of_each(goals: Goals) -> list[Case]:
    """Enough cases to meet every goal."""
    first: dict[str, Case] = {}
    for case, served in goals.items():
        for goal in served:
            first.setdefault(goal, case)
    return list(dict.fromkeys(first.values()))
