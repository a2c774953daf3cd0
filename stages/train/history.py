"""What is known of one arm under one seed. Plain data: it crosses from the arm's process to the stage's."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Phase = Literal["starting", "compiling", "waiting for the batch source", "training", "evaluating", "saving", "idle"]


class StepRow(NamedTuple):
    """One step. On a CPU, memory is read at the end of each turn only."""

    step: int
    loss: float
    grad_norm: float | None
    lr: float
    ms: float
    tokens_per_s: float
    memory_bytes: int | None
    allocator_retries: int | None


@dataclass
class History:
    """One run: one arm under one seed."""

    arm: str
    seed: int
    #: The stem of its files, and its line in charts.
    label: str
    phase: Phase = "starting"
    #: The step that is under way.
    step: int = 0
    rows: list[StepRow] = field(default_factory=list)
    #: The mean step time of each turn that neither warmed up nor compiled.
    turn_ms: list[float] = field(default_factory=list)
    #: The yardstick's time after each of those turns.
    yardsticks: list[float] = field(default_factory=list)
    #: (step, bytes) at the end of each turn since this process started.
    memory: list[tuple[int, int]] = field(default_factory=list)
    allocator: dict[str, int] = field(default_factory=dict)
    dynamo: dict[str, Any] = field(default_factory=dict)
    parameters: int = 0
    cuda_graph: bool = False
    resumed_at: int = 0
    weights_checksum: float | None = None
    batches_checksum: int | None = None
    first_val_loss: float | None = None
    val_loss: float | None = None
    note: str | None = None
    #: Why it stopped short. `not_finite` tells a NaN or an infinity from a crash or a hang.
    fault: str | None = None
    not_finite: bool = False

    @property
    def finished(self) -> bool:
        return self.val_loss is not None and not self.fault

    def absorb(self, news: dict[str, Any]) -> None:
        """Lists grow, and other fields are replaced."""
        for name, value in news.items():
            if isinstance(value, list):
                getattr(self, name).extend(value)
            else:
                setattr(self, name, value)
