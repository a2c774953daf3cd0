"""Finding in side a the partners of this run's modules, tensors and weights."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import EllipsisType
from typing import NamedTuple

from torch import Tensor

from ..tape import ModuleFacts, Stored, modules_around
from .difference import is_inexact
from .store import dtype_of

Rows = slice | EllipsisType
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


# What partners must share, from the surest sign to the weakest. A layer that is put into a Sequential renumbers all
# those behind it, so a number counts for less than weights and order do.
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
    theirs: Rows = ...
    ours: Rows = ...

    def of(self, tensor: Tensor) -> Tensor:
        """The tensor itself where it can be, which the store knows again."""
        return tensor if self.ours is ... else tensor.detach()[self.ours]


def pair_weights(
    ours: Mapping[str, Tensor],
    theirs: Mapping[str, Stored],
    partners: Mapping[str, str],
    are_equal: Callable[[Tensor, Piece], bool],
) -> dict[str, list[Piece]]:
    """By their modules' `partners`. The rest may be the same rows cut at other places, as when projections are fused.

    That is a guess, which their values must bear out.
    """
    pieces: dict[str, list[Piece]] = {name: [] for name in ours}
    for name, tensor in ours.items():
        module, _, attribute = name.rpartition(".")
        partner = f"{partners.get(module, module)}.{attribute}"
        if partner in theirs and theirs[partner].shape == tuple(tensor.shape):
            pieces[name] = [Piece(partner)]
    paired = set(partners.values())

    def family(is_by_attribute: bool, name: str, is_ours: bool) -> Hashable | None:
        shape, modules = tuple((ours if is_ours else theirs)[name].shape), modules_around(name)
        around = filter(None, map(partners.get, modules)) if is_ours else filter(paired.__contains__, modules)
        return (next(around, None), shape[1:], is_by_attribute and name.rpartition(".")[2]) if shape else None

    for is_by_attribute in (True, False):
        taken = {piece.name for found in pieces.values() for piece in found}
        left = [name for name in ours if not pieces[name]], [name for name in theirs if name not in taken]
        for our_names, their_names in _groups(*left, partial(family, is_by_attribute)):
            group = recut({name: len(ours[name]) for name in our_names}, {n: theirs[n].shape[0] for n in their_names})
            if all(are_equal(ours[name], piece) for name, found in group.items() for piece in found):
                pieces |= group
    return pieces


def recut(ours: Mapping[str, int], theirs: Mapping[str, int]) -> dict[str, list[Piece]]:
    """Each is given by its number of rows. Nothing, unless there are as many in all."""
    if sum(ours.values()) != sum(theirs.values()):
        return {}
    return {
        name: [
            Piece(other, slice(low - begin, high - begin), slice(low - start, high - start))
            for other, begin, end in _spans(theirs)
            if (low := max(start, begin)) < (high := min(stop, end))
        ]
        for name, start, stop in _spans(ours)
    }


def _spans(lengths: Mapping[str, int]) -> list[tuple[str, int, int]]:
    spans, start = [], 0
    for name, length in lengths.items():
        spans.append((name, start, start + length))
        start += length
    return spans
