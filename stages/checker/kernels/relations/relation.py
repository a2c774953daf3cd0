"""What a relation is: something that must be true of a kernel, with the cases that try it and the way to judge them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ....internals.launches import Launch
from ...core.cases import Case, Variation
from ...faults.failures import CaseResult
from ...numerics.compare import Verdict
from ..execution.call import Values
from ..execution.tensors import TensorId
from ..facts import CaseFacts, KernelResult
from ..outline import Outline
from ..sources.inputs import Effort

if TYPE_CHECKING:
    from ..examination import Examination

Verdicts = dict[TensorId, Verdict]


@dataclass(frozen=True)
class Planning:
    """What the cases of one dtype are planned from. It is the same in every run, so two runs name the same cases."""

    outline: Outline
    dtype: str
    effort: Effort
    first_call: CaseFacts = field(default_factory=CaseFacts)
    #: The dtypes whose first call was accepted.
    dtypes: Sequence[str] = ()
    #: For the later cases: the earlier ones that have no fault of their own, and what each right size launched.
    sound: Sequence[Case] = ()
    launches: Mapping[Case, frozenset[Launch]] = field(default_factory=dict)

    @property
    def plain(self) -> Case:
        return self.outline.plain(self.dtype)

    @property
    def is_first_dtype(self) -> bool:
        return self.dtype == (self.dtypes or [self.outline.plain().dtype])[0]


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Relation:
    #: The part of a check's name that each of its cases has.
    families: tuple[str, ...] = ()
    #: Those that depart from the plain case in one way, and those that are planned from what these showed.
    cases: Callable[[Planning], Iterable[Case]] = _nothing
    later_cases: Callable[[Planning], Iterable[Case]] = _nothing
    #: Given the tensors of a forward or a backward pass, and the earlier relations' verdicts on them. It edits those.
    judge: Callable[["Examination", Values, Verdicts], object] = _nothing
    #: Checks of its own for every case, by the first part of their name. Each finishes the result, or gives None.
    checks: Mapping[str, Callable[["Examination", KernelResult], CaseResult | None]] = field(default_factory=dict)
    #: Conditions that a failure may need though even the plain case has them, each with the variation that lifts it.
    contrasts: Callable[[Outline, KernelResult], Iterable[tuple[Variation, Variation]]] = _nothing
