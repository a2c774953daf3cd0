"""What a case showed, as data. Words are made from it, and never read back."""

import math
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..core import errors
from ..core.cases import Case
from ..core.investigation import Death
from ..core.results import Result, Severity
from ..core.withholding import GAP
from . import locations

# Up to this many times its limit, an error may pass at the next size or on the next draw.
_SLIGHT = 3
_TITLE_CHARS = 120
#: From here on, a relative error is a multiple and no longer a percentage.
TIMES_FROM = 9.5


@dataclass(frozen=True)
class Symptom:
    """A way to fail. Only failures with the same symptom can have one cause.

    One that `names_its_cause`, as an exception does, is one fault whatever sets it off. One that `is_inherited` follows
    from a wrong forward pass. One that `needs_its_dtype` is not looked for in others. `key` stands for the name in a
    fault's key, and `words` are those that only its messages have.
    """

    name: str
    severity: Severity = "wrong"
    names_its_cause: bool = False
    is_inherited: bool = False
    needs_its_dtype: bool = False
    key: str = ""
    words: str = ""


@dataclass(frozen=True)
class Defect:
    """What is wrong with one tensor. `statement` begins a fault's title, and `detail` has the figures.

    `error` is relative to `scale`, and infinite where no number describes it. `excess` is the error over its limit.
    `evidence` is whatever the relation that found it needs for a reproducer.
    """

    tensor: Hashable
    statement: str
    detail: str
    error: float = math.inf
    excess: float = math.inf
    is_finite: bool = True
    evidence: Any = None
    scale: float = 1.0


@dataclass
class CaseResult(Result):
    """`aspect` is the first part of the check's name. A failure is named after its first defect."""

    origin: Case = field(default=Case(""))
    aspect: str = ""
    symptom: Symptom = Symptom("")
    defects: tuple[Defect, ...] = ()
    location: str | None = None

    @property
    def tensors(self) -> set[Hashable]:
        return {defect.tensor for defect in self.defects}

    @property
    def signature(self) -> tuple[str, str]:
        return self.aspect if self.outcome == "wrong" else self.outcome, self.symptom.name

    @property
    def is_slight(self) -> bool:
        return all(defect.excess < _SLIGHT for defect in self.defects)

    def is_like(self, other: "CaseResult") -> bool:
        return self.signature == other.signature and bool(self.tensors & other.tensors)

    def about(self, tensors: Collection[Hashable]) -> Self:
        """The same failure, with only these of its tensors."""
        defects = tuple(defect for defect in self.defects if defect.tensor in tensors)
        return replace(
            self, defects=defects, detail=self.detail if defects[0] is self.defects[0] else defects[0].detail
        )

    def wrong(self, symptom: Symptom, defects: Sequence[Defect], **fields: Any) -> Self:
        sizes = {str(defect.tensor): defect.error for defect in defects}
        given: dict[str, Any] = {"detail": defects[0].detail, "errors": sizes} | fields
        return replace(self, outcome="wrong", symptom=symptom, defects=tuple(defects), **given)

    def raised(self, error: BaseException, who: str, withheld: Collection[str] | None = None) -> Self:
        """`who` is the subject of a sentence, such as "the backward pass"."""
        detail, is_fatal = errors.describe(error, withheld), errors.is_device_fault(error)
        location, function = locations.of_exception(error)
        # A fault on the device surfaces in whichever call comes next, so its place and its reporter mean nothing.
        name = "error of the device" if is_fatal else f"{_template(detail)} in {function}"
        short = detail if len(detail) <= _TITLE_CHARS else f"{detail[:_TITLE_CHARS].rpartition(' ')[0]} …"
        return replace(
            self,
            outcome="crashed",
            detail=detail,
            traceback=errors.trace(error, withheld),
            exception="fatal" if is_fatal else type(error).__name__,
            symptom=Symptom(name, "crash", names_its_cause=not is_fatal),
            defects=(Defect("", f"{who} raises {short}", detail, evidence=type(error).__name__),),
            location=self.location if is_fatal else location or self.location,
        )

    def ended(self, death: Death, who: str) -> Self:
        """Its process died or hung, or the checker itself raised."""
        effects = {"stalled": "hangs", "raised": f"could not be judged ({death.reason})"}
        effect = effects.get(death.how, f"ends the process ({death.reason.partition(';')[0]})")
        return replace(
            self,
            outcome="hung" if death.how == "stalled" else "crashed",
            detail=death.reason,
            traceback=death.trace,
            data={"stack": death.trace[:4000]} if death.trace and death.how != "raised" else {},
            exception="fatal" if death.how == "died" else death.exception,
            symptom=Symptom(_template(death.reason), "crash", names_its_cause=death.how == "raised"),
            defects=(Defect("", f"{who} {effect}", death.reason),),
        )


def _template(message: str) -> str:
    """Without the numbers and dtypes, which differ from case to case."""
    text = re.sub(r"(?i)\b(b?float|half|double|fp|bf)\d*\b", "", message.replace(GAP, ""))
    return " ".join(re.sub(r"0x\w+|\[[^]]*\]|\([^)]*\)|[\d.]+", "", text).split())[:80]


#: The results of each case that has run.
Ledger = Mapping[Case, Sequence[CaseResult]]


def has_passed(ledger: Ledger, case: Case, aspect: str) -> bool:
    return any(result.aspect == aspect and result.outcome == "passed" for result in ledger.get(case, ()))


def amount(error: float) -> str:
    if error >= TIMES_FROM:
        return f"{float(f'{error:.2g}'):,.0f} times" if error < 1e6 else f"{error:.0e} times"
    return f"{float(f'{100 * error:.2g}'):g} %"


def amount_off(error: float) -> str:
    return f"{amount(error)} off"
