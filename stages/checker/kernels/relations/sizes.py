"""It is right at any size: 1, primes, both sides of block sizes, and the widths of vocabularies."""

import itertools
import math
from collections.abc import Iterator, Mapping

from ...core.cases import Case
from ..outline import Outline, Size, Trust
from ..sources.inputs import Effort
from .relation import Planning, Relation

# The smallest, primes, common widths that are no power of two, and both sides of the usual block sizes.
EDGES = (1, 2, 3, 7, 32, 33, 64, 65, 127, 128, 129, 257, 513, 768, 1024, 1025, 2049, 4096, 4099, 8209)
_FEW_EDGES = (1, 7, 33, 128, 257, 1025, 4099)
VOCABULARIES = (50_257, 131_072)
_MOST_ELEMENTS = {"quick": 1 << 17, "normal": 1 << 20, "thorough": 1 << 22}
_MOST_VOCABULARY_ELEMENTS = 1 << 23
_MOST_LISTED_COMBINATIONS = 32
_MOST_ROUNDING_UP = 64


def choices(outline: Outline, name: str, edges: tuple[int, ...] = ()) -> list[int]:
    size = outline.shapes.sizes[name]
    # With more dimensions, intermediates such as attention's grow faster than any input.
    most = math.inf if len(outline.shapes.sizes) <= 2 else 1025
    return list(size.listed or dict.fromkeys(_rounded_up(edge, size) for edge in edges or EDGES if edge <= most))


def _rounded_up(edge: int, size: Size) -> int:
    """An edge that leaves a block partly empty still does: 3 becomes 6 and not 4. Padding weighs most in so few."""
    multiples = itertools.count(math.ceil(max(edge, size.least) / size.step) * size.step, size.step)
    return next(value for value in multiples if value.bit_count() > 1 or edge.bit_count() == 1 or edge <= size.least)


def valid_near(outline: Outline, case: Case, name: str, value: int) -> Case | None:
    """With this size at the value or, to make it a multiple of its step and derived sizes whole, a little above it."""
    size = outline.shapes.sizes[name]
    first = math.ceil(value / size.step) * size.step
    values = [value] if size.listed else range(first, first + _MOST_ROUNDING_UP * size.step, size.step)
    cases = (case.resized({name: each}) for each in values)
    return next((each for each in cases if outline.shapes.are_valid(each.sizes)), None)


def all_near(outline: Outline, case: Case, wanted: Mapping[str, int]) -> Case:
    for name, value in wanted.items():
        case = valid_near(outline, case, name, value) or case
    return case


def is_vocabulary(outline: Outline, case: Case) -> bool:
    resized = outline.resized_in(case).items()
    return any(size >= VOCABULARIES[0] and not outline.shapes.sizes[name].listed for name, size in resized)


def trust_in(outline: Outline, name: str, value: int) -> Trust:
    size = outline.shapes.sizes[name]
    if size.listed:
        return "listed"
    is_guess = outline.is_unvetted or value == 0 or (value >= VOCABULARIES[0] and not size.is_bound)
    return "guessed" if is_guess else "likely"


def _edges(effort: Effort, *, is_first_dtype: bool) -> tuple[int, ...]:
    """A kernel's offsets and masks are the same in every dtype, and each further size may compile it again."""
    if effort == "quick":
        return _FEW_EDGES
    return EDGES if is_first_dtype or effort == "thorough" else tuple(sorted({*_FEW_EDGES, 1024, EDGES[-1]}))


def cases(planning: Planning) -> list[Case]:
    """The plain case first, and then by their cost."""
    outline, plain, shapes = planning.outline, planning.plain, planning.outline.shapes
    edges = _edges(planning.effort, is_first_dtype=planning.is_first_dtype)
    values = {name: choices(outline, name, edges) for name in shapes.sizes}
    found = [valid_near(outline, plain, name, value) for name in values for value in values[name]]
    # Several sizes at once: the smallest, and two that need more than one block each way.
    for wanted in (1, 33, 257):
        nearest = {name: min(each, key=lambda value: abs(value - wanted)) for name, each in values.items()}
        found.append(all_near(outline, plain, nearest))
    listed = {name: size.listed for name, size in shapes.sizes.items() if size.listed}
    combinations = itertools.islice(itertools.product(*listed.values()), _MOST_LISTED_COMBINATIONS)
    found += [plain.resized(dict(zip(listed, each, strict=True))) for each in combinations]

    def is_affordable(case: Case) -> bool:
        resized = outline.resized_in(case)
        was_asked_for = len(resized) == 1 and resized.keys() <= listed.keys()
        limit = max(_MOST_ELEMENTS[planning.effort], 4 * shapes.elements(plain.sizes))
        return was_asked_for or shapes.elements(case.sizes) <= limit

    valid = [case for case in dict.fromkeys(found) if case and case != plain and shapes.are_valid(case.sizes)]
    return [plain, *sorted(filter(is_affordable, valid), key=lambda case: shapes.elements(case.sizes))]


def vocabularies(planning: Planning) -> Iterator[Case]:
    """For the last size, and those that bound an index, if the widest ordinary value was right."""
    outline, sizes = planning.outline, planning.outline.shapes.sizes
    widths = VOCABULARIES if planning.is_first_dtype or planning.effort == "thorough" else VOCABULARIES[-1:]
    for name, size in sizes.items() if planning.effort != "quick" else ():
        alone = [case for case in cases(planning) if outline.resized_in(case).keys() <= {name}]
        was_right = max(alone, key=lambda case: case.sizes[name]) in planning.launches
        if size.listed or not was_right or not (size.is_bound or name == list(sizes)[-1]):
            continue
        others = [other for other, each in sizes.items() if other != name and not each.listed and each.step == 1]
        reduced = {other: min(sizes[other].default, 3 if other == others[0] else 16) for other in others}
        narrow = all_near(
            outline, planning.plain, {other: max(at, sizes[other].least) for other, at in reduced.items()}
        )
        for width in widths:
            case = valid_near(outline, narrow, name, width)
            if case and outline.shapes.elements(case.sizes) <= _MOST_VOCABULARY_ELEMENTS:
                yield case.varied(family="vocabulary")


RELATION = Relation(("sizes", "vocabulary"), cases, vocabularies)
