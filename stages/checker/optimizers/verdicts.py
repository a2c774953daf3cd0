"""The answer to a case's question, and the runs of the references that it rests on."""

from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from ..core import errors
from ..core.results import Outcome
from .cases import Scenario
from .playing import play
from .subject import Observation, Side, Subject

NOT_FINITE = "the weights become NaN or infinite"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    detail: str
    #: Relative errors of the update.
    error: float | None = None
    allowed: float | None = None
    where: dict[str, Any] = field(default_factory=dict)
    #: The candidate's update, for a sketch, and the share of it that rounding explains.
    update: Tensor | None = None
    rounding: float = 0.0


class NotRun(Exception):
    """The reference or the simulator raised, which says nothing about the candidate."""


def play_reference(subject: Subject, side: Side, scenario: Scenario) -> Observation:
    """The truth gets plain layouts, as a reference may have a fault of its own with others."""
    scenario = replace(scenario, candidate_options={}, transposed="" if side == "truth" else scenario.transposed)
    try:
        return play(subject, side, scenario)
    except Exception as error:
        who = "the simulator" if side == "simulator" else "the reference"
        raise NotRun(f"{who} raised {errors.describe(error)}") from error
