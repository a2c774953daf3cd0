"""How a user's own module takes a sequence. No torch here: the runner validates with it."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Timeline:
    """The batch is the first axis that is not time. The output may also be pooled over time."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}

    #: The time axis of the first tensor argument and the first output.
    time_axis: int
    #: The argument that masks positions.
    mask: str | None = None
    #: The mask's value at a masked position, such as `true` or `-1e9`.
    masked: bool | float = False
    #: Later positions must not affect earlier ones.
    causal: bool = True
