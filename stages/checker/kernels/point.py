"""Where a case lies: its dtype, its sizes, and each way in which it departs from the plain call. No torch here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

#: The target of a change that applies to every input.
EVERY_INPUT = "inputs"
#: The value of the kind `config` at which the autotuner chooses, after trying them all.
TUNED = "tuned"
HUGE_FAMILIES = ("tall", "wide")
Kind = Literal["layout", "values", "option", "absent", "call", "after", "only_grad", "only_output", "config"]
#: Values of the kind `call`, beside no_grad, poisoned, repeat and twice.
AS_GIVEN, OTHER_MODE = "as given", "other mode"


@dataclass(frozen=True)
class Change:
    """`value` is a hashable JSON value. `target` is the argument that it applies to, if the kind has one."""

    kind: Kind
    value: Any
    target: str = ""

    def axes(self) -> dict[str, Any]:
        """As a narrow `known` entry names it."""
        if self.kind == "option":
            return {self.target: self.value}
        return {self.kind: self.value} | ({f"{self.kind}_of": self.target} if self.target else {})

    def __str__(self) -> str:
        if self.kind == "option":
            return f"{self.target}={self.value}"
        if self.kind == "after":
            return f"after {self.target}={self.value}" if self.target else "after a like call"
        if self.target:
            return f"{self.target}: {self.value}"
        return str(self.value) if self.kind == "call" else f"{self.kind.replace('_', ' ')} {self.value}"


@dataclass(frozen=True)
class Point:
    dtype: str
    dimensions: tuple[tuple[str, int], ...]
    changes: tuple[Change, ...] = ()

    @property
    def sizes(self) -> dict[str, int]:
        return dict(self.dimensions)

    @property
    def name(self) -> str:
        sizes = ",".join(f"{name}={size}" for name, size in self.dimensions)
        return " ".join(filter(None, [sizes, "; ".join(map(str, self.changes))]))

    def resized(self, sizes: Mapping[str, int]) -> "Point":
        return replace(self, dimensions=tuple({**self.sizes, **sizes}.items()))

    def with_changes(self, *changes: Change) -> "Point":
        return replace(self, changes=(*self.changes, *changes))

    def without(self, *changes: Change) -> "Point":
        return replace(self, changes=tuple(change for change in self.changes if change not in changes))

    def of_kind(self, *kinds: Kind) -> list[Change]:
        return [change for change in self.changes if change.kind in kinds]

    def value_of(self, kind: Kind) -> Any:
        return next((change.value for change in self.changes if change.kind == kind), None)


@dataclass(frozen=True)
class Case:
    """The `family` is the part of the check's name that says what the case tries."""

    family: str
    point: Point

    @property
    def is_first_call(self) -> bool:
        return self.family == "cold" and not self.point.changes


def check_name(aspect: str, subject: str, case: Case) -> str:
    family = f"/{case.family}" if aspect in ("forward", "backward") else ""
    return f"{aspect}/{subject}{family}/{case.point.dtype}"
