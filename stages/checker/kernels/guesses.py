"""Telling a fault at some size from a wrong guess about which sizes are free.

Without a reference, nothing rejects arguments whose shapes no longer fit each other, and few kernels check. A weight of
[2 * hidden, width] looks square when `hidden` happens to be half of `width`.
"""

from collections.abc import Callable, Sequence

from ..core.cases import Case
from ..faults.causes import Cause, Search
from ..faults.failures import CaseResult
from .outline import Outline
from .sources.inference import MOST_RATIO


def size_tied_to_another(
    cause: Cause, outline: Outline, run: Callable[[Case], Search[Sequence[CaseResult] | None]]
) -> Search[str | None]:
    """A size that the fault needs, if the fault follows its ratio to the others and not its own value.

    Doubling every size keeps each ratio, so that case is valid even where the guess was not.
    """
    sizes = outline.shapes.sizes
    if not outline.is_unvetted or len(sizes) < 2 or cause.example.origin.runs_once:
        return None
    plain = outline.plain(cause.example.origin.dtype).varied(*cause.variations)

    def shows_it(case: Case) -> Search[bool | None]:
        """None if the case says nothing."""
        results = (yield from run(case)) or ()
        if any(result.failed and result.is_like(cause.example) for result in results):
            return True
        return False if results and results[0].outcome == "passed" else None

    doubled = {name: 2 * size.default for name, size in sizes.items()}
    for name, failing_size in cause.sizes.items():
        default = sizes[name].default
        skewed = {name: 2 * default} if failing_size > default else doubled | {name: default}
        if sizes[name].listed or not (yield from shows_it(plain.resized(skewed))):
            continue
        if (yield from shows_it(plain.resized(doubled))) is False:
            return name
    return None


def may_be_a_misfit(cause: Cause, outline: Outline, has_script_passed: bool) -> bool:
    """Whether a size that we made larger may only have led it past the end of a tensor, where no trial can tell.

    It then finds other memory in a script. Or it finds our NaN, and the size was a multiple of one that cannot change.
    """
    sizes = outline.shapes.sizes
    grown = [
        sizes[name].default
        for name, size in cause.sizes.items()
        if size > sizes[name].default and not sizes[name].listed
    ]
    if not (outline.is_unvetted and grown) or cause.variations:
        return False
    fixed = [int(each) for each in outline.shapes.dimensions if each.isdigit()]
    is_a_multiple = any(size == ratio * each for size in grown for each in fixed for ratio in range(2, MOST_RATIO + 1))
    return has_script_passed or (is_a_multiple and not cause.example.defects[0].is_finite)
