"""What is known of one run. Plain data: it crosses from the arm's process to the stage's."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Phase = Literal["starting", "compiling", "waiting for the batch source", "training", "evaluating", "saving", "idle"]


class StepRow(NamedTuple):
    """One step. On a CPU, memory is read at the end of each turn only. A step that shared the device has no time."""

    step: int
    loss: float
    grad_norm: float | None
    lr: float
    ms: float | None
    tokens_per_s: float | None
    memory_bytes: int | None
    allocator_retries: int | None


class Score(NamedTuple):
    """The held-out loss after so much training."""

    step: float
    tokens: float
    loss: float


class Turn(NamedTuple):
    """What the stage tells an arm to do next."""

    until: int
    #: Whether it has the device to itself.
    alone: bool = True
    #: Whether it then takes its held-out loss.
    scored: bool = False


@dataclass
class History:
    """One run: one arm at one rate under one seed."""

    arm: str
    seed: int
    #: The stem of its files, and its line in charts.
    label: str
    #: Set if it is one of a sweep.
    rate: float | None = None
    phase: Phase = "starting"
    #: The step that is under way.
    step: int = 0
    rows: list[StepRow] = field(default_factory=list)
    tokens: int = 0
    scores: list[Score] = field(default_factory=list)
    #: The mean step time of each turn that it had to itself, and that neither warmed up nor compiled.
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
    #: The same on the tokens that choose a rate.
    first_tuning_loss: float | None = None
    tuning_loss: float | None = None
    note: str | None = None
    #: Why it stopped short. `not_finite` tells a NaN, an infinity or a blow-up from a crash or a hang.
    fault: str | None = None
    not_finite: bool = False
    #: Set if it crashed or hung: its traceback, if it left one.
    stack: str | None = None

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
