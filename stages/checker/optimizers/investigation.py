"""Checking one variant of an optimizer, in rounds: the plan, the ordinary cases, the others, and their causes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from jobrunner.base.sketches import Sketch

from ..core.allowance import BASIC, EXPLAINING, OUT_OF_TIME, STOPPED
from ..core.basics import Basics
from ..core.cases import Case, Variation
from ..core.investigation import Investigation, Reply, Rounds, Task
from ..core.results import Fault, Result, describe_cut
from ..faults.causes import Explainer, Search
from ..faults.failures import CaseResult
from ..faults.merging import Variants
from . import faults, judging
from .audit import Audit
from .cases import LIKE_ORDINARY, MOST_STEPS, OptimizerCase, vacuous
from .planner import Plan
from .relations.accuracy import FIRST_RUN, OFF, ORDINARY, SHOWS_NOTHING
from .relations.effects import MAY_BE_DORMANT
from .subject import Subject

_TRIES_FOR_A_CAUSE = 12
_FEWER_STEPS = (3, 10)
# An ordinary error beyond the first is not taken for a loss by design. Beside a loss, one below the second always is.
_MOST_LOSS, _ALWAYS_A_LOSS = 0.5, 0.05
_TOLERANCE_MARGIN = 1.2


def _result_of(reply: Reply) -> CaseResult | None:
    sent = [message for message in reply.messages if isinstance(message, CaseResult)]
    if sent and reply.death:
        return sent[0].ended(reply.death, "it")
    return sent[1] if sent[1:] else None


def _is_judged(result: Result) -> bool:
    return result.outcome == "passed" or result.failed


class OptimizerInvestigation(Investigation):
    """`load` returns the callables by their keys in `audit.refs`. The investigations of a stage share `variants`."""

    def __init__(self, audit: Audit, load: Callable[[], Mapping[str, Callable[..., Any]]], variants: Variants) -> None:
        super().__init__(audit.label)
        self.audit, self._load, self._variants = audit, load, variants
        variants.expect(audit.name, audit.label)
        self._explainer = Explainer(self, _TRIES_FOR_A_CAUSE)
        self._failing: list[Case] = []
        self._sketches: dict[str, Sketch] = {}
        self._basics = Basics()
        #: If ordinary updates are off and nothing says by how much they may be: that failure, and the like errors.
        self._lossy: CaseResult | None = None
        self._like_errors: list[float] = []

    def prepare(self) -> None:
        self._subject = Subject(self.audit, self._load())
        # A CUDA context takes seconds. Counted in the first task, it would make a second worker look worth its start.
        torch.zeros((), device=self.audit.device)

    def perform(self, request: Any) -> Iterator[Any]:
        """A request is a case, or a function of the subject."""
        if isinstance(request, OptimizerCase):
            yield from judging.judge(self._subject, request)
        else:
            yield request(self._subject)

    def rounds(self) -> Rounds:
        (reply,) = yield [Task(judging.plan, self.name)]
        if not reply.messages:
            self.give_up(f"finished/{self.name}", reply)
            return
        plan: Plan = reply.messages[0]
        self.findings.notes += plan.notes
        self.findings.not_covered += plan.not_covered
        for case in plan.cases:
            if case.settled:
                self.findings.add(replace(case.announced(self.name), outcome=case.settled[0], detail=case.settled[1]))

        cases = [case for case in plan.cases if not case.settled]
        selected = [case for case in cases if self.findings.selection.has(case.announced(self.name).check)]
        if not selected:
            return
        for case in cases:
            if case.title in ORDINARY:  # one by one, as what they show decides how the others are read
                yield [Task(case, self.name)]
        # Under a budget, the options and other short runs try the most for their time.
        others = [case for case in selected if case.title not in ORDINARY]
        others.sort(
            key=lambda case: (not case.family.startswith("option/"), case.scenario.steps, len(case.start.shapes))
        )
        yield [Task(case, self.name, BASIC, alone=case.runs_once) for case in others]
        self.findings.sketches += [self._sketches[case.title] for case in cases if case.title in self._sketches]
        self._conclude()
        yield from self._explain(plan)
        if dormant := [result.case for result in self.findings.results if result.detail == MAY_BE_DORMANT]:
            self.findings.note(f"these options had no effect on its updates: {', '.join(sorted(dormant))}")

    def hear(self, task: Task, reply: Reply) -> None:
        case, result = task.request, _result_of(reply)
        if not isinstance(case, OptimizerCase) or task.tier == EXPLAINING:
            return
        # A case that the reference rejects was no case, and is not missed.
        why_not_run = (result.detail if result.lacked_memory else "") if result else reply.why_unfinished
        self._basics.hear([case.family], why_not_run)
        if why_not_run:
            self.findings.cut[why_not_run][case.family] += 1
        else:
            self.findings.cases_run += 1
        if why_not_run not in ("", OUT_OF_TIME, STOPPED) and not result:
            self.findings.leave_unjudged(f"a case was lost: {why_not_run}")
        if isinstance(sketch := reply.messages and reply.messages[-1], Sketch):
            self._sketches[case.title] = sketch
        if not result:
            return
        self._explainer.ledger[case] = [*self._explainer.ledger.get(case, ()), result]
        if case.title in ORDINARY and result.outcome == "passed":
            least = self.findings.sensitivity.get(case.dtype, math.inf)
            self.findings.sensitivity[case.dtype] = min(least, result.data["allowed"])
        result = self._unless_lossy(case, result)
        if result.failed:
            self._failing.append(case)
        self.findings.add(result)

    def _unless_lossy(self, case: OptimizerCase, result: CaseResult) -> CaseResult:
        """An optimizer that may be lossy by design fails once, and its like errors are left unjudged."""
        if result.outcome != "wrong" or result.symptom != OFF or self.audit.has("simulator") or self.audit.tolerance:
            return result
        error = result.data["error"]
        if not self._lossy and case.title in ORDINARY and error < _MOST_LOSS:
            self._lossy, self._like_errors = result, [error]
        elif self._lossy and error <= max(LIKE_ORDINARY * self._lossy.data["error"], _ALWAYS_A_LOSS):
            if case.scenario.gradient_scale == 1:  # a tolerance should not hide a weakness at the extremes
                self._like_errors.append(error)
            return vacuous(result, f"off by {error:.3g}, like {self._lossy.check}")
        return result

    def _advice(self) -> str:
        needed = _TOLERANCE_MARGIN * max(self._like_errors)
        unit = 10.0 ** math.floor(math.log10(needed))
        if (tolerance := math.ceil(needed / unit) * unit) >= SHOWS_NOTHING:
            return "if it is lossy by design, name a `simulator`: a tolerance would have to be too wide to show much"
        return f"if it is lossy by design, name a `simulator` or set `tolerance: {tolerance:.1g}`"

    def _conclude(self) -> None:
        for reason, checks in self.findings.cut.items():
            self.findings.add_unfinished(f"finished/{self.name}", "not run", describe_cut(reason, checks))
        for why in self._basics.shortfalls():
            self.fall_short(why)
        if self._lossy:
            self.findings.note(f"its updates are off by {self._lossy.data['error']:.2g}; {self._advice()}")
            self._lossy.detail += f"; {self._advice()}"
        # A reference that never runs, or a limit that anything would pass, must not leave a green audit.
        ran = [(faults.case_of(each), each) for results in self._explainer.ledger.values() for each in results]
        ordinary = [result for case, result in ran if case.title in ORDINARY]
        for plain in (ordinary, [result for case, result in ran if case.family == "sizes"]):
            if self.audit.has("reference") and plain and not any(map(_is_judged, plain)) and not self._lossy:
                remedy = "; name a `simulator` or a `tolerance`" if plain[0].outcome == "vacuous" else ""
                self.fall_short(why := f"no update was judged: {plain[0].detail}{remedy}")
                self.findings.add(Result(f"judged/{self.name}", "vacuous", why))
                break

    def _explain(self, plan: Plan) -> Rounds:
        ledger = self._explainer.ledger
        # Each wrong case is also run without each of its causes, so that none is put down to another on its looks.
        wrong = [case for case in self._failing if ledger[case][0].outcome == "wrong" and not case.runs_once]
        simpler = [case.without_cause(each.cause) for case in wrong for each in case.variations]
        unknown = [case for case in dict.fromkeys(simpler) if case not in ledger]
        replies = yield [Task(case, self.name, EXPLAINING) for case in unknown]
        ledger |= {
            case: [result] for case, reply in zip(unknown, replies, strict=True) if (result := _result_of(reply))
        }
        yield from self._explainer.explain(dict.fromkeys(self._failing))

        places = judging.Places()
        if self._failing:
            (reply,) = yield [Task(partial(judging.locate, scenario=plan.cases[0].scenario), self.name, essential=True)]
            places = reply.messages[0] if reply.messages else places
        found: list[tuple[Fault, tuple[float, ...]]] = []
        for cause in faults.without_consequences(self._explainer.causes):
            fault = faults.fault_of(self.audit, plan.interface, cause, ledger)
            fault.location = fault.location or places.of(cause.example)
            if any(other.key == fault.key for other, _ in found):  # as one error may be raised in two places
                fault.key += f" ({cause.example.symptom.name})"
            if self._lossy in cause.failures and self._advice() not in fault.detail:
                fault.detail += f"; {self._advice()}"
            for failure in cause.failures:
                failure.fault = fault.key
            found.append((fault, faults.oddness(cause.example)))
        self._variants.add(self.name, self.findings, found)

    def plain(self, dtype: str | None = None) -> Case:
        return Case(self.audit.dtype, (("steps", MOST_STEPS),))

    def smaller(self, case: Case, name: str) -> list[Case]:
        assert isinstance(case, OptimizerCase)
        return [case.resized({name: steps}) for steps in _FEWER_STEPS if steps < case.scenario.steps]

    def contrasts(self, failure: CaseResult) -> list[tuple[Variation, Variation]]:
        return []

    def run(self, case: Case) -> Search[Sequence[CaseResult] | None]:
        earlier = self._explainer.ledger.get(case, ())
        if any(result.symptom == FIRST_RUN for result in earlier):  # it has been run again already
            return earlier
        (reply,) = yield [Task(case, self.name, EXPLAINING)]
        return [result] if (result := _result_of(reply)) else None
