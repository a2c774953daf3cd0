"""What each case of one subject gave, as the parent keeps it. No torch here."""

from dataclasses import dataclass, replace

from ...internals.launches import is_compiling
from ..core.allowance import OUT_OF_TIME, STOPPED
from ..core.errors import NO_MEMORY
from ..core.investigation import Reply
from . import refusals
from .evidence import CaseResult, Seen, Symptom
from .outline import Outline
from .point import Case

_MOST_CROSSED_ELEMENTS = 1 << 21


@dataclass(frozen=True)
class Run:
    """A request to run a case. With `keeps_given`, an example call's tensors are used as they are."""

    case: Case
    with_backward: bool
    keeps_given: bool
    is_made_up: bool = False


@dataclass
class Entry:
    case: Case
    results: list[CaseResult]
    seen: Seen
    #: Why the case did not run to its end, unless that was the candidate's doing or the case was no case.
    why_not_run: str = ""
    #: Neither time nor memory ran short: its process ended, or it was given up.
    is_lost: bool = False

    @staticmethod
    def of(case: Case, reply: Reply, outline: Outline) -> "Entry":
        seen = next((message for message in reply.messages if isinstance(message, Seen)), Seen())
        results = [result for result in reply.results() if isinstance(result, CaseResult)]
        why_not_run = reply.cut or ("" if results else reply.why_unfinished)
        is_lost = bool(why_not_run) and why_not_run not in (OUT_OF_TIME, STOPPED)
        if reply.death and results and results[-1].symptom is None and results[-1].failed:
            # A reference's death is not the candidate's. An error of the checker's own must not pass as either's.
            if reply.death.how == "stalled" and is_compiling(reply.death.trace):
                detail = "Triton was still compiling at the `case_timeout`"
                results[-1] = replace(results[-1], outcome="not run", detail=detail, traceback="")
            elif results[-1].is_reference and reply.death.how != "raised":
                side = "reference" if outline.has_reference else "plain call"
                results[-1] = replace(results[-1], outcome="not run", detail=f"the {side} ended: {reply.death.reason}")
                is_lost = not refusals.is_unvetted(case, outline)
            elif results[-1].is_reference:
                detail = f"it could not be judged: {reply.death.reason}"
                results[-1] = replace(results[-1], detail=detail, symptom=Symptom("raised"))
            else:
                stack = {"stack": reply.death.trace[:4000]} if reply.death.trace else {}
                results[-1] = replace(results[-1], symptom=Symptom("died"), data=stack)
        if not (why_not_run or seen.ruled_out):
            why_not_run = next((result.detail for result in results if result.outcome == "not run"), "")
        if refusals.is_unvetted(case, outline):
            results = [_doubted(result) if result.outcome in ("crashed", "hung") else result for result in results]
        return Entry(case, results, seen, why_not_run, is_lost)

    @property
    def failures(self) -> list[CaseResult]:
        return [result for result in self.results if result.failed]

    @property
    def only_lacked_memory(self) -> bool:
        return not self.failures and any(result.detail == NO_MEMORY for result in self.results)

    @property
    def was_accepted(self) -> bool:
        return self.outcome("forward") not in (None, "refused") and not self.seen.ruled_out

    def is_worth_crossing(self, everywhere: set[tuple[str, ...]]) -> bool:
        """A case with a fault of its own would only show it again. But one wrong option can hide a second fault."""
        if self.seen.largest > _MOST_CROSSED_ELEMENTS and not self.seen.launches:
            return False  # a path through Triton kernels is worth its cost
        ran = ("passed", "wrong", "vacuous") if self.case.family == "sizes" else ("passed", "wrong")
        if self.outcome("forward") not in ran or self.outcome("backward") == "refused":
            return False
        own = [failure for failure in self.failures if failure.looks not in everywhere]
        is_only_a_gradient = all(failure.aspect == "backward" and failure.outcome == "wrong" for failure in own)
        return not own or (self.case.family == "options" and is_only_a_gradient)

    def outcome(self, aspect: str) -> str | None:
        return next((result.outcome for result in self.results if result.aspect == aspect), None)


def _doubted(result: CaseResult) -> CaseResult:
    return replace(result, outcome="not run", detail=f"these arguments may be invalid: {result.detail}", symptom=None)
