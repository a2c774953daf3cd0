"""Which cases must run for the checks that a user has selected, and in what order Triton compiles least."""

from collections.abc import Iterable

from ..core.cases import Case
from ..core.selection import Selection
from .examiner import check_name
from .execution.variation import variations_of
from .outline import Outline
from .relations import RELATIONS, sizes
from .relations.relation import Planning
from .sources.inputs import Effort

_ASPECTS = ["forward", "backward", *(aspect for relation in RELATIONS for aspect in relation.checks)]
_FAMILIES = [family for relation in RELATIONS for family in relation.families]
# The later cases of these families are planned from what the cases of the others showed.
_GROUNDWORK = {"cold": _FAMILIES, "sizes": _FAMILIES, "options": ["sequence"]}


def is_needed(subject: str, case: Case, selection: Selection) -> bool:
    families = [case.family, "combined", *_GROUNDWORK.get(case.family, ())]
    return any(selection.has(check_name(aspect, subject, each, case.dtype)) for each in families for aspect in _ASPECTS)


def to_compile_ahead(outline: Outline, effort: Effort) -> list[Case]:
    """The later sizes of a kernel are the likeliest to be compile-time constants, so they are varied first."""
    cases = [case for dtype in outline.dtypes for case in sizes.cases(Planning(outline, dtype, effort))[1:]]
    last_name = list(outline.shapes.sizes)[-1:]
    return sorted(cases, key=lambda case: list(outline.resized_in(case)) != last_name)


def compile_weight(case: Case) -> int:
    """Triton compiles again for another size, alignment or option, and as a rule the longer for a wider last size."""
    may_compile = not case.variations or any(variation.may_compile for variation in variations_of(case))
    return case.dimensions[-1][1] if may_compile and case.dimensions else 0


def new_sizes_first(cases: Iterable[Case]) -> list[Case]:
    """One case of each size, and then the rest. In their own order, all workers would wait for one compilation."""
    distinct = list(dict.fromkeys(cases))
    first_at = {case.dimensions: case for case in reversed(distinct)}
    return sorted(distinct, key=lambda case: case is not first_at[case.dimensions])
