"""What a worker learns of a subject's arguments: enough to plan its cases without it. Plain data, and no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.cases import Case
from .sources import expressions

Role = Literal["data", "index", "mask", "offsets", "codes", "kept"]
#: Who says that a value is valid: the user; a default or an annotation; or nobody, so that any error rules it out.
Trust = Literal["listed", "likely", "guessed"]


@dataclass(frozen=True)
class Leaf:
    """One tensor argument. `dtype` is torch's name for it, or None if it takes the case's.

    The values of a `free` leaf may be anything. Those of an `open` one, such as a positive example, may be whatever the
    reference accepts. Others keep to the domain that they were drawn from. `bounds` are the ends of a range that the
    user gave, and `scale` is the power of two nearest to the size of its values.
    """

    name: str
    role: Role
    rank: int
    dtype: str | None = None
    free: bool = False
    open: bool = False
    #: Its given values fill the range from 0 to 1.
    is_share: bool = False
    scale: float = 1
    grad: bool = False
    optional: bool = False
    sentinels: tuple[int, ...] = ()
    bounds: tuple[float, ...] = ()


@dataclass(frozen=True)
class Size:
    """Unless values are `listed`, any multiple of `step` from `least` is tried. A `bound` limits an index.

    One that `is_shrunk` has a smaller default than the example call.
    """

    default: int
    listed: tuple[int, ...] = ()
    step: int = 1
    least: int = 1
    is_bound: bool = False
    is_shrunk: bool = False


@dataclass(frozen=True)
class Option:
    """The values are labels: JSON values that stand for the real ones."""

    default: Any
    others: tuple[Any, ...]
    trust: Trust


@dataclass
class Shapes:
    """`dimensions` are expressions that must be whole, and `bulk` has one for each tensor's number of elements."""

    leaves: dict[str, Leaf]
    sizes: dict[str, Size]
    dimensions: list[str]
    bulk: list[str]
    gaps: list[str] = field(default_factory=list)
    _elements: dict[tuple[tuple[str, int], ...], int] = field(default_factory=dict, init=False, compare=False)

    def are_valid(self, sizes: Mapping[str, int]) -> bool:
        least = 0 if 0 in sizes.values() else 1
        return all(expressions.is_whole(dimension, sizes, least) for dimension in self.dimensions)

    def elements(self, sizes: Mapping[str, int]) -> int:
        """Of the largest tensor."""
        key = tuple(sizes.items())
        if key not in self._elements:
            self._elements[key] = max((int(expressions.evaluate(count, sizes)) for count in self.bulk), default=1)
        return self._elements[key]


@dataclass
class Outline:
    """`inputs` describes an example call as a job file would. Such a call's sizes are inferred, and
    which tensors have gradients is a guess unless some of them require one."""

    shapes: Shapes
    options: dict[str, Option]
    dtypes: dict[str, Trust]
    has_reference: bool
    is_module: bool
    is_inferred: bool
    guesses_gradients: bool
    backward: bool
    huge: bool
    layouts: bool
    in_place: tuple[str, ...]
    inputs: dict[str, Any] = field(default_factory=dict)
    #: The code of each argument that holds no tensor, with stand-ins for what is private.
    scalars: dict[str, str] = field(default_factory=dict)
    can_afford_given: bool = True
    autocast: str | None = None
    #: The Triton and CUDA kernels that the candidate has.
    own_kernels: tuple[str, ...] = ()
    is_plain_torch: bool = False

    def plain(self, dtype: str | None = None) -> Case:
        """By default in the first dtype."""
        sizes = tuple((name, size.default) for name, size in self.shapes.sizes.items())
        return Case(dtype or next(iter(self.dtypes)), sizes)

    def resized_in(self, case: Case) -> dict[str, int]:
        """The sizes in which it differs from the plain case."""
        return {name: size for name, size in case.dimensions if size != self.shapes.sizes[name].default}

    def where(self, case: Case) -> dict[str, Any]:
        axes = {**case.sizes, "dtype": case.dtype}
        axes |= {name: option.default for name, option in self.options.items() if option.others}
        for variation in case.variations:
            axes |= variation.axes()
        return axes

    @property
    def is_unvetted(self) -> bool:
        """Whether nothing rejects arguments that we have guessed wrongly."""
        return self.is_inferred and not self.has_reference
