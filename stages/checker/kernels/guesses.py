"""Telling a fault at some size from a wrong guess about which sizes are free.

Without a reference, nothing rejects arguments whose shapes no longer fit each other, and few kernels check. A weight of
[2 * hidden, width] looks square when `hidden` happens to be half of `width`.
"""

from collections.abc import Generator

from ..core.investigation import Reply, Task
from .causes import Cause, Runner, is_same
from .outline import Outline
from .point import Case, Point


def are_unvetted(outline: Outline) -> bool:
    return outline.is_inferred and not outline.has_reference


def size_tied_to_another(cause: Cause, outline: Outline, run: Runner) -> Generator[list[Task], list[Reply], str | None]:
    """A size that the fault needs, if the fault follows its ratio to the others and not its own value.

    Doubling every size keeps each ratio, so that case is valid even where the guess was not.
    """
    sizes = outline.arguments.sizes
    if not are_unvetted(outline) or len(sizes) < 2:
        return None
    plain = outline.base(cause.example.point.dtype).with_changes(*cause.changes)

    def shows_it(point: Point) -> Generator[list[Task], list[Reply], bool | None]:
        """None if the case says nothing."""
        entry = yield from run(Case("sizes", point))
        if entry and any(is_same(failure, cause.example) for failure in entry.failures):
            return True
        return False if entry and entry.outcome("forward") == "passed" else None

    doubled = {name: 2 * size.default for name, size in sizes.items()}
    for name, failing_size in cause.sizes.items():
        default = sizes[name].default
        skewed = {name: 2 * default} if failing_size > default else doubled | {name: default}
        if sizes[name].listed or not (yield from shows_it(plain.resized(skewed))):
            continue
        if (yield from shows_it(plain.resized(doubled))) is False:
            return name
    return None
