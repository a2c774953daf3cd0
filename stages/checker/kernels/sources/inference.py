"""From one example call to a description of its arguments: what each tensor holds, and which sizes go together."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ..arguments import draws, trees
from ..arguments.recipes import DTYPES, Stored
from ..outline import Leaf, Role, Size
from ..privacy import made_up
from ..subject import Call
from . import domains, tables
from .described import Blueprint, Described, Draft, Sized, positional_names, with_slots
from .expressions import names as names_in

#: One axis of a tensor, by name and position; or an integer argument, by name and None.
Dimension = tuple[str, int | None]
#: How many elements the reference returns for these arguments, or None if it rejects them.
Vetting = Callable[[Described, dict[str, int]], int | None]
# A smaller integer is more likely an axis or a count that equals a size by chance, unless its name tells.
_LEAST_TIED_INTEGER, _EXTENTS = 4, ("height", "width", "depth")
_MOST_SPLIT_MEMBERS = 8
MOST_RATIO = 8
_PLAIN_ELEMENTS, _PLAIN_OUTPUT_ELEMENTS = 1 << 16, 1 << 18


@dataclass
class _Guess:
    """A dimension without an expression keeps its given value."""

    expressions: dict[Dimension, str] = field(default_factory=dict)
    sizes: dict[str, Size] = field(default_factory=dict)

    def defaults(self) -> dict[str, int]:
        return {name: size.default for name, size in self.sizes.items()}

    def adding(self, name: str, size: Size, expressions: dict[Dimension, str]) -> "_Guess":
        return _Guess(self.expressions | expressions, self.sizes | {name: size})


class Inference:
    """With `vetting`, each guess is put to the reference. Without, sizes that might be related stay so."""

    def __init__(self, call: Call, names: Sequence[str], vetting: Vetting | None, keeps_given: bool) -> None:
        self.vetting, self.keeps_given, self.is_private = vetting, keeps_given, call.is_private
        self.names = positional_names(call.args, names)
        self.args, self.kwargs, self.tensors = with_slots(call.args, call.kwargs, names)
        floats = [tensor for tensor in self.tensors.values() if domains.is_ordinary_float(tensor)]
        self.main_dtype = max(floats, key=lambda tensor: tensor.ndim).dtype if floats else None
        self.is_marked = call.marks_gradients or any(tensor.requires_grad for tensor in floats)
        self.values: dict[Dimension, int] = {
            (name, axis): size for name, tensor in self.tensors.items() for axis, size in enumerate(tensor.shape)
        }
        self.integers: dict[str, int] = {}
        self._possible_axes: set[int] = set()
        self._map_scalars(self._note_integer)
        self.drafts = {name: self._describe(name, tensor) for name, tensor in self.tensors.items()}

    @property
    def dtype(self) -> str:
        return next((name for name, dtype in DTYPES.items() if dtype == self.main_dtype), "fp32")

    def given(self) -> Draft:
        recipes = {name: Stored(name, tensor.detach().cpu()) for name, tensor in self.tensors.items()}
        return Draft(list(self.args), dict(self.kwargs), dict(recipes))

    def _map_scalars(self, function: Callable[[str, Any], Any]) -> tuple[list[Any], dict[str, Any]]:
        args = [trees.map_named(function, name, arg) for name, arg in zip(self.names, self.args, strict=True)]
        return args, {name: trees.map_named(function, name, arg) for name, arg in self.kwargs.items()}

    def _note_integer(self, name: str, value: Any) -> None:
        least = 2 if name.endswith(_EXTENTS) else _LEAST_TIED_INTEGER
        if type(value) is int and value >= least and value in self.values.values():
            self.values[name, None] = value
        elif type(value) is int and value > 1:
            self.integers[name] = value
        if type(value) is int:
            self._possible_axes.add(value)

    def _describe(self, name: str, tensor: Tensor) -> Blueprint:
        """Without its shape, and with integers' limits still as given."""
        dtype = None if tensor.dtype == self.main_dtype else str(tensor.dtype).removeprefix("torch.")
        wants_grad = domains.is_ordinary_float(tensor) and (tensor.requires_grad or not self.is_marked)
        role, domain = self._domain(tensor)
        wants_grad &= role == "data"
        may_be_a_mask = (tensor.ndim > 1 and not tensor.requires_grad) or "mask" in name.lower()
        if may_be_a_mask and domain and domain[0] is draws.uniform and bool((tensor == 1).all()):
            domain = draws.choice, ([0.0, 1.0, 1.0, 1.0],)  # unlike a weight, a mask of ones allows no fractions
        if domain is None or self.keeps_given:
            return Blueprint(Leaf(name, "kept", tensor.ndim, dtype, grad=wants_grad), (), kept=tensor.detach().cpu())
        freedom = domains.freedom_of(domain) if tensor.element_size() > 1 else {}
        if freedom.get("open") and not self.vetting:
            freedom["is_share"] = domains.fills_zero_to_one(tensor.detach())
        sentinels = tuple(tensor[tensor < 0].long().unique().tolist()) if role == "index" else ()
        if self.is_private:  # any other is data that happens to be the only negative value
            sentinels = tuple(filter(made_up.is_round, sentinels))
        leaf = Leaf(name, role, tensor.ndim, dtype, grad=wants_grad, sentinels=sentinels, **freedom)
        return Blueprint(leaf, (), *domain)

    def _domain(self, tensor: Tensor) -> tuple[Role, domains.Domain | None]:
        if tensor.is_floating_point():
            return self._domain_of_floats(tensor)
        tensor = tensor.cpu()
        if tensor.dtype == torch.bool:
            domain = domains.of_mask(tensor)
            return ("mask" if domain and domain[0] is draws.mask else "codes"), domain
        if tensor.is_complex() or not tensor.numel():
            return "kept", None
        low, high = int(tensor.min()), int(tensor.max())
        if tensor.element_size() == 1:
            return "codes", (draws.integers, (low, high + 1))
        if domains.are_offsets(tensor) and high in self.values.values() and high != len(tensor):
            return "offsets", (draws.offsets, (high,))
        if domains.are_arranged(tensor) or high < 0:
            return "kept", None
        if len(tensor[tensor < 0].unique()) > 1:
            return "codes", (draws.integers, (low, high + 1))
        return "index", (draws.integers, (0 if self.vetting else min(1, max(0, low)), high + 1))

    def _domain_of_floats(self, tensor: Tensor) -> tuple[Role, domains.Domain | None]:
        domain = domains.of_floats(tensor)
        if self.vetting or not domain:
            return "data", domain
        if table := tables.of_columns(tensor, domain):
            return "data", table
        return self._domain(tensor.long()) if tables.holds_indices(tensor) else ("data", domain)

    def _bounds(self, name: str, high: int) -> list[Dimension]:
        """Any of these may be what the tensor's integers index."""
        return [other for other, size in self.values.items() if size > high and other[0] != name]

    def source(self) -> Described:
        guess = self._vetted_guess() if self.vetting else self._cautious_guess()
        source = self._build(self._made_small(guess))
        kept = [name for name, draft in self.drafts.items() if draft.kept is not None and draft.leaf.rank]
        if kept:
            source.shapes.gaps.append(f"only the given values and shape were tried for {', '.join(kept)}")
        fixed = [
            _label(dimension)
            for dimension, value in self.values.items()
            if dimension not in guess.expressions and dimension[0] not in kept and value > 1
        ]
        if fixed:
            source.shapes.gaps.append(f"these sizes were never varied: {', '.join(fixed)}")
        return source

    def _build(self, guess: _Guess) -> Described:
        def sized(*dimensions: Dimension) -> Sized:
            return Sized(tuple(guess.expressions.get(each, str(self.values[each])) for each in dimensions))

        blueprints, sizes = [], dict(guess.sizes)
        for name, draft in self.drafts.items():
            args = draft.args
            if draft.leaf.role == "offsets":
                args = (sized(next(each for each, size in self.values.items() if size == args[0])),)
            elif draft.leaf.role == "index":
                low, below = args
                limits = list(sized(*self._bounds(name, below - 1)).expressions)
                sizes |= {limit: replace(sizes[limit], is_bound=True) for limit in limits if limit in sizes}
                limits += [str(integer) for integer in self.integers.values() if integer >= below]
                if not limits or not self.vetting:
                    limits.append(str(below))
                args = (low, Sized(tuple(dict.fromkeys(limits))))
            shape = tuple(sized((name, axis)) for axis in range(draft.leaf.rank))
            blueprints.append(replace(draft, shape=shape, args=args))
        positional, keywords = self._map_scalars(
            lambda name, value: sized((name, None)) if (name, None) in guess.expressions else value
        )
        return Described(positional, keywords, blueprints, sizes)

    def _groups(self) -> dict[int, list[Dimension]]:
        """The dimensions of each value, smallest first. A size of 1 is usually there to be broadcast."""
        groups = defaultdict(list)
        for dimension, value in sorted(self.values.items(), key=lambda item: item[1]):
            if value > 1 or (value == 1 and self.vetting and dimension[1] == 0):
                groups[value].append(dimension)
        return groups

    def _pinned(self) -> set[int]:
        """The values that a kept tensor has as a size, or may index, and the width of a table."""
        pinned: set[int] = set()
        for name, draft in self.drafts.items():
            if tables.has_a_fixed_width(self.tensors[name], (draft.draw, draft.args)):
                pinned.add(self.tensors[name].shape[-1])
            if draft.kept is None:
                continue
            pinned.update(draft.kept.shape)
            is_integer = draft.kept.numel() and draft.kept.dtype in (torch.int16, torch.int32, torch.int64)
            if is_integer or (not self.vetting and tables.holds_indices(self.tensors[name])):
                high = int(draft.kept.max())
                pinned.update([high, min((self.values[each] for each in self._bounds(name, high)), default=0)])
                pinned.add(int(draft.kept.sum()))
        return pinned

    def _vetted_guess(self) -> _Guess:
        guess, groups, pinned = _Guess(), self._groups(), self._pinned()
        for value, members in groups.items():
            if value in pinned or members[0] in guess.expressions:
                continue
            open_groups = {
                other: each
                for other, each in groups.items()
                if other > value and other not in pinned and each[0] not in guess.expressions
            }
            name = _size_name(members[0])
            for size, trial, expressions in _forms(name, value, members, open_groups):
                attempt = guess.adding(name, size, expressions)
                if self._accepts(attempt, {name: trial}):
                    guess = self._split(attempt, name, members)
                    break
        return guess

    def _accepts(self, guess: _Guess, sizes: dict[str, int]) -> bool:
        assert self.vetting
        return self.vetting(self._build(guess), guess.defaults() | sizes) is not None

    def _split(self, guess: _Guess, name: str, members: list[Dimension]) -> _Guess:
        """Equal sizes may be independent, as in a product of square matrices."""
        size = guess.sizes[name]
        if len(members) > _MOST_SPLIT_MEMBERS or size.default < 3:
            return guess
        others = members[1:]
        subsets = (subset for count in (1, 2, 3) for subset in itertools.combinations(others, count))
        for subset in subsets:
            part = _size_name(subset[0])
            attempt = guess.adding(part, size, dict.fromkeys(subset, part))
            if all(self._accepts(attempt, {part: size.default + step}) for step in (-1, 3)):
                if all(axis is None for _, axis in subset):  # an integer that only happened to equal a size
                    attempt = _Guess({k: v for k, v in guess.expressions.items() if k not in subset}, guess.sizes)
                return self._split(attempt, name, [member for member in members if member not in subset])
        return guess

    def _cautious_guess(self) -> _Guess:
        guess, groups, pinned = _Guess(), self._groups(), self._pinned()
        related: dict[int, tuple[str, set[int]]] = {}  # a value's expression, and the values that this names
        for value, members in groups.items():
            related[value] = self._relation(value, groups, related) or (_size_name(members[0]), {value})
        for _pass in related:  # a pinned size pins what it is made of, and that may pin others
            for value, (_, roots) in related.items():
                if value in pinned or roots & pinned:
                    pinned |= roots
        for value, (expression, roots) in related.items():
            if roots & pinned:
                continue
            guess.expressions |= dict.fromkeys(groups[value], expression)
            if roots == {value}:
                guess.sizes[expression] = self._cautious_size(value, groups[value])
        self._keep_room_for_tables(guess)
        return guess

    def _keep_room_for_tables(self, guess: _Guess) -> None:
        """No size that a column may index becomes too small for it."""
        for table, draft in self.drafts.items():
            for high in tables.highest_indices((draft.draw, draft.args)):
                for expression in filter(None, map(guess.expressions.get, self._bounds(table, high))):
                    for name in names_in(expression):
                        size = guess.sizes[name]
                        least = high + 1 if name == expression else size.default
                        guess.sizes[name] = replace(size, least=max(size.least, least), is_bound=True)

    def _relation(
        self, value: int, groups: dict[int, list[Dimension]], related: dict[int, tuple[str, set[int]]]
    ) -> tuple[str, set[int]] | None:
        holders = {name for name, _ in groups[value]}
        # A size that always stands beside this one, in the same tensors, is another axis and not a part of it.
        apart = [other for other in related if any(name not in holders for name, _ in groups[other])]
        for other in apart:
            expression, roots = related[other]
            if value == other + 1:
                return f"{expression} + 1", roots
        for first, second in itertools.combinations_with_replacement(apart, 2):
            if first * second == value and first != second:
                return f"({related[first][0]}) * ({related[second][0]})", related[first][1] | related[second][1]
        for other in reversed(apart):
            is_index_only = all(name in holders or self._is_index(name) for name, _ in groups[other])
            if value % other == 0 and value // other <= MOST_RATIO and not is_index_only:
                return f"{value // other} * ({related[other][0]})", related[other][1]
        return None

    def _is_index(self, name: str) -> bool:
        return name in self.drafts and self.drafts[name].leaf.role == "index"

    def _cautious_size(self, value: int, members: list[Dimension]) -> Size:
        """An integer argument may be a divisor or a count of it. A size may have to be even, to be split in halves,
        if it is the innermost of several or an argument may name its axis."""
        axes = [(axis, self.tensors[name].ndim) for name, axis in members if axis is not None]
        may_be_split = any(0 < axis == rank - 1 or {axis, axis - rank} & self._possible_axes for axis, rank in axes)
        divisors = [integer for integer in self.integers.values() if value % integer == 0]
        step = math.lcm(*divisors, 2 if may_be_split and value % 2 == 0 else 1)
        return Size(value, step=step, least=max([2, *(each for each in self.integers.values() if each < value)]))

    def _is_large(self, guess: _Guess) -> bool:
        """An outer product's result is far larger than its inputs."""
        source, sizes = self._build(guess), guess.defaults()
        if source.shapes.elements(sizes) > _PLAIN_ELEMENTS:
            return True
        return bool(self.vetting and (self.vetting(source, sizes) or 0) > _PLAIN_OUTPUT_ELEMENTS)

    def _made_small(self, guess: _Guess) -> _Guess:
        """The plain case is run hundreds of times. The call as given is a case of its own."""
        stuck: set[str] = set()
        while self._is_large(guess):
            name = max(guess.sizes.keys() - stuck, key=lambda each: (guess.sizes[each].default, each), default=None)
            if name is None:
                break
            size = guess.sizes[name]
            half = size.default // 2 // size.step * size.step
            if half < max(size.least, 8) or (self.vetting and not self._accepts(guess, {name: half})):
                stuck.add(name)
            else:
                guess = guess.adding(name, replace(size, default=half, is_shrunk=True), {})
        return guess


