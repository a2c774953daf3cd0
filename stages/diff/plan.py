"""What the stage asks of one run of the script."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from .observations import Suspect
from .tape import Key, Moment

#: Side a is recorded; b is handed a's values; a is handed them with a rounding's worth of noise; b runs by itself.
Role = Literal["record", "follow", "perturb", "free"]
#: For a script that sets none.
SEED = 0
PLAN_FILE, REPORT_FILE, REFUSAL_FILE, CLAIM_FILE = "plan.pickle", "report.pickle", "refusal.txt", "claimed"


@dataclass(frozen=True)
class Target:
    """A tensor to compute again, natively and in float64, on a copy of the module whose `call` made it.

    It is that call's output or its input's gradient, or else the input of its `child`, which is a relative name.
    """

    key: Key
    call: int
    child: str | None
    path: str


@dataclass(frozen=True)
class Plan:
    role: Role
    #: This run's own folder, and the one that has the tape.
    folder: Path
    tape_folder: Path
    steps: int
    disk_bytes: int
    #: A file that is older than this is the user's.
    began: float
    #: The run is stopped after this one, if not before.
    last_moment: Moment | None = None
    #: Modules that are compared as a whole, whatever is matched inside them.
    whole: frozenset[str] = frozenset()
    #: For `perturb`: what b was handed, what is to be measured, and the rounding of each call and weight to disturb.
    handed: frozenset[Key] = frozenset()
    suspects: tuple[Suspect, ...] = ()
    units: dict[int | str | None, float] = field(default_factory=dict)
    #: The same for the gradient that the optimizer is given, of each weight whose update is measured.
    gradient_units: dict[int | str, float] = field(default_factory=dict)
    targets: tuple[Target, ...] = ()

    @cached_property
    def measured(self) -> set[Key]:
        return {observation.key for observation, _ in self.suspects}
