"""The other families hold in pairs, and at other sizes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ....internals.launches import path_of
from ...core.cases import Case, Variation
from ..execution.variation import CallVariation, variations_of
from ..outline import Outline
from .options import Option
from .relation import Planning, Relation

_MOST_PAIRS = {"quick": 12, "normal": 120, "thorough": 1000}
_MOST_ANCHOR_ELEMENTS = 1 << 18
# In rows shorter than this, sums cancel so fully that scaled values show nothing but the rounding.
_LEAST_ROW, _SCALING = 4, ("shifted", "tiny", "huge")


def nearest(outline: Outline, cases: Iterable[Case], name: str, wanted: int) -> list[Case]:
    """The case in which this size alone has changed, to about the wanted value."""
    alone = [case for case in cases if not case.variations and list(outline.resized_in(case)) == [name]]
    return sorted(alone, key=lambda case: abs(math.log(case.sizes[name] / wanted)))[:1]


def _anchors(planning: Planning) -> tuple[list[Case], list[Case]]:
    """The sizes that get every variation, and those that get one of each family."""
    outline, launches = planning.outline, planning.launches
    sound = [case for case in planning.sound if case in launches]
    small = [case for case in sound if outline.shapes.elements(case.sizes) <= _MOST_ANCHOR_ELEMENTS]
    names = list(outline.shapes.sizes)
    if len(names) <= 2:
        wanted = dict(zip(reversed(names), (4099, 257), strict=False))
    else:  # a kernel may loop over any of them in blocks, and most often over the last but one
        wanted = dict.fromkeys([names[-2], *reversed(names)], 257)
    multi_block = [case for name, size in wanted.items() for case in nearest(outline, small, name, size)]
    full, some = multi_block[:1], multi_block[1:]

    def oddness(case: Case) -> tuple[bool, bool, int]:
        sizes = outline.resized_in(case).values()
        return min(sizes, default=9) < 4, any(size.bit_count() == 1 for size in sizes), math.prod(sizes)

    for case in sorted(sound, key=oddness):
        covered = [launches.get(each, frozenset()) for each in (planning.plain, *full, *some)]
        resized = outline.resized_in(case)
        if path_of(launches[case]) not in map(path_of, covered):
            full.append(case)
        elif launches[case] not in covered or (len(resized) == 1 and outline.shapes.sizes[min(resized)].listed):
            some.append(case)
    some = [case for case in dict.fromkeys(some) if case not in full]
    if planning.effort == "thorough":
        return [*full, *some], []
    if planning.effort == "quick":
        return [], multi_block if len(names) > 2 else [*full, *some][:1]
    return (full, some) if planning.is_first_dtype else ([], [*full, *some[: len(names)]])


def _one_of_each_family(cases: Sequence[Case], turn: int) -> list[Case]:
    families = defaultdict(list)
    for case in cases:
        families[case.family].append(case)
    return [members[turn % len(members)] for members in families.values()]


def _are_compatible(one: CallVariation, other: CallVariation) -> bool:
    return not (one.clashes_with(other) or other.clashes_with(one))


def _spread(cases: list[Case]) -> list[Case]:
    """In an order in which any first part samples the whole."""
    golden = (math.sqrt(5) - 1) / 2
    return [cases[index] for index in sorted(range(len(cases)), key=lambda index: index * golden % 1)]


def _pairs(planning: Planning, varied: Sequence[Case]) -> Iterator[Case]:
    """Most telling first, as a budget may cut them short."""
    plain = planning.plain
    semantic = [each for case in varied for each in variations_of(case) if each.is_semantic]
    others = [case for case in varied if not variations_of(case)[0].is_semantic]
    every_option: dict[str, Variation] = {each.target: each for each in reversed(semantic) if isinstance(each, Option)}
    if len(every_option) > 2:
        yield plain.varied(*every_option.values())
    crossed = [plain.varied(*pair) for pair in itertools.combinations(semantic, 2) if _are_compatible(*pair)]
    smallest = [
        case for at in (1, 2) for name in plain.sizes for case in nearest(planning.outline, planning.sound, name, at)
    ]
    resized = [case.varied(variation) for case in dict.fromkeys(smallest) for variation in semantic]
    mixed = [
        plain.varied(variation, *other.variations)
        for turn, variation in enumerate(semantic)
        for other in _one_of_each_family(others, turn)
        if _are_compatible(variation, variations_of(other)[0])
    ]
    for cases in itertools.zip_longest(_spread(resized), _spread(crossed), _spread(mixed)):
        yield from filter(None, cases)


def cases(planning: Planning) -> Iterator[Case]:
    varied = [case for case in planning.sound if case.variations and variations_of(case)[0].is_crossed]
    configs = [case for case in planning.sound if case.family == "autotune"]
    full, some = _anchors(planning)
    for turn, anchor in enumerate([*full, *some]):
        chosen = varied if anchor in full else _one_of_each_family(varied, turn)
        chosen = [*chosen, *configs] if full[:1] == [anchor] else chosen  # each config compiles again there
        has_short_rows = bool(anchor.dimensions) and anchor.dimensions[-1][1] < _LEAST_ROW
        for case in chosen:
            if not (has_short_rows and case.family in _SCALING):
                yield anchor.varied(*case.variations, family=case.family)
    most = _MOST_PAIRS[planning.effort] // (1 if planning.is_first_dtype else 4)
    yield from (case.varied(family="combined") for case in itertools.islice(_pairs(planning, varied), most))


RELATION = Relation(("combined",), later_cases=cases)
