"""The model that is to be checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import nn


@dataclass(frozen=True)
class Subject:
    """`origin` is a module, or a factory that takes the `options`, and that a reproducer imports by `ref`.

    A module that `is_borrowed` is copied, and any other is changed. If it `is_private`, no value of its weights may
    reach a result. One that `is_optional` is passed over in silence unless it turns out to be a language model.
    """

    origin: nn.Module | Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    ref: str | None = None
    dtypes: Sequence[str] | None = None
    backward: bool = True
    is_borrowed: bool = False
    is_private: bool = False
    is_optional: bool = False
