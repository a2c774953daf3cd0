"""How a user's own module takes a sequence. No torch here: the runner validates with it."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Timeline:
    """`time_axis` is that of the first tensor argument and of the first output. The batch is their first other axis.

    `mask` names an argument, and `masked` is its value at a position that is masked.
    """

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}

    time_axis: int
    mask: str | None = None
    masked: bool | float = False
    causal: bool = True
