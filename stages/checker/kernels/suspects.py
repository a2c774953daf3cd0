"""Following a subject's failures to their causes, and those to faults that are proven, as the failures come in."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..core.allowance import EXPLAINING
from ..core.cases import Case, Variation
from ..core.investigation import Rounds, Task
from ..core.results import Fault, Findings
from ..faults.causes import Cause, Explainer, Search
from ..faults.describing import describe
from ..faults.failures import CaseResult
from . import guesses, proving
from .entries import Entry
from .execution.variation import uses_given_values
from .facts import KernelResult
from .outline import Outline
from .proving import Suspect
from .relations import RELATIONS, sizes


@dataclass(frozen=True)
class Standard:
    """What a fault must meet.

    With `confirm`, it counts only if it shows again in a new process. `is_isolated` says that tasks can have new
    processes at all. `confirmed` has the keys of faults that need no second proof, and namesakes may share it.
    With `keeps_recorded_values`, a fault that made-up values do not show gets a reproducer on the recorded ones.
    """

    confirm: bool = False
    is_isolated: bool = True
    confirmed: set[str] = field(default_factory=set)
    keeps_recorded_values: bool = False


class Suspects:
    """`task_for` makes the task of a case, given its tier and traits. `tries` bounds the further cases of a cause."""

    def __init__(
        self,
        name: str,
        outline: Outline,
        findings: Findings,
        standard: Standard,
        task_for: Callable[..., Task],
        tries: int,
        keeps_given: bool,
    ) -> None:
        self._name, self._outline, self._findings, self._standard = name, outline, findings, standard
        self._task_for, self._keeps_given = task_for, keeps_given
        self._explainer = Explainer(self, tries)
        self._all: list[Suspect] = []
        self._misfits: list[Suspect] = []
        self._entries_seen = 0
        #: Whether failures are reported only once their cause is known, because they may yet be withdrawn.
        self.holds_failures_back = standard.confirm or outline.is_unvetted

    def plain(self, dtype: str | None = None) -> Case:
        return self._outline.plain(dtype)

    def smaller(self, case: Case, name: str) -> list[Case]:
        values = [] if uses_given_values(case) else sorted(sizes.choices(self._outline, name))
        cases = (case.resized({name: value}) for value in values if value < case.sizes[name])
        return [each for each in cases if self._outline.shapes.are_valid(each.sizes)]

    def contrasts(self, failure: CaseResult) -> Iterator[tuple[Variation, Variation]]:
        assert isinstance(failure, KernelResult)
        return (pair for relation in RELATIONS for pair in relation.contrasts(self._outline, failure))

    def run(self, case: Case, essential: bool = False) -> Search[Sequence[CaseResult] | None]:
        (reply,) = yield [self._task_for(case, EXPLAINING, essential=essential)]
        return None if reply.cut else Entry.of(case, reply, self._outline).results

    def _described(self, cause: Cause, shown: CaseResult | None = None) -> Fault:
        return describe(self._name, replace(cause, smallest=shown or cause.smallest), self._explainer.ledger)

    def follow_up(self, entries: Sequence[Entry]) -> Rounds:
        """`entries` only grows from one call to the next."""
        new, self._entries_seen = entries[self._entries_seen :], len(entries)
        self._explainer.ledger |= {entry.case: entry.results for entry in new}
        yield from self._explainer.explain(entry.case for entry in new if self._has_selected_failure(entry))
        suspects = [Suspect(cause, self._described(cause)) for cause in self._explainer.causes[len(self._all) :]]
        self._all += suspects
        for suspect in suspects:
            if tied := (
                yield from guesses.size_tied_to_another(suspect.cause, self._outline, partial(self.run, essential=True))
            ):
                suspect.doubt = f"{tied} seems tied to another size, so these arguments may be invalid"
                self._misfits.append(suspect)
        for suspect in suspects:
            suspect.doubt = suspect.doubt or self._doubt_from_a_misfit(suspect)
        yield from self._prove([suspect for suspect in suspects if not suspect.doubt])
        for suspect in self._all:
            self._release_failures(suspect)
        for suspect in suspects:
            if not suspect.doubt:
                self._findings.add_fault(suspect.fault)  # at once: the stage may not live to the subject's end

    def report(self) -> None:
        """Each is described again, now that all its failures are known."""
        for suspect in self._all:
            if suspect.doubt:
                for failure in suspect.cause.failures:
                    failure.outcome = "not run"  # so that the coverage counts it as unjudged
                continue
            first, cause = suspect.fault, suspect.cause
            # On made-up values an error has another size, and the fault must state the one that its script prints.
            is_scripted = first.reproducer and suspect.shown and suspect.shown.origin == suspect.case
            fault = self._described(cause, suspect.shown if is_scripted else None)
            why = "" if first.reproducer else first.why_no_reproducer
            self._findings.add_fault(replace(fault, key=first.key, reproducer=first.reproducer, why_no_reproducer=why))

    def _doubt_from_a_misfit(self, suspect: Suspect) -> str:
        """Where the shapes do not fit, one stray write can spoil anything else in the same case."""
        points = {failure.origin for failure in suspect.cause.failures}
        for misfit in self._misfits:
            if points <= {failure.origin for failure in misfit.cause.failures}:
                return misfit.doubt
        return ""

    def _has_selected_failure(self, entry: Entry) -> bool:
        return any(self._findings.selection.has(failure.check) for failure in entry.failures)

    def _prove(self, suspects: list[Suspect]) -> Rounds:
        standard = self._standard

        def unproven() -> list[Suspect]:
            """Asked before each step, since a namesake may have got there first."""
            return [suspect for suspect in suspects if suspect.fault.key not in standard.confirmed]

        def in_a_new_process(case: Case) -> Task:
            return self._task_for(case, EXPLAINING, fresh=True, essential=True)

        failures = yield from proving.failures_to_show(unproven(), self._outline, self._task_for)
        yield from self._add_reproducers(failures, makes_up=True)
        tried = unproven()
        if standard.is_isolated:
            yield from proving.try_reproducers(tried)
        yield from self._fall_back_on_recorded_values([suspect for suspect in tried if suspect.is_private])
        if standard.confirm:
            yield from proving.replay(unproven(), self._outline, in_a_new_process)
        for suspect in suspects:
            if suspect not in tried:
                suspect.fault.reproducer = None
        for suspect in unproven():
            if standard.confirm and not suspect.was_seen_again:
                suspect.doubt = "a failure did not recur in a new process"
            elif guesses.may_be_a_misfit(
                suspect.cause, self._outline, suspect.has_script_passed and not suspect.is_private
            ):
                suspect.doubt = "it fails at sizes that may not fit each other"
            if suspect.doubt:
                self._findings.leave_unjudged(f"{suspect.doubt} ({suspect.fault.title})")
            else:
                standard.confirmed.add(suspect.fault.key)

    def _add_reproducers(self, failures: dict[Suspect, KernelResult], *, makes_up: bool) -> Rounds:
        titles = {suspect: self._described(suspect.cause, failure).title for suspect, failure in failures.items()}
        lane = self._outline.plain().dtype
        yield from proving.add_reproducers(failures, titles, self._keeps_given, lane, makes_up=makes_up)

    def _fall_back_on_recorded_values(self, private: list[Suspect]) -> Rounds:
        for suspect in private:
            suspect.was_seen_again = False  # made-up values may be invalid, so they prove nothing
            if self._outline.is_module:
                suspect.fault.why_no_reproducer = "a script would have to hold the recorded module and its weights"
        lacking = [suspect for suspect in private if not (suspect.fault.reproducer or self._outline.is_module)]
        if not self._standard.keeps_recorded_values:
            for suspect in lacking:
                suspect.fault.why_no_reproducer = proving.ONLY_ON_RECORDED_VALUES
            return
        yield from self._add_reproducers({suspect: suspect.smallest for suspect in lacking}, makes_up=False)
        if self._standard.is_isolated:
            yield from proving.try_reproducers(lacking)

    def _release_failures(self, suspect: Suspect) -> None:
        for failure in suspect.cause.failures[suspect.failures_released :]:
            if suspect.doubt:
                # A copy, so that later failures of the same cause are still seen to be like this one.
                self._findings.add(replace(failure, outcome="not run", detail=f"{suspect.doubt}: {failure.detail}"))
                continue
            failure.fault = suspect.fault.key
            if suspect.cause.is_erratic:
                failure.errors, failure.is_erratic = dict.fromkeys(failure.errors, math.inf), True
            if self.holds_failures_back:
                self._findings.add(failure)
        suspect.failures_released = len(suspect.cause.failures)
