"""What a worker sends back about one case. Plain data, and no torch."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Literal

from jobrunner.base.sketches import Sketch

from ...internals.launches import Launch
from ..core.results import Result
from ..core.withholding import GAP
from .point import Case, Point

Aspect = Literal["forward", "backward", "output_type", "inputs_unchanged", "grad_output_unchanged"]
Flaw = Literal[
    "numbers", "quotient", "idle output", "shape", "no gradient", "dtype", "changed", "stray write", "raised", "died"
]
#: Words that only the messages of the flaw `quotient` have.
FROM_THE_SLOPE = "from the slope of the forward pass"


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
class Defect:
    """What is wrong with one tensor. `effect` completes a sentence that begins with its name."""

    tensor: str
    effect: str
    detail: str
    measure: Measure = Measure()
    error: float = math.inf


@dataclass(frozen=True)
class Symptom:
    """How a case failed. The first defect is the one that a fault is named after."""

    flaw: Flaw
    defects: tuple[Defect, ...] = ()
    #: Only a little over the limit.
    is_slight: bool = False

    @property
    def tensors(self) -> set[str]:
        return {defect.tensor for defect in self.defects}

    @property
    def is_not_finite(self) -> bool:
        return any(defect.effect in ("is NaN", "is infinite") for defect in self.defects[:1])


@dataclass
class CaseResult(Result):
    """`flowing` has the shapes of the outputs that were given a gradient. While `is_reference`, a death is not the
    candidate's. `is_tuned` says that an autotuned kernel ran, and `is_private` that the case has recorded values."""

    aspect: Aspect = "forward"
    origin: Case | None = None
    symptom: Symptom | None = None
    flowing: dict[str, tuple[int, ...]] = field(default_factory=dict)
    is_reference: bool = False
    is_tuned: bool = False
    is_private: bool = False

    def __post_init__(self) -> None:
        if self.symptom and not self.errors:
            self.errors = {defect.tensor: defect.error for defect in self.symptom.defects}

    @property
    def point(self) -> Point:
        assert self.origin
        return self.origin.point

    @property
    def failure(self) -> Symptom:
        assert self.symptom
        return self.symptom

    @property
    def looks(self) -> tuple[str, ...]:
        """What two failures must share to be the same. In an error's message, numbers and dtypes may differ."""
        if self.outcome == "wrong":
            return (self.aspect, self.failure.flaw)
        # A fault on the device surfaces in whichever call comes next, be it torch's or Triton's.
        text = self.detail.replace("RuntimeError: Triton Error [CUDA]", "AcceleratorError: CUDA error")
        text = re.sub(r"(?i)\b(b?float|half|double|fp|bf)\d*\b", "", text)
        return (
            self.outcome,
            " ".join(re.sub(r"0x\w+|\[[^]]*\]|\([^)]*\)|[\d.]+", "", text.replace(GAP, "")).split())[:80],
        )

    def about(self, tensors: set[str]) -> "CaseResult":
        """The same failure, with only these of its tensors."""
        defects = tuple(defect for defect in self.failure.defects if defect.tensor in tensors)
        if defects[:1] == self.failure.defects[:1]:
            return replace(self, symptom=replace(self.failure, defects=defects))
        return replace(self, detail=defects[0].detail, symptom=replace(self.failure, defects=defects))


@dataclass
class Seen:
    """All else that a case showed. `blind` says why a tensor showed nothing; `ruled_out`, why the case was no case."""

    launches: frozenset[Launch] = frozenset()
    kernels_nearby: frozenset[str] = frozenset()
    configs: int = 0
    differentiable: tuple[str, ...] = ()
    output_rank: int = 0
    #: An estimate of the elements in the largest intermediate result, for a case with a large size.
    largest: int = 0
    changed_inputs: tuple[str, ...] = ()
    judged: set[str] = field(default_factory=set)
    blind: dict[str, str] = field(default_factory=dict)
    ruled_out: str = ""
    has_backward: bool = True
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)
