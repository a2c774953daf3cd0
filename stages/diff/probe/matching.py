"""Finding in side a the partners of this run's modules, tensors and weights."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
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


def _pair(ours: Iterable[str], theirs: Iterable[str], trait: Trait, partners: dict[str, str]) -> bool:
    """Where as many of those left on both sides share a trait, they are paired in order. Returns whether any were."""
    taken = set(partners.values())
    left = [name for name in ours if name not in partners], [name for name in theirs if name not in taken]
    for our_names, their_names in _groups(*left, trait):
        if len(our_names) == len(their_names):
            partners.update(zip(our_names, their_names, strict=True))
    return len(partners) > len(taken)


# What partners must share, from the surest sign to the weakest. A layer that is put into a Sequential renumbers all those
# behind it, so a number counts for less than weights and order do.
_SIGNS = (
    ("parent", "attribute", "kind", "shapes"),
    ("parent", "kind", "checksum"),
    ("parent", "kind", "shapes"),
    ("parent", "attribute", "shapes"),
    ("parent", "number", "kind"),
    ("kind", "checksum"),
    ("parent", "attribute"),
    ("parent", "number", "shapes"),
    ("parent", "shapes"),
    ("name",),
    ("kind", "shapes"),
)


def pair_modules(ours: Sequence[ModuleFacts], theirs: Mapping[str, ModuleFacts], partners: dict[str, str]) -> None:
    """Adds to `partners`, from the outside in. After each new pair the surest signs are tried again."""
    by_name = {facts.name: facts for facts in ours}

    def trait(fields: Sequence[str], name: str, is_ours: bool) -> Hashable | None:
        facts, last = by_name[name] if is_ours else theirs[name], name.rpartition(".")[2]
        known = {
            **vars(facts),
            "parent": (partners.get(facts.parent) if is_ours else facts.parent) if facts.parent else "",
            "number" if last.isdigit() else "attribute": last,
        }
        values = tuple(known.get(field) for field in fields)
        return None if None in values else values

    while any(_pair(by_name, theirs, partial(trait, fields), partners) for fields in _SIGNS):
        pass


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
    for trait in traits:
        _pair(ours, theirs, trait, partners)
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
