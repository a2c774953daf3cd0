"""One tensor argument, as a job file or `inputs=` describes it. No torch here: the runner validates with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from jobrunner.base.errors import suggest

from . import expressions

GRAD_OUTPUT = "grad_output"
Effort = Literal["quick", "normal", "thorough"]
InputDtype = Literal["fp32", "bf16", "fp16", "fp8", "bool", "uint8", "int8", "int32", "int64"]
FLOAT_DTYPES = ("fp32", "bf16", "fp16")
INTEGER_DTYPES = ("uint8", "int8", "int32", "int64")


@dataclass(frozen=True)
class Input:
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}

    #: Names, numbers or arithmetic on them, such as `[rows, width / 2]`.
    shape: list[str] | None = None
    #: Integers from 0 to below this size.
    below: str | None = None
    #: Further integers to plant, such as `[-100]`.
    also: list[int] = field(default_factory=list)
    #: Sorted int32 offsets from 0 to this size, like `cu_seqlens`.
    offsets: str | None = None
    #: `[low, high]`, in place of normal values.
    range: list[float] | None = field(default=None, metadata={"min_length": 2, "max_length": 2})
    #: A fixed dtype.
    dtype: InputDtype | None = None
    #: Whether it gets a gradient.
    grad: bool = True
    #: Also try `None`.
    optional: bool = False

    def __post_init__(self) -> None:
        for size in self.sizes():
            expressions.names(size)
        if self.shape is None and not self.offsets:
            raise ValueError("an input needs a `shape`, or `offsets`")
        if self.below and self.offsets:
            raise ValueError("an input has `below` or `offsets`, not both")
        if (self.below or self.offsets) and (self.range or self.dtype not in (None, *INTEGER_DTYPES)):
            raise ValueError("an integer input (`below` or `offsets`) takes no `range`, and only an integer `dtype`")
        if self.also and not self.below:
            raise ValueError("`also` adds values to integers that have a `below`")
        if self.offsets and self.shape is not None and len(self.shape) != 1:
            raise ValueError("the shape of `offsets` is one size: one more than the number of segments")
        if self.range and (self.dtype == "bool" or self.range[0] > self.range[1]):
            raise ValueError("a `range` is [low, high], and a bool input has none")

    def sizes(self) -> list[str]:
        return [size for size in (*(self.shape or ()), self.below, self.offsets) if size is not None]


def size_names(inputs: Iterable[Input]) -> list[str]:
    """Those of the input with the most dimensions first, in its order."""
    ordered = sorted(inputs, key=lambda given: -len(given.shape or ()))
    return list(dict.fromkeys(name for given in ordered for size in given.sizes() for name in expressions.names(size)))


def check_names(used: Iterable[str], known: Sequence[str], problem: str) -> None:
    """Raises ValueError for the first name that is not known."""
    for name in used:
        if name not in known:
            raise ValueError(f"{problem} '{name}'; {suggest(name, known)}")


def check_settings(
    dtypes: Sequence[str] | None,
    sizes: Mapping[str, Sequence[int]],
    options: Mapping[str, Any],
    tolerance: Mapping[str, float],
) -> None:
    """Raises ValueError."""
    if dtypes == [] or any(min(listed, default=0) < 1 for listed in sizes.values()):
        raise ValueError("`dtypes` and each list of `sizes` need an entry, and a size is at least 1")
    check_names([*(dtypes or ()), *tolerance], FLOAT_DTYPES, "there is no dtype")
    for name, values in options.items():
        if isinstance(values, list) and not values:
            raise ValueError(f"the option '{name}' has no value to try; to pass an empty list, write [[]]")
    if any(not 0 <= share < 1 for share in tolerance.values()):
        raise ValueError("a tolerance is a relative error, from 0 to below 1")
