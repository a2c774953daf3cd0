"""A short training run. Plain data, as it crosses between processes. Its repr is part of a sketch's digest."""

from dataclasses import dataclass, field
from typing import Any, Literal

Shape = tuple[int, ...]
MATRIX: Shape = (32, 128)
VECTOR: Shape = (4099,)

#: `pause` only goes to eval mode and back. `save` also writes a checkpoint, and `load` goes on in a new optimizer.
Event = Literal["change", "pause", "save", "load"]


@dataclass(frozen=True)
class Scenario:
    """The gradients are drawn beforehand and do not depend on the weights, so every side gets the same ones."""

    shapes: tuple[Shape, ...] = (MATRIX,)
    steps: int = 8
    #: Laid over the user's options.
    options: dict[str, Any] = field(default_factory=dict)
    #: Likewise, but for the candidate alone.
    candidate_options: dict[str, Any] = field(default_factory=dict)
    #: If set, the last parameter has a group of its own, with these options.
    own_group: dict[str, Any] = field(default_factory=dict)

    weight_scale: float = 1.0
    #: Weights lie between one and two times the scale, so that they all have the same spacing. Otherwise Gaussian.
    even_weights: bool = False

    gradient_scale: float = 1.0
    #: Each element keeps its sign, so that no update is a near-tie that rounding could tip. Otherwise Gaussian.
    steady: bool = False
    zero_steps: range = range(0)
    #: Most elements are zero, and half of the rows always are. As a `tensor`, the layout is sparse too.
    sparse: Literal["", "values", "tensor"] = ""

    #: In these steps, the last parameter has no gradient.
    absent_steps: range = range(0)
    #: Whether the last parameter is frozen.
    frozen: bool = False
    #: What of the last parameter is stored column by column.
    transposed: Literal["", "parameter", "gradient", "both"] = ""
    #: Steps happen inside the backward pass.
    release: bool = False

    #: These happen in order, before the step `event_step`. A `change` sets `changes` in every group.
    events: tuple[Event, ...] = ()
    event_step: int = 0
    changes: dict[str, Any] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.shapes, self.steps))