def _forms(
    name: str, value: int, members: list[Dimension], larger: dict[int, list[Dimension]]
) -> Iterator[tuple[Size, int, dict[Dimension, str]]]:
    """The ways in which a size might vary, freest first, each with a value at which to try it."""
    alone = dict.fromkeys(members, name)
    partners = [
        dict.fromkeys(dimensions, f"{name} + 1" if other == value + 1 else f"{other // value} * {name}")
        for other, dimensions in larger.items()
        if other % value == 0 or other == value + 1
    ]
    together = [alone | partner for partner in partners]
    if len(partners) > 1:
        together.append(alone | {dimension: each for partner in partners for dimension, each in partner.items()})
    for expressions in [alone, *together]:
        yield Size(value), value + 3, expressions
        if value % 2 == 0 and value > 2:
            yield Size(value, step=2), value + 2, expressions
    for expressions in [alone, *together]:
        yield Size(value, step=value), 2 * value, expressions


def _size_name(dimension: Dimension) -> str:
    name, axis = dimension
    stem = re.sub(r"\W+", "_", name).strip("_")
    return stem if axis is None else f"{stem}_dim{axis}"


def _label(dimension: Dimension) -> str:
    name, axis = dimension
    return name if axis is None else f"{name}.shape[{axis}]"
