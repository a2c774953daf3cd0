"""Finding in side a the partners of this run's modules, tensors and weights."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import NamedTuple

from torch import Tensor

from ..tape import ModuleFacts, Stored
from .difference import is_inexact
from .store import dtype_of

#: What two things must share to be partners. It is given a name, and whether that is one of ours. None matches nothing.
Trait = Callable[[str, bool], Hashable | None]


def _groups(ours: Iterable[str], theirs: Iterable[str], trait: Trait) -> Iterator[tuple[list[str], list[str]]]:
    groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((ours, theirs)):
        for name in names:
            if (value := trait(name, side == 0)) is not None:
                groups[value][side].append(name)
    return iter(groups.values())


def _pair(ours: Iterable[str], theirs: Iterable[str], traits: Sequence[Trait], partners: dict[str, str]) -> None:
    """By each trait in turn, among those left. Where as many on both sides share one, they are paired in order."""
    for trait in traits:
        taken = set(partners.values())
        left = [name for name in ours if name not in partners], [name for name in theirs if name not in taken]
        for our_names, their_names in _groups(*left, trait):
            if len(our_names) == len(their_names):
                partners.update(zip(our_names, their_names, strict=True))


def pair_modules(ours: Sequence[ModuleFacts], theirs: Mapping[str, ModuleFacts], partners: dict[str, str]) -> None:
    """Adds to `partners`. Equal weights say most: a layer that is put into a Sequential renames all those behind it."""
    by_name = {facts.name: facts for facts in ours}

    def trait(*fields: str) -> Trait:
        def value(name: str, is_ours: bool) -> Hashable | None:
            facts = by_name[name] if is_ours else theirs[name]
            parent = partners.get(facts.parent, "") if is_ours and facts.parent else facts.parent
            # A model's class may have been renamed too.
            values = {**vars(facts), "parent": parent, "path": name.partition(".")[2]}
            if "checksums" in fields and not facts.checksums:
                return None
            return tuple(values[field] for field in fields)

        return value

    by_weights = [trait("name", "shapes", "checksums"), trait("shapes", "checksums")]
    by_place = [trait("name", "kind", "shapes"), trait("path", "kind", "shapes"), trait("name", "shapes")]
    _pair(by_name, theirs, [*by_weights, *by_place, trait("path", "shapes"), trait("name")], partners)
    # Renamed modules, from the outside in.
    for _ in range(max((name.count(".") for name in by_name), default=0) + 1):
        _pair(by_name, theirs, [trait("parent", "kind", "shapes"), trait("parent", "shapes")], partners)
    _pair(by_name, theirs, [trait("kind", "shapes")], partners)


def pair_tensors(ours: Mapping[str, Tensor], theirs: Mapping[str, Stored]) -> dict[str, str]:
    """By their paths. Those that were renamed go by their shapes, unless they could be masks or positions."""

    def form(path: str, is_ours: bool) -> tuple[tuple[int, ...], bool]:
        dtype = ours[path].dtype if is_ours else dtype_of(theirs[path])
        return tuple((ours if is_ours else theirs)[path].shape), is_inexact(dtype)

    def is_first(path: str, is_ours: bool) -> bool:
        return path == next(iter(ours if is_ours else theirs))

    def if_renamed(path: str, is_ours: bool) -> Hashable | None:
        is_on_both = path in ours and path in theirs
        return form(path, is_ours) if form(path, is_ours)[1] and not is_on_both else None

    partners: dict[str, str] = {}
    traits: list[Trait] = [
        lambda *which: (which[0], form(*which)),
        lambda *which: form(*which) if is_first(*which) else None,
        if_renamed,
    ]
    _pair(ours, theirs, traits, partners)
    return partners


class Piece(NamedTuple):
    """Some rows of one of our weights are some rows of a's weight of this `name`. `...` is all of it."""

    name: str
    theirs: slice | EllipsisType = ...
    ours: slice | EllipsisType = ...


def regrouped(
    ours: Mapping[str, Tensor], theirs: Mapping[str, Stored], trait: Trait
) -> Iterator[dict[str, list[Piece]]]:
    """Groups of weights that could be the same rows, cut at other places, as when projections are fused or split."""
    for our_names, their_names in _groups(ours, theirs, trait):
        our_spans = _spans({name: len(ours[name]) for name in our_names})
        their_spans = _spans({name: theirs[name].shape[0] for name in their_names})
        if our_spans and their_spans and our_spans[-1][2] == their_spans[-1][2]:
            yield {
                name: [
                    Piece(other, slice(low - begin, high - begin), slice(low - start, high - start))
                    for other, begin, end in their_spans
                    if (low := max(start, begin)) < (high := min(stop, end))
                ]
                for name, start, stop in our_spans
            }


def _spans(lengths: Mapping[str, int]) -> list[tuple[str, int, int]]:
    spans, start = [], 0
    for name, length in lengths.items():
        spans.append((name, start, start + length))
        start += length
    return spans
