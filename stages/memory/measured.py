"""What is known of one rank of one variant. Plain data: it crosses from the rank's process to the stage's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Phase = Literal[
    "starting",
    "building the model",
    "the first forward and backward pass",
    "the first step",
    "a steady step",
    "saving a checkpoint",
    "ready",
    "the timed steps",
    "done",
]
#: What counts towards the bytes per parameter.
HELD_PARTS = ("params", "grads", "optimizer")


@dataclass
class Measured:
    phase: Phase = "starting"
    compiling: bool = False
    parameters: int = 0
    bytes: dict[str, int] = field(default_factory=dict)
    allocator: dict[str, int] = field(default_factory=dict)
    dynamo: dict[str, Any] = field(default_factory=dict)
    step_ms: list[float] = field(default_factory=list)
    #: The yardstick's time after each of those steps.
    yardsticks: list[float] = field(default_factory=list)
    #: (step, bytes) after each timed step.
    readings: list[tuple[int, int]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    note: str | None = None
    fault: str | None = None
    trace: str = ""
    out_of_memory: bool = False

    def absorb(self, news: Mapping[str, Any]) -> None:
        """`bytes` grows, and other fields are replaced."""
        for name, value in news.items():
            if name == "bytes":
                self.bytes.update(value)
            else:
                setattr(self, name, value)

    @property
    def bytes_per_param(self) -> float | None:
        if "optimizer" not in self.bytes:
            return None
        return sum(self.bytes[part] for part in HELD_PARTS) / self.parameters
