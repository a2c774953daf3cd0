"""What is to be checked, and what it is allowed to do."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .sources.inputs import Input


class Unusable(ValueError):
    """The description of a subject cannot be followed. The message says what to change."""


@dataclass(frozen=True)
class Call:
    """One example of valid arguments. `names` are those of the positional ones, if no signature tells them."""

    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    names: Sequence[str] = ()
    #: The tensors that stay on the CPU: by name, or all that are there now.
    on_cpu: Collection[str] = ()
    leaves_cpu_tensors: bool = False
    #: It was recorded, so its values must reach no result. Those that are no tensors have their stand-ins.
    is_private: bool = False
    #: The private strings that its objects and its module hold.
    texts: Collection[str] = ()
    #: Only the tensors that require a gradient get one, even if none does.
    marks_gradients: bool = False


@dataclass(frozen=True)
class Subject:
    """Its arguments come from one of `inputs`, `example` and `call`.

    With `builds_modules`, the candidate and the reference are factories of modules. `surrogate` says that the backward
    pass is not meant to be the derivative. `refs` says how a reproducer imports each callable, after the lines of
    `set_up`. One that `is_plain_torch` may be its own reference in float64.
    """

    candidate: Callable[..., Any]
    reference: Callable[..., Any] | None = None
    builds_modules: bool = False
    inputs: Mapping[str, Input] | None = None
    example: Callable[..., Any] | None = None
    call: Call | None = None
    sizes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    dtypes: Sequence[str] | None = None
    backward: bool = True
    in_place: Collection[str] = ()
    tolerance: Mapping[str, float] = field(default_factory=dict)
    huge: bool = False
    surrogate: bool = False
    layouts: bool = True
    autocast: str | None = None
    refs: Mapping[str, str] = field(default_factory=dict)
    set_up: Sequence[str] = ()
    is_plain_torch: bool = False

    def listed_options(self) -> dict[str, list[Any]]:
        """A list is swept, and anything else is the only value."""
        return {name: values if isinstance(values, list) else [values] for name, values in self.options.items()}
