"""What one run of the script reports to the stage."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jobrunner.base.sketches import Sketch

from .tape import Key, ModuleFacts, Moment

Phase = Literal["input", "weights", "forward", "backward", "update"]
#: It has made its steps, has reached the last moment that a did, was about to save, or has filled its disk.
Stop = Literal["steps", "last", "save", "disk"]
PHASES: tuple[Phase, ...] = ("input", "weights", "forward", "backward", "update")


@dataclass(frozen=True)
class Difference:
    """Between two tensors. All are relative: `whole` to the norm, and the next two to the size of a row.

    `floor` is what the roundings of the result alone allow for the whole. `row` and `element` are the most by which one
    exceeds its own floor. `growth` is that of the norm. `bias` is that of an update, if chance cannot explain it.
    `is_another_draw` says that they are unrelated, yet have one mean and spread.
    """

    whole: float = 0.0
    floor: float = 0.0
    row: float = 0.0
    element: float = 0.0
    growth: float = 0.0
    bias: float = 0.0
    is_another_draw: bool = False


@dataclass(frozen=True)
class Place:
    """Where a tensor was seen. `module`, in a's names, is the one whose own code made it; `call` is that call's number.

    `what` completes a sentence about the module. `sharers` use the same weight. `child` and `path` are as for a
    `Target`, in this run's names.
    """

    step: int
    phase: Phase
    module: str
    what: str
    location: str | None = None
    call: int | None = None
    child: str | None = None
    path: str = ""
    sharers: tuple[str, ...] = ()
    unit: float = 0.0


@dataclass(frozen=True)
class Observation:
    """`order` is its position on the tape, and `source` the module that it enters or leaves there, or the weight.

    A `mismatch` says, in place of numbers, how the sides differ.
    """

    key: Key
    source: str
    order: int
    elements: int
    place: Place
    difference: Difference
    mismatch: str = ""
    #: One side has no such gradient.
    is_absent: bool = False


#: With the difference that it has inherited.
Suspect = tuple[Observation, float]


class Operation(NamedTuple):
    """One result inside a module. Its `moments` stay the same under any change of layout. `inputs` are earlier ones."""

    location: str | None
    source: str
    moments: tuple[float, ...]
    inputs: tuple[int, ...]


@dataclass(frozen=True)
class Evaluation:
    """Of a target, in one precision. `result` is the number of the operation that gave it."""

    sketch: Sketch
    operations: list[Operation]
    result: int | None


@dataclass(frozen=True)
class Inspection:
    """`error` is the relative distance between the two evaluations."""

    native: Evaluation
    wide: Evaluation
    error: float


@dataclass
class Report:
    #: Why the run was stopped, or nothing if it ran to its end.
    stop: Stop | None = None
    stop_detail: str = ""
    #: Its Python's environment, and the file and version of each top-level package that it imported.
    prefix: str = ""
    packages: dict[str, tuple[str, str]] = field(default_factory=dict)
    peak_gpu_bytes: int = 0
    moments: list[Moment] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    has_optimizer: bool = False
    seeds_itself: bool = False
    passes_left_out: int = 0
    #: Its own modules, by its own names, and the name in a of those that have one.
    modules: dict[str, ModuleFacts] = field(default_factory=dict)
    partners: dict[str, str] = field(default_factory=dict)
    #: Its own names of those that ran compiled, and of the optimizers that stepped.
    compiled: set[str] = field(default_factory=set)
    optimizers: list[str] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    #: The numbers of a's calls that it followed, and how many calls of each of its own modules it could not.
    followed: set[int] = field(default_factory=set)
    unmatched_calls: Counter[str] = field(default_factory=Counter)
    #: Those among them that neither a module around them nor a loss answers for.
    unmatched_outermost: set[str] = field(default_factory=set)
    #: Its parameters that have no partner, and those of a that have one.
    unmatched_weights: list[str] = field(default_factory=list)
    matched_weights: set[str] = field(default_factory=set)
    #: The modules, in a's names, that drew other random numbers than they did there.
    drew_differently: set[str] = field(default_factory=set)
    #: What could not be compared, and why.
    gaps: dict[str, str] = field(default_factory=dict)
    inspections: dict[Key, Inspection] = field(default_factory=dict)
