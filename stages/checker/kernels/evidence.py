"""What a worker sends back about one case. Plain data, and no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from jobrunner.base.sketches import Sketch

from ..results import Result
from .point import Case

Aspect = Literal["forward", "backward", "output_type", "inputs_unchanged", "grad_output_unchanged"]
Flaw = Literal["numbers", "quotient", "shape", "no gradient", "dtype", "changed", "stray write", "raised", "died"]


@dataclass(frozen=True)
class Measure:
    """How a reproducer tells the failure: the error's norm or sum in this part of the flat tensor is over `limit`."""

    start: int = 0
    stop: int | None = None
    limit: float = 0.0
    of_sum: bool = False
    #: The dtype in which the truth was computed, if not the case's own.
    wide: str = ""


@dataclass(frozen=True)
class Symptom:
    """How a case failed. `effect` completes a sentence about the first of the `tensors`."""

    flaw: Flaw
    tensors: tuple[str, ...] = ()
    effect: str = ""
    measure: Measure = Measure()


@dataclass
class CaseResult(Result):
    """`flowing` names the outputs that were given a gradient. While `is_reference`, a death is not the candidate's."""

    aspect: Aspect = "forward"
    origin: Case | None = None
    symptom: Symptom | None = None
    flowing: tuple[str, ...] = ()
    flowing_shapes: tuple[tuple[int, ...], ...] = ()
    is_reference: bool = False


@dataclass(frozen=True)
class Launch:
    """A Triton kernel, and the compile-time constants that its caller chose."""

    kernel: str
    constants: tuple[tuple[str, Any], ...]


@dataclass
class Seen:
    """All else that a case showed. `blind` says why a tensor showed nothing; `ruled_out`, why the case was no case."""

    launches: frozenset[Launch] = frozenset()
    kernels_nearby: frozenset[str] = frozenset()
    configs: int = 0
    differentiable: tuple[str, ...] = ()
    output_rank: int = 0
    changed_inputs: tuple[str, ...] = ()
    judged: set[str] = field(default_factory=set)
    blind: dict[str, str] = field(default_factory=dict)
    ruled_out: str = ""
    has_backward: bool = True
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)


def path_of(launches: frozenset[Launch]) -> frozenset[Launch]:
    """The launches without their block sizes: which kernels ran, and with which switches."""
    return frozenset(
        Launch(launch.kernel, tuple((name, value) for name, value in launch.constants if type(value) is not int))
        for launch in launches
    )
