"""The cases that depart from the plain one in one way, and the huge ones. Pure, so that two runs name the same."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from ...internals.launches import Launch, path_of
from .evidence import Seen
from .inputs import GRAD_OUTPUT, Effort
from .layouts import LAYOUTS
from .outline import Outline
from .patterns import PATTERNS
from .point import AS_GIVEN, EVERY_INPUT, OTHER_MODE, TUNED, Case, Change, Point

# The smallest, primes, common widths that are no power of two, and both sides of the usual block sizes.
EDGES = (1, 2, 3, 7, 31, 32, 33, 64, 65, 127, 128, 129, 255, 257, 513, 768, 1023, 1024, 1025, 2049, 4096, 4099, 8209)
_QUICK_EDGES = (1, 7, 33, 128, 257, 1025, 4099)
VOCABULARIES = (50_257, 131_072)
#: How many rows stand for those of a huge case.
FEW_ROWS = 18
_BEYOND_INT32 = (1 << 31) + (1 << 16)
_MOST_ELEMENTS = {"quick": 1 << 17, "normal": 1 << 20, "thorough": 1 << 22}
_MOST_VOCABULARY_ELEMENTS = 1 << 23
_MOST_LISTED_COMBINATIONS = 32
_MOST_ROUNDING_UP = 64


def size_choices(outline: Outline, name: str, effort: Effort) -> list[int]:
    size = outline.arguments.sizes[name]
    if size.listed:
        return list(size.listed)
    # With more dimensions, intermediates such as attention's grow faster than any input.
    most = math.inf if len(outline.arguments.sizes) <= 2 else 1025
    edges = _QUICK_EDGES if effort == "quick" else EDGES
    rounded = (math.ceil(max(edge, size.least) / size.step) * size.step for edge in edges if edge <= most)
    return list(dict.fromkeys(rounded))


def valid_near(outline: Outline, point: Point, name: str, value: int) -> Point | None:
    """With this size at the value or, to make derived sizes whole, a little above it."""
    size = outline.arguments.sizes[name]
    values = [value] if size.listed else range(value, value + _MOST_ROUNDING_UP * size.step, size.step)
    points = (point.resized({name: each}) for each in values)
    return next((each for each in points if outline.arguments.are_valid(each.sizes)), None)


def all_near(outline: Outline, base: Point, wanted: Mapping[str, int]) -> Point:
    for name, value in wanted.items():
        base = valid_near(outline, base, name, value) or base
    return base


def size_cases(outline: Outline, dtype: str, effort: Effort) -> list[Case]:
    base, arguments = outline.base(dtype), outline.arguments
    choices = {name: size_choices(outline, name, effort) for name in arguments.sizes}
    points = [valid_near(outline, base, name, value) for name in choices for value in choices[name]]
    # Several sizes at once: the smallest, and two that need more than one block each way.
    for wanted in (1, 33, 257):
        nearest = {name: min(values, key=lambda value: abs(value - wanted)) for name, values in choices.items()}
        points.append(all_near(outline, base, nearest))
    listed = {name: size.listed for name, size in arguments.sizes.items() if size.listed}
    combinations = itertools.islice(itertools.product(*listed.values()), _MOST_LISTED_COMBINATIONS)
    points += [base.resized(dict(zip(listed, values, strict=True))) for values in combinations]

    def is_affordable(point: Point) -> bool:
        resized = outline.resized_in(point)
        was_asked_for = len(resized) == 1 and resized.keys() <= listed.keys()
        limit = max(_MOST_ELEMENTS[effort], 4 * arguments.elements(base.sizes))
        return was_asked_for or arguments.elements(point.sizes) <= limit

    valid = [point for point in dict.fromkeys(points) if point and point != base and arguments.are_valid(point.sizes)]
    ordered = sorted(filter(is_affordable, valid), key=lambda point: arguments.elements(point.sizes))
    return [Case("sizes", point) for point in (base, *ordered)]


def cases_to_compile_ahead(outline: Outline, effort: Effort) -> list[Case]:
    """The later sizes of a kernel are the likeliest to be compile-time constants, so they are varied first."""
    cases = [case for dtype in outline.dtypes for case in size_cases(outline, dtype, effort)[1:]]
    last_name = list(outline.arguments.sizes)[-1:]
    return sorted(cases, key=lambda case: list(outline.resized_in(case.point)) != last_name)


def compile_weight(case: Case) -> int:
    """Triton compiles again for another size, alignment or option, and as a rule the longer for a wider last size."""
    may_compile = case.family in ("sizes", "vocabulary", "offset", "options", "absent")
    return case.point.dimensions[-1][1] if may_compile and case.point.dimensions else 0


def new_sizes_first(cases: Sequence[Case]) -> list[Case]:
    """One case of each size, and then the rest. In their own order, all workers would wait for one compilation."""
    first_at: dict[tuple[tuple[str, int], ...], Case] = {}
    for case in cases:
        first_at.setdefault(case.point.dimensions, case)
    return sorted(cases, key=lambda case: case is not first_at[case.point.dimensions])


def vocabulary_cases(outline: Outline, dtype: str, effort: Effort) -> Iterator[Case]:
    sizes = outline.arguments.sizes
    names = [name for name, size in sizes.items() if size.is_bound or re.search("vocab|class", name)]
    if not names and len(sizes) <= 2:
        names = list(sizes)[-1:]
    is_first_dtype = dtype == outline.base().dtype
    widths = VOCABULARIES if is_first_dtype or effort == "thorough" else VOCABULARIES[-1:]
    for name in names if effort != "quick" else ():
        if sizes[name].listed:
            continue
        others = [other for other, size in sizes.items() if other != name and not size.listed and size.step == 1]
        reduced = {other: min(sizes[other].default, 3 if other == others[0] else 16) for other in others}
        reduced = {other: max(value, sizes[other].least) for other, value in reduced.items()}
        for width in widths:
            rounded = math.ceil(width / sizes[name].step) * sizes[name].step
            point = valid_near(outline, all_near(outline, outline.base(dtype), reduced), name, rounded)
            if point and outline.arguments.elements(point.sizes) <= _MOST_VOCABULARY_ELEMENTS:
                yield Case("vocabulary", point)


def _value_changes(outline: Outline) -> Iterator[tuple[str, Change]]:
    """Without a reference, nothing says what unusual values should give. Ignored labels are not unusual."""
    for label, pattern in PATTERNS.items():
        suited = [name for name, leaf in outline.arguments.leaves.items() if pattern.suits(leaf)]
        if not outline.has_reference and label != "some ignored":
            continue
        for target in [EVERY_INPUT] if pattern.shared and suited else suited:
            yield pattern.family, Change("values", label, target)


def _layout_changes(outline: Outline, cold: Seen) -> Iterator[tuple[str, Change]]:
    for label, layout in LAYOUTS.items():
        leaves = [leaf for leaf in outline.arguments.leaves.values() if leaf.rank >= layout.least_rank]
        targets = [leaf.name for leaf in leaves]
        if label == "offset":
            targets = [EVERY_INPUT]
        elif label == "expanded":
            targets = []
        elif label == "broadcast":  # rows that share memory cannot be overwritten one by one
            overwritten = (*outline.in_place, *cold.changed_inputs)
            targets = [leaf.name for leaf in leaves if leaf.role in ("data", "mask") and leaf.name not in overwritten]
        if label != "broadcast" and cold.differentiable and cold.output_rank >= layout.least_rank:
            targets.append(GRAD_OUTPUT)
        yield from ((layout.family, Change("layout", label, target)) for target in targets)


def _call_changes(outline: Outline, cold: Seen) -> Iterator[tuple[str, Change]]:
    if cold.differentiable:
        yield "twice", Change("call", "twice")
        differentiated = [name for name, leaf in outline.arguments.leaves.items() if leaf.grad]
        if len(differentiated) + outline.is_module > 1:
            yield from (("one_grad", Change("only_grad", name)) for name in differentiated)
        if len(cold.differentiable) > 1:
            yield from (("one_output", Change("only_output", path)) for path in cold.differentiable)
    for value in ("no_grad", "repeat", "poisoned"):
        yield value, Change("call", value)
    if outline.is_module:
        yield "mode", Change("call", OTHER_MODE)
    if outline.is_inferred and outline.can_afford_given:
        yield "given", Change("call", AS_GIVEN)


def one_axis_cases(outline: Outline, dtype: str, cold: Seen, effort: Effort) -> list[Case]:
    """Each departs from the plain case in one way. The first call tells which apply."""
    changes = [*_call_changes(outline, cold), *(_layout_changes(outline, cold) if outline.layouts else ())]
    for name, option in outline.options.items():
        changes += [("options", Change("option", value, name)) for value in option.others]
    changes += [("absent", Change("absent", name)) for name, leaf in outline.arguments.leaves.items() if leaf.optional]
    changes += _value_changes(outline)
    if cold.configs > 1 and effort != "quick":
        changes += [("autotune", Change("config", position)) for position in range(cold.configs)]
        changes.append(("cold", Change("config", TUNED)))
    return [Case(family, outline.base(dtype).with_changes(change)) for family, change in changes]


def huge_cases(
    outline: Outline, dtype: str, launches: Mapping[Point, frozenset[Launch]], elements: int = _BEYOND_INT32
) -> Iterator[Case]:
    """Many rows of a usual width and of each other path's, then fewer rows as wide as a vocabulary."""
    base = outline.base(dtype)
    names = list(base.sizes)
    if not names:
        return
    shapes = [("tall", base)]
    if len(names) > 1:
        widths = outline.arguments.sizes[names[-1]].listed or [4096, VOCABULARIES[-1]]
        usual = base.resized({names[-1]: min(widths[0], elements // 64)})
        shapes = [("tall", usual)]
        taken = {path_of(launches.get(usual, frozenset()))}
        for point in sorted(launches, key=lambda each: -each.sizes[names[-1]]):
            if list(outline.resized_in(point)) == names[-1:] and path_of(launches[point]) not in taken:
                taken.add(path_of(launches[point]))
                shapes += [("tall", point)] if point.sizes[names[-1]] >= FEW_ROWS else []
        if len(widths) > 1:
            shapes.append(("wide", base.resized({names[-1]: min(max(widths), elements // 64)})))
    for family, point in shapes:
        in_few = outline.arguments.elements(point.resized({names[0]: FEW_ROWS}).sizes)
        in_row = outline.arguments.elements(point.resized({names[0]: 1 << 30}).sizes) >> 30 or in_few
        yield Case(family, point.resized({names[0]: math.ceil(elements / in_row / FEW_ROWS) * FEW_ROWS}))
