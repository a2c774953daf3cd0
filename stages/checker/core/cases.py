"""A case: a dtype, sizes, and each way in which it departs from the plain one. Plain data, as it crosses processes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar

#: How far a variation that must not matter may move the error of a fault that has nothing to do with it.
UNMOVED = 1.25


@dataclass(frozen=True)
class Variation:
    """One departure from the plain case. `value` is a hashable JSON value, and `target` what it applies to."""

    value: Any = None
    target: str = ""

    #: Its name under `where` in a `known` entry.
    axis: ClassVar[str] = ""
    #: What it brings about also happens in other cases, by chance.
    is_erratic: ClassVar[bool] = False
    #: Its case cannot be run again in the same process, or only at great cost.
    runs_once: ClassVar[bool] = False

    def __str__(self) -> str:
        """In the name of a case."""
        return f"{self.target}: {self.value}" if self.target else f"{self.axis.replace('_', ' ')} {self.value}"

    def axes(self) -> dict[str, Any]:
        if not self.axis:
            return {}
        return {self.axis: self.value} | ({f"{self.axis}_of": self.target} if self.target else {})

    @property
    def phrase(self) -> str:
        """It follows "when" in a fault's title."""
        raise NotImplementedError

    @property
    def general_phrase(self) -> str:
        """Without the name of its target, so that it is the same for any function."""
        return self.phrase

    @property
    def cause(self) -> str:
        """Variations that one mistake would get wrong together have the same, such as the layouts of one input."""
        return self.axis

    @property
    def growth(self) -> float:
        """Where the case fails anyway, it is a cause of its own if it makes the error this many times as large."""
        return math.inf

    @property
    def is_rare(self) -> bool:
        """Whether ordinary code never meets it."""
        return False

    @property
    def oddness(self) -> float:
        """Of the variations with one cause, the least odd that fails gives a fault its title."""
        return 0


Kind = TypeVar("Kind", bound=Variation)


@dataclass(frozen=True)
class Case:
    """The `family` is the part of a check's name that says what the case was planned to try."""

    dtype: str
    dimensions: tuple[tuple[str, int], ...] = ()
    variations: tuple[Variation, ...] = ()
    family: str = field(default="sizes", compare=False)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(self.dimensions)

    @property
    def name(self) -> str:
        sizes = ",".join(f"{name}={size}" for name, size in self.dimensions)
        return " ".join(filter(None, [sizes, "; ".join(filter(None, map(str, self.variations)))]))

    def resized(self, sizes: Mapping[str, int]) -> Self:
        return replace(self, dimensions=tuple({**self.sizes, **sizes}.items()))

    def sizes_unlike(self, other: "Case") -> dict[str, int]:
        theirs = other.sizes
        return {name: size for name, size in self.dimensions if size != theirs[name]}

    def varied(self, *variations: Variation, family: str = "") -> Self:
        return replace(self, variations=(*self.variations, *variations), family=family or self.family)

    def without(self, *variations: Variation) -> Self:
        return replace(self, variations=tuple(each for each in self.variations if each not in variations))

    def without_cause(self, cause: str) -> Self:
        return self.without(*(each for each in self.variations if each.cause == cause))

    def each(self, kind: type[Kind]) -> list[Kind]:
        return [variation for variation in self.variations if isinstance(variation, kind)]

    @property
    def runs_once(self) -> bool:
        return any(variation.runs_once for variation in self.variations)
