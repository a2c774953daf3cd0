"""Cases that depart from the plain one in several ways at once. Pure, like the plan of single axes."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...internals.launches import Launch, path_of
from .inputs import Effort
from .outline import Outline
from .point import Case, Change, Point

_MOST_PAIRS = {"quick": 12, "normal": 120, "thorough": 1000}
_MOST_ANCHOR_ELEMENTS = 1 << 18
# Kernels loop over a sequence in blocks, wherever it stands among the dimensions.
_SEQUENCE = re.compile(r"(?i)seq|len|time|tokens|^t$")
# These change what is computed, so each is crossed with everything else.
_SEMANTIC = ("options", "absent", "labels", "masks", "segments", "mode", "one_output")
# In rows shorter than this, sums cancel so fully that scaled values show nothing but the rounding.
_LEAST_ROW, _SCALING = 4, ("shifted", "tiny", "huge")
_ONLY_AT_THE_PLAIN_SIZES = ("given", "nan", "sequence", "autotune")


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
        sequences = [name for name in names[:-1] if _SEQUENCE.search(name)]
        wanted = dict.fromkeys([sequences[-1] if sequences else names[-2], names[-1]], 257)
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
    """Crosses the `sound` cases with each other. `launches` has an entry for each size whose output was right."""
    base = outline.base(dtype)
    sizes = [case.point for case in sound if case.family == "sizes"]
    varied = [case for case in sound if case.point.changes and case.family not in _ONLY_AT_THE_PLAIN_SIZES]
    full, some = _anchors(outline, base, {point: launches[point] for point in sizes if point in launches})
    is_lead = dtype in list(outline.dtypes)[:2]
    if effort == "thorough":
        full, some = [*full, *some], []
    elif effort == "quick" or not is_lead:
        full, some = [], [*full, *some][: 1 if effort == "quick" else None]

    cases = []
    configs = [case for case in sound if case.family == "autotune"]
    for turn, anchor in enumerate([*full, *some]):
        chosen = varied if anchor in full else _one_of_each_family(varied, turn)
        if full and anchor == full[0]:  # each config compiles again there
            chosen = [*chosen, *configs]
        if anchor.dimensions and anchor.dimensions[-1][1] < _LEAST_ROW:
            chosen = [case for case in chosen if case.family not in _SCALING]
        cases += [Case(case.family, anchor.with_changes(*case.point.changes)) for case in chosen]
    odd = [point for point in sizes if any(size in (33, 257, 1025) for size in outline.resized_in(point).values())]
    if effort != "quick":
        cases += [Case("poisoned", point.with_changes(Change("call", "poisoned"))) for point in odd]
    cases += _masked_vocabularies(sound, varied)
    cases += _sequences(outline, base, sizes, varied)
    budget = _MOST_PAIRS[effort] if dtype == outline.base().dtype else _MOST_PAIRS[effort] // 4
    cases += itertools.islice(_pairs(outline, base, sizes, varied), budget)
    return list({case.point: case for case in cases}.values())


def _masked_vocabularies(sound: Sequence[Case], varied: Sequence[Case]) -> list[Case]:
    """A running softmax goes wrong when a whole block is masked, and its blocks may be wider than any other size."""
    widest = [case.point for case in sound if case.family == "vocabulary"]
    widest = sorted(widest, key=lambda point: max(point.sizes.values()))[-1:]
    masked = [case for case in varied if case.family == "masked"]
    return [Case("masked", point.with_changes(*case.point.changes)) for point in widest for case in masked]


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
    for points in itertools.zip_longest(_spread(resized), _spread(crossed), _spread(mixed)):
        yield from (Case("combined", point) for point in points if point)


def _spread(points: list[Point]) -> list[Point]:
    """In an order in which any first part samples the whole."""
    golden = (math.sqrt(5) - 1) / 2
    return [points[index] for index in sorted(range(len(points)), key=lambda index: index * golden % 1)]
