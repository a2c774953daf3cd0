"""Which cases to run. Pure, so that two runs plan and name the same ones."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .evidence import Launch, Seen, path_of
from .inputs import GRAD_OUTPUT, Effort
from .layouts import LAYOUTS
from .outline import Outline
from .patterns import PATTERNS
from .point import AS_GIVEN, EVERY_INPUT, OTHER_MODE, Case, Change, Point

# The smallest, primes, common widths that are no power of two, and both sides of the usual block sizes.
EDGES = (1, 2, 3, 7, 31, 32, 33, 64, 65, 127, 128, 129, 255, 257, 513, 768, 1023, 1024, 1025, 2049, 4096, 4099, 8209)
_QUICK_EDGES = (1, 7, 33, 128, 257, 1025, 4099)
VOCABULARIES = (50_257, 131_072)
#: How many rows stand for those of a huge case.
FEW_ROWS = 18
_BEYOND_INT32 = (1 << 31) + (1 << 16)
_MOST_ELEMENTS = {"quick": 1 << 17, "normal": 1 << 20, "thorough": 1 << 22}
_MOST_VOCABULARY_ELEMENTS = 1 << 23
_MOST_ANCHOR_ELEMENTS = 1 << 18
_MOST_PAIRS = {"quick": 12, "normal": 120, "thorough": 1000}
_MOST_LISTED_COMBINATIONS = 32
_MOST_ROUNDING_UP = 64
# These change what is computed, so each is crossed with everything else.
_SEMANTIC = ("options", "absent", "labels", "masks", "segments", "mode", "one_output")
_ONLY_AT_THE_PLAIN_SIZES = ("given", "nan", "sequence", "autotune")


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


def _all_near(outline: Outline, base: Point, wanted: Mapping[str, int]) -> Point:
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
        points.append(_all_near(outline, base, nearest))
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
            point = valid_near(outline, _all_near(outline, outline.base(dtype), reduced), name, rounded)
            if point and outline.arguments.elements(point.sizes) <= _MOST_VOCABULARY_ELEMENTS:
                yield Case("vocabulary", point)


def _value_changes(outline: Outline) -> Iterator[tuple[str, Change]]:
    """Without a reference, nothing says what unusual values should give. Ignored labels are not unusual."""
    for label, pattern in PATTERNS.items():
        suited = [name for name, leaf in outline.arguments.leaves.items() if pattern.suits(leaf)]
        if not outline.has_reference and label != "some ignored":
            continue
        for target in [EVERY_INPUT] * bool(suited) if pattern.shared else suited:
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
    if outline.is_inferred:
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
    return [Case(family, outline.base(dtype).with_changes(change)) for family, change in changes]


def _nearest(outline: Outline, sound: Iterable[Point], name: str, wanted: int) -> list[Point]:
    """The point in which this size alone has changed, to about the wanted value."""
    alone = [point for point in sound if list(outline.resized_in(point)) == [name]]
    return sorted(alone, key=lambda point: abs(math.log(point.sizes[name] / wanted)))[:1]


def _anchors(
    outline: Outline, base: Point, sound: Mapping[Point, frozenset[Launch]]
) -> tuple[list[Point], list[Point]]:
    """The sizes that get every case, and those that get one case of each family."""
    names = list(outline.arguments.sizes)
    small = [point for point in sound if outline.arguments.elements(point.sizes) <= _MOST_ANCHOR_ELEMENTS]
    if len(names) <= 2:
        wanted = dict(zip(reversed(names), (4099, 257), strict=False))
    else:
        wanted = dict.fromkeys(names[-2:], 257)
    multi_block = [point for name, size in wanted.items() for point in _nearest(outline, small, name, size)]
    full, some = multi_block[:1], multi_block[1:]

    def oddness(point: Point) -> tuple[bool, bool, int]:
        sizes = outline.resized_in(point).values()
        return min(sizes, default=9) < 4, any(size.bit_count() == 1 for size in sizes), math.prod(sizes)

    for point in sorted(sound, key=oddness):
        covered = [sound.get(each, frozenset()) for each in (base, *full, *some)]
        resized = outline.resized_in(point)
        if path_of(sound[point]) not in map(path_of, covered):
            full.append(point)
        elif sound[point] not in covered or (len(resized) == 1 and outline.arguments.sizes[min(resized)].listed):
            some.append(point)
    return full, [point for point in dict.fromkeys(some) if point not in full]


def _one_of_each_family(cases: Sequence[Case], turn: int) -> list[Case]:
    families = defaultdict(list)
    for case in cases:
        families[case.family].append(case)
    return [members[turn % len(members)] for members in families.values()]


def _are_compatible(one: Change, other: Change) -> bool:
    if one.kind == other.kind:
        return one.kind == "absent" or (one.kind == "option" and one.target != other.target)
    for first, second in ((one, other), (other, one)):
        if first.kind == "absent" and first.value in (second.target, second.value):
            return False
        if first.kind == "only_output" and second == Change("call", "no_grad"):
            return False
    return True


def combined_cases(
    outline: Outline, dtype: str, sound: Sequence[Case], launches: Mapping[Point, frozenset[Launch]], effort: Effort
) -> list[Case]:
    """Crosses the `sound` cases: those that showed no fault of their own, which would only show again."""
    base = outline.base(dtype)
    sizes = {case.point: launches.get(case.point, frozenset()) for case in sound if case.family == "sizes"}
    varied = [case for case in sound if case.point.changes and case.family not in _ONLY_AT_THE_PLAIN_SIZES]
    full, some = _anchors(outline, base, sizes)
    is_lead = dtype in list(outline.dtypes)[:2]
    if effort == "thorough":
        full, some = [*full, *some], []
    elif effort == "quick" or not is_lead:
        full, some = [], [*full, *some][: 1 if effort == "quick" else None]

    cases = []
    configs = [case for case in sound if case.family == "autotune"]
    for turn, anchor in enumerate([*full, *some]):
        chosen = [*varied, *configs] if anchor in full else _one_of_each_family(varied, turn)
        cases += [Case(case.family, anchor.with_changes(*case.point.changes)) for case in chosen]
    odd = [point for point in sizes if any(size in (33, 257, 1025) for size in outline.resized_in(point).values())]
    if effort != "quick":
        cases += [Case("poisoned", point.with_changes(Change("call", "poisoned"))) for point in odd]
    cases += _sequences(outline, base, sizes, varied)
    budget = _MOST_PAIRS[effort] if dtype == outline.base().dtype else _MOST_PAIRS[effort] // 4
    cases += itertools.islice(_pairs(outline, base, sizes, varied), budget)
    return list({case.point: case for case in cases}.values())


def _sequences(outline: Outline, base: Point, sizes: Iterable[Point], varied: Sequence[Case]) -> Iterator[Case]:
    """The plain case, after another call on the same object."""
    earlier = [Change("after", "like")]
    for name, size in outline.arguments.sizes.items():
        for wanted in (max(1, size.default // 2), 2 * size.default):
            earlier += [Change("after", point.sizes[name], name) for point in _nearest(outline, sizes, name, wanted)]
    options = {change.target: change for case in varied for change in case.point.of_kind("option")}
    earlier += [Change("after", change.value, name) for name, change in options.items()]
    return (Case("sequence", base.with_changes(change)) for change in dict.fromkeys(earlier))


def _pairs(outline: Outline, base: Point, sizes: Iterable[Point], varied: Sequence[Case]) -> Iterator[Case]:
    """Most telling first, as a budget may cut them short."""
    semantic = [case.point.changes[0] for case in varied if case.family in _SEMANTIC]
    others = [case for case in varied if case.family not in _SEMANTIC]
    every_option = {change.target: change for change in reversed(semantic) if change.kind == "option"}
    if len(every_option) > 2:
        yield Case("combined", base.with_changes(*every_option.values()))
    crossed = [base.with_changes(*pair) for pair in itertools.combinations(semantic, 2) if _are_compatible(*pair)]
    smallest = [point for wanted in (1, 2) for name in base.sizes for point in _nearest(outline, sizes, name, wanted)]
    resized = [point.with_changes(change) for point in dict.fromkeys(smallest) for change in semantic]
    mixed = [
        base.with_changes(change, other.point.changes[0])
        for turn, change in enumerate(semantic)
        for other in _one_of_each_family(others, turn)
        if _are_compatible(change, other.point.changes[0])
    ]
    for points in itertools.zip_longest(_spread(crossed), _spread(resized), _spread(mixed)):
        yield from (Case("combined", point) for point in points if point)


def _spread(points: list[Point]) -> list[Point]:
    """In an order in which any first part samples the whole."""
    golden = (math.sqrt(5) - 1) / 2
    return [points[index] for index in sorted(range(len(points)), key=lambda index: index * golden % 1)]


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
