"""A case: a short training run, and the question that is asked of it. Plain data, as it crosses between processes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.results import Outcome, Severity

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


@dataclass(frozen=True)
class Cause:
    """Why a case would fail. Cases that share a `key` fail by one fault. `when` ends that fault's title."""

    key: str
    when: str = ""
    severity: Severity = "wrong"
    #: The title, if the fault is not a wrong update.
    title: str = ""


ORDINARY = Cause("ordinary", "at ordinary settings")

Question = Literal[
    "overall error",  # against the reference, over all elements
    "worst error",  # against the reference, in the worst element
    "bias",  # against the reference, on average
    "finite",  # all that is left of those three without a reference
    "same",  # as in the control, which the candidate runs too
    "simulated steps",
    "idle weights",
    "idle state",
    "gradients unchanged",
    "huge",
]
ACCURACY_QUESTIONS: tuple[Question, ...] = ("overall error", "worst error", "bias")


@dataclass(frozen=True)
class Case:
    """`check` is its check's name without the optimizer's label."""

    check: str
    name: str
    question: Question
    scenario: Scenario
    cause: Cause
    #: The keys of simpler causes. If one of those is at fault too, it explains this case's failure.
    explained_by: tuple[str, ...] = ()
    where: dict[str, Any] = field(default_factory=dict)
    #: For `same`: the run to compare with, and the relative error that is allowed.
    control: Scenario | None = None
    leeway: float = 0.0
    #: Where the simulator's error is taken, if not in this scenario.
    simulated_in: Scenario | None = None
    #: How far the update moves if the option under test is ignored. A wider limit makes the case vacuous.
    effect: float | None = None
    may_refuse: bool = False
    #: Set if planning has already shown that running the case would tell nothing.
    settled: tuple[Outcome, str] | None = None

    @property
    def title(self) -> str:
        return f"{self.check}: {self.name}" if self.name else self.check


@dataclass(frozen=True)
class Habits:
    """What the callables need, which a reproducer must do too."""

    takes_names: tuple[str, ...] = ()
    returns_list: bool = False
    has_modes: bool = False


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    habits: Habits
    notes: list[str]
