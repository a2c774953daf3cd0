"""What each case of one subject gave, as the parent keeps it."""

from dataclasses import dataclass, replace

from ...internals.launches import is_compiling
from ..core.allowance import OUT_OF_TIME, STOPPED
from ..core.cases import Case
from ..core.investigation import Death, Reply
from . import refusals
from .facts import CaseFacts, KernelResult
from .outline import Outline
from .relations.options import Option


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
    results: list[KernelResult]
    facts: CaseFacts
    #: Why the case did not run to its end, unless that was the candidate's doing or the case was no case.
    why_not_run: str = ""
    #: Neither time nor memory ran short: its process ended, or it was given up.
    is_lost: bool = False

    @staticmethod
    def of(case: Case, reply: Reply, outline: Outline) -> "Entry":
        facts = next((message for message in reply.messages if isinstance(message, CaseFacts)), CaseFacts())
        sent = [message for message in reply.messages if isinstance(message, KernelResult)]
        results = [result for result in sent if result.outcome != "running"]
        is_unvetted, is_lost = refusals.is_unvetted(case, outline), False
        if reply.death and (running := [result for result in sent if result.outcome == "running"]):
            results.append(_after_a_death(running[-1], reply.death, outline))
            is_lost = running[-1].is_reference and not (results[-1].failed or is_unvetted or _compiles(reply.death))
        why_not_run = reply.cut or ("" if results else reply.why_unfinished)
        is_lost |= why_not_run not in ("", OUT_OF_TIME, STOPPED)
        if not (why_not_run or facts.ruled_out):
            why_not_run = next((result.detail for result in results if result.outcome == "not run"), "")
        if is_unvetted:
            results = [_doubted(result) if result.outcome in ("crashed", "hung") else result for result in results]
        return Entry(case, results, facts, why_not_run, is_lost)

    @property
    def failures(self) -> list[KernelResult]:
        return [result for result in self.results if result.failed]

    @property
    def only_lacked_memory(self) -> bool:
        return not self.failures and any(result.lacked_memory for result in self.results)

    @property
    def was_accepted(self) -> bool:
        return self.outcome("forward") not in (None, "refused") and not self.facts.ruled_out

    def is_worth_crossing(self, everywhere: set[tuple[str, str]]) -> bool:
        """A case with a fault of its own would only show it again. But one wrong option can hide a second fault."""
        is_path = self.facts.launches and not self.case.variations  # through Triton kernels, and worth any cost
        ran = ("passed", "wrong") if self.case.variations else ("passed", "wrong", "vacuous")
        if not (self.facts.is_worth_crossing or is_path) or self.outcome("forward") not in ran:
            return False
        own = [failure for failure in self.failures if failure.signature not in everywhere]
        is_only_a_gradient = all(failure.aspect == "backward" and failure.outcome == "wrong" for failure in own)
        return self.outcome("backward") != "refused" and (
            not own or bool(self.case.each(Option) and is_only_a_gradient)
        )

    def outcome(self, aspect: str) -> str | None:
        return next((result.outcome for result in self.results if result.aspect == aspect), None)


def _compiles(death: Death) -> bool:
    """A very wide block can take minutes."""
    return death.how == "stalled" and is_compiling(death.trace)


def _after_a_death(running: KernelResult, death: Death, outline: Outline) -> KernelResult:
    """A reference's death is not the candidate's. An error of the checker's own must not pass as either's."""
    if _compiles(death):
        return replace(running, outcome="not run", detail="Triton was still compiling at the `case_timeout`")
    if running.is_reference and death.how != "raised":
        side = "reference" if outline.has_reference else "plain call"
        return replace(running, outcome="not run", detail=f"the {side} ended: {death.reason}")
    return running.ended(death, running.who)


def _doubted(result: KernelResult) -> KernelResult:
    return replace(result, outcome="not run", detail=f"these arguments may be invalid: {result.detail}")
