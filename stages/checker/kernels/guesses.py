"""Telling a fault at some size from a wrong guess about which sizes are free.

Without a reference, nothing rejects arguments whose shapes no longer fit each other, and few kernels check. A weight of
[2 * hidden, width] looks square when `hidden` happens to be half of `width`.
"""

from collections.abc import Generator

from ..investigation import Reply, Task
from .causes import Cause, Runner, is_same
from .outline import Outline
from .point import Case, Point


def are_unvetted(outline: Outline) -> bool:
    return outline.is_inferred and not outline.has_reference


def size_tied_to_another(cause: Cause, outline: Outline, run: Runner) -> Generator[list[Task], list[Reply], str | None]:
    """A size that the fault needs, if doubling it alone shows the fault and doubling every size does not.

    Doubling them all keeps each ratio between them, so it is valid even where the guess was not.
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

    for name in cause.sizes:
        if not sizes[name].listed and (yield from shows_it(plain.resized({name: 2 * sizes[name].default}))):
            all_doubled = plain.resized({each: 2 * size.default for each, size in sizes.items()})
            if (yield from shows_it(all_doubled)) is False:
                return name
    return None
