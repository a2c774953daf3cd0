"""Arguments that are made from a description of each tensor."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from torch import Tensor

from ..arguments import draws, trees
from ..arguments.recipes import Recipe, Slot, Stored, seed_of
from ..outline import Leaf, Role, Shapes, Size
from ..subject import Unusable
from . import expressions
from .inputs import INTEGER_DTYPES, Input, size_names

_TORCH_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16", "fp8": "float8_e4m3fn"}
_INTEGER_RANGES = {"uint8": (0, 255), "int8": (-128, 127), "int32": (0, 99), "int64": (0, 99)}
# They all differ where it matters, so that mixing two up shows, and none is a power of two, so that padding does.
_LONE_SIZE, _ROWS, _WIDTH, _HEAD = 1000, 13, 96, 48
_OUTER_SIZES = (3, 5, 6)
_SEGMENTS = 3
_MOST_ADJUSTMENT = 256


@dataclass
class Draft:
    """The ordinary arguments at some sizes. Each tensor has a Slot in `args` or `kwargs`, and a recipe."""

    args: list[Any]
    kwargs: dict[str, Any]
    recipes: dict[str, Recipe]


class Source(Protocol):
    shapes: Shapes

    def draft(self, sizes: Mapping[str, int], seed: int) -> Draft: ...


@dataclass(frozen=True)
class Sized:
    """An integer that follows the sizes: the least of these expressions."""

    expressions: tuple[str, ...]

    def at(self, sizes: Mapping[str, int]) -> int:
        return min(int(expressions.evaluate(expression, sizes)) for expression in self.expressions)


@dataclass(frozen=True)
class Blueprint:
    """A tensor is `draw(shape, seed, *args)`, unless it is `kept` as it was given."""

    leaf: Leaf
    shape: tuple[Sized, ...]
    draw: Callable[..., Tensor] = draws.normal
    args: tuple[Any, ...] = ()
    kept: Tensor | None = None

    def recipe(self, sizes: Mapping[str, int], seed: int) -> Recipe:
        if self.kept is not None:
            return Stored(self.leaf.name, self.kept)
        shape = [size.at(sizes) for size in self.shape]
        args = [arg.at(sizes) if isinstance(arg, Sized) else arg for arg in self.args]
        return Recipe(self.draw, shape, seed_of(seed, self.leaf.name, shape), *args)


class Described:
    """Tensors made from blueprints. `args` and `kwargs` may hold Slots and Sized integers."""

    def __init__(
        self, args: list[Any], kwargs: dict[str, Any], blueprints: Sequence[Blueprint], sizes: dict[str, Size]
    ) -> None:
        self.args, self.kwargs, self.blueprints = args, kwargs, blueprints
        drawn = [blueprint for blueprint in blueprints if blueprint.kept is None]
        every = [part for each in drawn for part in (*each.shape, *each.args) if isinstance(part, Sized)]
        self.shapes = Shapes(
            leaves={blueprint.leaf.name: blueprint.leaf for blueprint in blueprints},
            sizes=sizes,
            dimensions=list(dict.fromkeys(expression for sized in every for expression in sized.expressions)),
            bulk=[" * ".join(f"({size.expressions[0]})" for size in each.shape) or "1" for each in drawn],
        )

    def draft(self, sizes: Mapping[str, int], seed: int) -> Draft:
        args, kwargs = trees.with_each(Sized, lambda sized: sized.at(sizes), self.args, self.kwargs)
        return Draft(args, kwargs, {each.leaf.name: each.recipe(sizes, seed) for each in self.blueprints})

    def as_inputs(self) -> dict[str, Any]:
        """The `inputs:` of a job file, as far as one can say these blueprints."""
        defaults = {name: size.default for name, size in self.shapes.sizes.items()}
        return {blueprint.leaf.name: _as_input(blueprint, defaults) for blueprint in self.blueprints}


def _as_input(blueprint: Blueprint, defaults: Mapping[str, int]) -> Any:
    leaf = blueprint.leaf
    shape = [size.expressions[0] for size in blueprint.shape]
    entry: dict[str, Any] = {"shape": [int(size) if size.isdecimal() else size for size in shape]}
    if leaf.role == "index":
        limits = blueprint.args[1].expressions
        named = [limit for limit in limits if not limit.isdecimal()] or limits
        entry["below"] = min(named, key=lambda limit: expressions.evaluate(limit, defaults))
        if leaf.sentinels:
            entry["also"] = list(leaf.sentinels)
    elif leaf.role == "offsets":
        entry["offsets"] = blueprint.args[0].expressions[0]
    elif blueprint.draw is draws.uniform:
        entry["range"] = list(blueprint.args)
    if leaf.dtype and (leaf.role, leaf.dtype) not in (("index", "int64"), ("offsets", "int32")):
        entry["dtype"] = next(
            (name for name, torch_name in _TORCH_NAMES.items() if torch_name == leaf.dtype), leaf.dtype
        )
    if leaf.role == "data" and not leaf.grad:
        entry["grad"] = False
    return entry if len(entry) > 1 else entry["shape"]


def from_inputs(inputs: Mapping[str, Input], listed: Mapping[str, Sequence[int]]) -> Described:
    names = size_names(inputs.values())
    bounds = {given.below for given in inputs.values()}
    sizes = {
        name: Size(plainest(listed.get(name, [default])), tuple(listed.get(name, ())), is_bound=name in bounds)
        for name, default in zip(names, _default_sizes(len(names)), strict=True)
    }
    blueprints = [_blueprint(name, given) for name, given in inputs.items()]
    source = Described([Slot(name) for name in inputs], {}, blueprints, sizes)
    for name, default in _whole_defaults(source.shapes).items():
        sizes[name] = replace(sizes[name], default=default)
    return source


def plainest(listed: Sequence[int]) -> int:
    """The size for the plain case. At 1, a layout or a pattern of values would change nothing."""
    return next((size for size in listed if size > 1), 1)


def _default_sizes(count: int) -> list[int]:
    if count <= 1:
        return [_LONE_SIZE][:count]
    if count == 2:
        return [_ROWS, _WIDTH]
    outer = itertools.chain(_OUTER_SIZES, itertools.repeat(_OUTER_SIZES[0]))
    return [*itertools.islice(outer, count - 2), _ROWS, _HEAD]


def _whole_defaults(shapes: Shapes) -> dict[str, int]:
    """The defaults, moved as little as will make every derived size whole."""
    sizes = {name: size.default for name, size in shapes.sizes.items()}
    for _ in range(len(shapes.dimensions) + 1):
        broken = [dimension for dimension in shapes.dimensions if not expressions.is_whole(dimension, sizes)]
        if not broken:
            return sizes
        tries = (
            {**sizes, name: value}
            for name in expressions.names(broken[0])
            for value in shapes.sizes[name].listed or range(sizes[name] + 1, sizes[name] + _MOST_ADJUSTMENT)
        )
        sizes = next((tried for tried in tries if expressions.is_whole(broken[0], tried)), sizes)
    raise Unusable(f"no sizes were found at which '{broken[0]}' is a whole number; list some under `sizes`")


def _blueprint(name: str, given: Input) -> Blueprint:
    shape = tuple(Sized((size,)) for size in given.shape or ())

    def leaf(role: Role, dtype: str | None, **traits: Any) -> Leaf:
        torch_name = dtype and _TORCH_NAMES.get(dtype, dtype)
        return Leaf(name, role, len(shape), torch_name, optional=given.optional, **traits)

    if given.offsets:
        shape = shape or (Sized((str(_SEGMENTS + 1), f"{given.offsets} + 1")),)
        return Blueprint(leaf("offsets", given.dtype or "int32"), shape, draws.offsets, (Sized((given.offsets,)),))
    if given.below:
        index = leaf("index", given.dtype or "int64", sentinels=tuple(given.also))
        return Blueprint(index, shape, draws.integers, (0, Sized((given.below,))))
    if given.dtype == "bool":
        return Blueprint(leaf("mask", "bool"), shape, draws.mask)
    if given.dtype in INTEGER_DTYPES:
        low, high = map(int, given.range or _INTEGER_RANGES[given.dtype])
        return Blueprint(leaf("codes", given.dtype), shape, draws.integers, (low, high + 1))
    is_fp8 = given.dtype == "fp8"
    data = leaf(
        "data",
        given.dtype,
        free=not given.range and not is_fp8,
        grad=given.grad and not is_fp8,
        bounds=tuple(given.range or ()),
    )
    return Blueprint(data, shape, draws.uniform, tuple(given.range)) if given.range else Blueprint(data, shape)


def with_slots(
    args: Sequence[Any], kwargs: Mapping[str, Any], names: Sequence[str]
) -> tuple[list[Any], dict[str, Any], dict[str, Tensor]]:
    """The arguments with a Slot for each tensor, and the tensors. One that is passed twice keeps one name."""
    tensors: dict[str, Tensor] = {}

    def slot(name: str, leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        name = next((earlier for earlier, tensor in tensors.items() if tensor is leaf), name)
        tensors[name] = leaf
        return Slot(name)

    positional = [
        trees.map_named(slot, name, arg) for name, arg in zip(positional_names(args, names), args, strict=True)
    ]
    return positional, {name: trees.map_named(slot, name, arg) for name, arg in kwargs.items()}, tensors


def positional_names(args: Sequence[Any], names: Sequence[str]) -> list[str]:
    return [names[index] if index < len(names) else f"arg{index}" for index in range(len(args))]
