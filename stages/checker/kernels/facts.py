"""What a worker sends back about one case of a kernel. Plain data."""

from dataclasses import dataclass, field

from jobrunner.base.sketches import Sketch

from ...internals.launches import Launch
from ..faults.failures import CaseResult
from ..numerics.compare import Blind
from .execution.tensors import TensorId


@dataclass
class KernelResult(CaseResult):
    """`flowing` has the shapes of the outputs that were given a gradient. While `is_reference`, a death is not the
    candidate's. `configs` is the most that an autotuner had, and `is_private` says that it has recorded values."""

    flowing: dict[TensorId, tuple[int, ...]] = field(default_factory=dict)
    is_reference: bool = False
    configs: int = 0
    is_private: bool = False

    @property
    def who(self) -> str:
        return "the backward pass" if self.aspect == "backward" else "the forward pass"


@dataclass
class CaseFacts:
    """All that a case showed beside its results. `ruled_out` says why it was no case."""

    launches: frozenset[Launch] = frozenset()
    kernels_nearby: frozenset[str] = frozenset()
    configs: int = 0
    has_backward: bool = True
    differentiable: tuple[str, ...] = ()
    output_rank: int = 0
    changed_inputs: tuple[str, ...] = ()
    is_worth_crossing: bool = True
    judged: set[TensorId] = field(default_factory=set)
    blind: dict[TensorId, Blind] = field(default_factory=dict)
    #: The least relative error that would have failed it. Only the plain case measures this.
    sensitivity: float = 0.0
    ruled_out: str = ""
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)
