"""All the cases of one language model, and the faults that explain their failures."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...internals.hugging_face import is_causal_language_model
from ..core import errors
from ..core.allowance import BASIC, EXPLAINING, FOR_EVERY_SUBJECT, OUT_OF_TIME, STOPPED
from ..core.basics import Basics
from ..core.cases import Case, Variation
from ..core.investigation import Investigation, Reply, Rounds, Task
from ..core.results import Fault, Reproducer
from ..faults.causes import Cause, Explainer, Search
from ..faults.describing import describe
from ..faults.failures import CaseResult
from ..kernels.proving import exit_code_of
from . import judging, planning, reproducer
from .model import Model, built
from .planning import Plan
from .relations import RELATIONS
from .relations.relation import LanguageCase
from .subject import Subject

_TRIES_FOR_A_CAUSE = 4
#: A model of more bytes is loaded again, not kept, once its worker has turned to another subject.
_KEPT_BYTES = 1 << 26


@dataclass(frozen=True)
class _Planning:
    """The first request."""


class LanguageInvestigation(Investigation):
    """`env` goes into reproducers, which are tried in a new process if the tasks are isolated.

    One that `is_optional` stands beside a namesake that checks the same module as a kernel. It is silent unless
    `load` gives a language model, and leaves it to that one to say why the module could not be built.
    """

    def __init__(
        self,
        name: str,
        load: Callable[[], Subject],
        *,
        device: str,
        seed: int = 0,
        env: Mapping[str, str] | None = None,
        is_isolated: bool = True,
        is_optional: bool = False,
    ) -> None:
        super().__init__(name)
        self._load, self._device, self._seed = load, device, seed
        self._env, self._is_isolated, self._is_optional = dict(env or {}), is_isolated, is_optional
        self._model: Model | None = None
        self._has_nothing_to_check = False
        self._explainer = Explainer(self, _TRIES_FOR_A_CAUSE)
        self._basics = Basics()
        #: The relations that a limit of the model has been seen to rule out.
        self._excused: set[str] = set()

    def prepare(self) -> None:
        self._loaded()

    def set_aside(self) -> None:
        if self._model and sum(weight.nbytes for weight in self._model.module.parameters()) > _KEPT_BYTES:
            self._model = None

    def perform(self, request: Any) -> Iterator[Any]:
        if isinstance(request, Reproducer):
            self._model = None  # the script builds its own
            yield exit_code_of(request)
        elif not (model := self._loaded()):
            yield None
        elif isinstance(request, LanguageCase):
            yield from judging.judge(self.name, model, request)
        elif isinstance(request, reproducer.Write):
            yield reproducer.write(request, self.name, model, self._env)
        else:
            yield planning.plan(model)

    def _loaded(self) -> Model | None:
        if self._model or self._has_nothing_to_check:
            return self._model
        try:
            subject = self._load()
            module = built(subject, self._seed)
        except Exception:
            if not self._is_optional:
                raise
        else:
            if not self._is_optional or is_causal_language_model(module):
                self._model = Model(subject, module, self._device, self._seed)
        self._has_nothing_to_check = not self._model
        return self._model

    def rounds(self) -> Rounds:
        (reply,) = yield [Task(_Planning(), self.name, essential=self._is_optional)]
        if not reply.messages:
            self.give_up(f"finished/{self.name}", reply)
            return
        if reply.messages[0] is None:
            return
        self._plan: Plan = reply.messages[0]
        self.findings.not_covered += self._plan.not_covered
        for why in self._plan.unjudged:
            self.fall_short(why)
        # One at a time, so that one process holds the model.
        for tier, cases in ((BASIC, self._plan.basic), (FOR_EVERY_SUBJECT, self._plan.further)):
            for case in cases:
                is_selected = self.findings.selection.has(judging.announcement(self.name, case).check)
                if is_selected and case.relation not in self._excused:
                    yield from self._examine(case, tier)
        self._conclude()
        yield from self._explain()

    def hear(self, task: Task, reply: Reply) -> None:
        """Each round is one task, which `rounds` reads at once."""

    def _result_of(self, reply: Reply) -> CaseResult | None:
        if len(reply.messages) > 1:
            result: CaseResult = reply.messages[1]
        elif reply.messages and reply.death:
            result = reply.messages[0].ended(reply.death, RELATIONS[reply.messages[0].aspect].culprit)
        else:
            return None
        if result.failed and (excuse := self._plan.traits.excuses.get(result.aspect)):
            self._excused.add(result.aspect)
            return replace(result, outcome="refused", detail=excuse, errors={}, data={}, traceback="")
        return result

    def _examine(self, case: LanguageCase, tier: int) -> Rounds:
        (reply,) = yield [Task(case, self.name, tier)]
        result = self._result_of(reply)
        why_not_run = (result.detail if result.outcome == "not run" else "") if result else reply.why_unfinished
        if tier == BASIC:
            self._basics.hear([f"{case.relation} {case.name}".strip()], why_not_run)
        if why_not_run:
            self.findings.cut[why_not_run][case.relation] += 1
        else:
            self.findings.cases_run += 1
        if why_not_run not in ("", OUT_OF_TIME, STOPPED, errors.NO_MEMORY):
            self.findings.leave_unjudged(f"a case was lost: {why_not_run}")
        if result:
            self._explainer.ledger[case] = [result]
            self.findings.add(result)

    def _conclude(self) -> None:
        for why in self._basics.shortfalls():
            self.fall_short(why)
        by_relation: dict[str, list[CaseResult]] = defaultdict(list)
        for (result,) in self._explainer.ledger.values():
            by_relation[result.aspect].append(result)
        for name, results in by_relation.items():
            topic, blind = RELATIONS[name].topic, [each for each in results if each.outcome == "vacuous"]
            if len(blind) == len(results):
                self.fall_short(f"{topic} could not be judged: {blind[0].detail}")
            for detail in dict.fromkeys(each.detail for each in results if each.outcome in ("refused", "vacuous")):
                some = [f"{each.origin.dtype} {each.case}" for each in results if each.detail == detail]
                where = "" if len(some) == len(results) else f" ({', '.join(some)})"
                self.findings.not_covered.append(f"{topic}{where}: {detail}")
            for result in results:
                if result.outcome == "passed" and not RELATIONS[name].arithmetic:
                    widest = self.findings.sensitivity.get(result.origin.dtype, 0)
                    self.findings.sensitivity[result.origin.dtype] = max(widest, result.data["allowed"])

    def _explain(self) -> Rounds:
        ledger = self._explainer.ledger
        yield from self._explainer.explain([case for case, (result,) in ledger.items() if result.failed])
        for cause in _without_consequences(self._explainer.causes):
            fault = self._described(cause)
            for failure in cause.failures:
                failure.fault = fault.key
            self.findings.add_fault(fault)  # at once: the stage may not live to see the reproducer
            made = yield from self._reproducer(cause.smallest, fault.title)
            if isinstance(made, Reproducer):
                self.findings.add_fault(replace(fault, reproducer=made))
            else:
                self.findings.add_fault(replace(fault, why_no_reproducer=made))

    def _described(self, cause: Cause) -> Fault:
        fault, kind = describe(self.name, cause, self._explainer.ledger), self._plan.traits.kind
        title = fault.title if kind in self.name else fault.title.replace(": ", f" ({kind}): ", 1)
        others = dict.fromkeys(each.aspect for each in cause.failures if each.aspect != cause.example.aspect)
        also = f". So fail the checks of {', '.join(RELATIONS[name].topic for name in others)}" if others else ""
        return replace(fault, title=title, detail=fault.detail + also)

    def _reproducer(self, failure: CaseResult, title: str) -> Search[Reproducer | str]:
        (reply,) = yield [Task(reproducer.Write(failure, title), self.name, EXPLAINING, essential=True)]
        made: Reproducer | str = reply.messages[0] if reply.messages else reply.why_unfinished
        if isinstance(made, str) or made.is_costly or not self._is_isolated:
            return made
        (reply,) = yield [Task(made, tier=EXPLAINING, fresh=True, essential=True)]
        return made if reply.messages == [1] else "its script did not show it in a new process"

    def plain(self, dtype: str | None = None) -> Case:
        return Case(dtype or self._plan.dtypes[0])

    def smaller(self, case: Case, name: str) -> list[Case]:
        return []

    def contrasts(self, failure: CaseResult) -> list[tuple[Variation, Variation]]:
        return []

    def run(self, case: Case) -> Search[Sequence[CaseResult] | None]:
        if case in self._explainer.ledger:  # a failure has been seen on other tokens already
            return self._explainer.ledger[case]
        (reply,) = yield [Task(case, self.name, EXPLAINING)]
        return [result] if (result := self._result_of(reply)) else None


def _without_consequences(causes: list[Cause]) -> list[Cause]:
    """A model that ignores its mask also fails under left padding. That is one fault."""
    order = list(RELATIONS)
    kept: list[Cause] = []
    for cause in sorted(causes, key=lambda cause: order.index(cause.example.aspect)):
        if reason := next((other for other in kept if _follows_from(cause, other)), None):
            reason.failures += cause.failures
        else:
            kept.append(cause)
    return kept


def _follows_from(cause: Cause, other: Cause) -> bool:
    example, earlier = cause.example, other.example
    if example.outcome != "wrong" or earlier.outcome != "wrong":
        return example.signature == earlier.signature
    needs, earlier_needs = ({each.cause for each in one.variations} for one in (cause, other))
    has_several_rows = not RELATIONS[example.aspect].has_one_row and "rows" not in needs
    if has_several_rows and all(each.value != 1 for each in other.variations if each.cause == "rows"):
        needs.add("rows")
    return earlier.aspect in RELATIONS[example.aspect].follows and earlier_needs <= needs
