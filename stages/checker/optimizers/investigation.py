"""Checking one variant of an optimizer, in rounds: the plan, the ordinary cases, the others, and shrinking."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from jobrunner.base.sketches import Sketch

from ..core.allowance import EXPLAINING, OUT_OF_TIME, STOPPED
from ..core.basics import Basics
from ..core.errors import NO_MEMORY
from ..core.investigation import Investigation, Reply, Rounds, Task
from ..core.results import Result, describe_cut
from . import accuracy, faults, judging, planning
from .audit import Audit
from .cases import ACCURACY_QUESTIONS, ORDINARY, Case, Habits, Plan
from .faults import Book, Failure
from .subject import Subject

_PLAN = "plan"
# An error beyond this is not taken for a loss by design.
_MOST_LOSS = 0.5
_TOLERANCE_MARGIN = 1.2


@dataclass(frozen=True)
class _Shrink:
    case: Case
    result: Result


def _rounded_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return float(f"{math.ceil(value / unit) * unit:.1g}")


def _why_not_run(case: Case, reply: Reply) -> str:
    """A case that the reference rejects was no case, and is not missed."""
    results = reply.results()
    if not results:
        return reply.why_unfinished
    lacked_room = results[0].outcome == "not run" and (results[0].detail == NO_MEMORY or case.question == "huge")
    return results[0].detail if lacked_room else ""


class OptimizerInvestigation(Investigation):
    """`load` returns the callables by their keys in `audit.refs`. The variants of a stage share one `book`."""

    def __init__(self, audit: Audit, load: Callable[[], Mapping[str, Callable[..., Any]]], book: Book) -> None:
        super().__init__(audit.label)
        self.audit, self._load, self._book = audit, load, book
        self._habits = Habits()
        self._failures: list[Failure] = []
        self._sketches: dict[str, Sketch] = {}
        self._basics = Basics()
        #: If ordinary updates are off and nothing says by how much they may be: that failure, and the like errors.
        self._lossy: Failure | None = None
        self._like_errors: list[float] = []

    def prepare(self) -> None:
        self._subject = Subject(self.audit, self._load())

    def perform(self, request: Any) -> Iterator[Any]:
        if request == _PLAN:
            yield planning.plan(self._subject)
        elif isinstance(request, _Shrink):
            yield _Shrink(*judging.shrink(self._subject, request.case, request.result))
        else:
            yield judging.announce(self.name, request)
            result, verdict = judging.judge(self._subject, request)
            sketch = judging.sketch(self._subject, request, verdict) if verdict else None
            yield from filter(None, [result, sketch])

    def rounds(self) -> Rounds:
        (reply,) = yield [Task(_PLAN, self.name)]
        if not reply.messages:
            self.give_up(f"finished/{self.name}", reply)
            return
        plan: Plan = reply.messages[0]
        self._habits = plan.habits
        self.findings.notes += plan.notes
        for case in plan.cases:
            if case.settled:
                outcome, detail = case.settled
                self.findings.add(replace(judging.announce(self.name, case), outcome=outcome, detail=detail))

        cases = [case for case in plan.cases if not case.settled]
        is_selected = self.findings.selection.has
        if not any(selected := [is_selected(judging.announce(self.name, case).check) for case in cases]):
            return
        cases = [case for case, wanted in zip(cases, selected, strict=True) if wanted or case.cause == ORDINARY]
        for case in cases:
            if case.cause == ORDINARY:  # one by one, as what they show decides how the others are read
                yield [Task(case, self.name)]
        yield [Task(case, self.name, alone=case.question == "huge") for case in cases if case.cause != ORDINARY]

        faults.assign_keys(self._failures)
        yield from self._shrink()
        self.findings.sketches += [self._sketches[case.title] for case in cases if case.title in self._sketches]
        self._conclude()

    def hear(self, task: Task, reply: Reply) -> None:
        case = task.request
        if not isinstance(case, Case):
            return
        why_not_run = _why_not_run(case, reply)
        self._basics.hear([case.check], why_not_run)
        if why_not_run:
            self.findings.cut[why_not_run][case.check] += 1
        else:
            self.findings.cases_run += 1
        if why_not_run not in ("", OUT_OF_TIME, STOPPED) and not reply.results():
            self.findings.leave_unjudged(f"a case was lost: {why_not_run}")
        for message in reply.messages:
            if isinstance(message, Sketch):
                self._sketches[case.title] = message
        for result in reply.results():
            self._add(case, result)

    def _add(self, case: Case, result: Result) -> None:
        if self._lossy and faults.is_like_ordinary(case, result, self._lossy.error):
            if case.cause.key not in planning.EXTREME_GRADIENTS:  # a tolerance should not hide a weakness there
                self._like_errors.append(result.data["error"])
            detail = f"off by {result.data['error']:.3g}, like {self._lossy.result.check}"
            result = replace(result, outcome="vacuous", detail=detail)
        if result.failed:
            self._failures.append(Failure(self.audit, self._habits, case, result))
            if not self._lossy and self._may_be_lossy(case, result):
                self._lossy = self._failures[-1]
                self._like_errors.append(self._lossy.error)
        self.findings.add(result)

    def _may_be_lossy(self, case: Case, result: Result) -> bool:
        if self.audit.has("simulator") or self.audit.tolerance or case.question not in ACCURACY_QUESTIONS:
            return False
        return case.cause == ORDINARY and result.outcome == "wrong" and result.data["error"] < _MOST_LOSS

    def _shrink(self) -> Rounds:
        keys = dict.fromkeys(failure.result.fault for failure in self._failures)
        telling = [faults.most_telling(each for each in self._failures if each.result.fault == key) for key in keys]
        chosen = [failure for failure in telling if judging.can_shrink(failure.case, failure.result)]
        replies = yield [Task(_Shrink(failure.case, failure.result), self.name, EXPLAINING) for failure in chosen]
        for failure, reply in zip(chosen, replies, strict=True):
            if reply.messages:
                failure.shrunk = (reply.messages[0].case, reply.messages[0].result)

    def _conclude(self) -> None:
        for reason, checks in self.findings.cut.items():
            self.findings.add_unfinished(f"finished/{self.name}", "not run", describe_cut(reason, checks))
        for why in self._basics.shortfalls():
            self.fall_short(why)
        self._require_a_judged_update()
        if self._lossy:
            self.findings.note(f"its updates are off by {self._lossy.error:.2g}; {self._advice()}")
            self._lossy.result.detail += f"; {self._advice()}"
        for fault in self._book.add(self.audit, self._failures):
            self.findings.add_fault(fault)

    def _advice(self) -> str:
        tolerance = _rounded_up(_TOLERANCE_MARGIN * max(self._like_errors))
        if tolerance >= accuracy.SHOWS_NOTHING:
            return "if it is lossy by design, name a `simulator`: a tolerance would have to be too wide to show much"
        return f"if it is lossy by design, name a `simulator` or set `tolerance: {tolerance:g}`"

    def _require_a_judged_update(self) -> None:
        """A reference that never runs, or a limit that anything would pass, must not leave a green audit."""
        plain = [result for result in self.findings.results if result.check == f"sizes/{self.name}"]
        is_judged = any(result.outcome == "passed" or result.failed for result in plain)
        if self.audit.has("reference") and plain and not is_judged and not self._lossy:
            remedy = "; name a `simulator` or a `tolerance`" if plain[0].outcome == "vacuous" else ""
            why = f"no update was judged: {plain[0].detail}{remedy}"
            self.findings.add(Result(f"judged/{self.name}", "vacuous", why))
            self.fall_short(why)
