"""The whole investigation of one function or module: first calls, single variations, later cases, then the causes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..core import errors
from ..core.allowance import BASIC, FOR_EVERY_SUBJECT
from ..core.basics import Basics
from ..core.cases import Case
from ..core.investigation import Investigation, Reply, Rounds, Task
from ..core.results import FAILURES, Reproducer, Result, describe_cut
from ..faults.causes import Search
from . import coverage, goals, proving, reproducer, schedule
from .arguments.space import Space
from .entries import Entry, Run
from .examination import Examination
from .examiner import Examiner
from .execution.variation import variations_of
from .outline import Outline
from .relations import RELATIONS
from .relations.finite import NOT_FINITE
from .relations.history import FirstCall
from .relations.relation import Planning
from .sources.inputs import Effort
from .subject import Subject
from .suspects import Standard, Suspects

# On a GPU each further try may compile the kernel again.
_TRIES = {"cuda": 10, "cpu": 30}
_EARLY_WORKERS = 16
# Under a deadline, lower tiers run first.
_FIRST_CALLS, _ONE_VARIATION = 0, FOR_EVERY_SUBJECT
_SIZES, _LATER = _ONE_VARIATION + 1, _ONE_VARIATION + 2


@dataclass(frozen=True)
class _Describe:
    keeps_given: bool


class KernelInvestigation(Investigation):
    """`load` runs in each worker, and `env` goes into reproducers. `expected_dtypes` name the checks that fail if the
    subject cannot even be loaded.

    Unless `strict`, the subject is a recorded call, and it is no fault if that cannot be loaded.
    With `keeps_given`, an example call's tensors are used as they are, and no size is varied.
    """

    def __init__(
        self,
        name: str,
        load: Callable[[], Subject],
        *,
        device: str,
        seed: int = 0,
        effort: Effort = "normal",
        env: Mapping[str, str] | None = None,
        label: str = "",
        expected_dtypes: Sequence[str] = ("fp32",),
        standard: Standard | None = None,
        strict: bool = True,
        keeps_given: bool = False,
        takes_sketches: bool = True,
    ) -> None:
        super().__init__(name, label)
        self.load, self.device, self.seed, self.effort = load, device, seed, effort
        self.env, self.expected_dtypes = env or {}, expected_dtypes
        self.standard, self.strict = standard or Standard(), strict
        self.outline: Outline | None = None
        self.first_calls: list[Entry] = []
        self._entries: list[Entry] = []
        self._keeps_given, self._takes_sketches = keeps_given, takes_sketches
        self._with_backward: dict[str, bool] = {}
        self._planned: dict[Task, Case] = {}
        self._short_of_memory: list[Task] = []
        self._cut: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # by dtype and reason
        self._goals: goals.Goals = {}
        self._basics = Basics()
        self._examiners: dict[bool, Examiner] = {}

    def prepare(self) -> None:
        self.subject = self.load()
        self._examiner(self._keeps_given)

    def _examiner(self, keeps_given: bool) -> Examiner:
        if keeps_given not in self._examiners:
            space = Space(self.subject, self.device, self.seed, keeps_given=keeps_given)
            self._examiners[keeps_given] = Examiner(self.name, self.label, space, takes_sketches=self._takes_sketches)
        return self._examiners[keeps_given]

    def set_aside(self) -> None:
        for examiner in self._examiners.values():
            examiner.forget()

    def why_unusable(self) -> str:
        try:
            if self.device == "cuda":
                torch.cuda.synchronize()
        except RuntimeError:
            return 'an error of the GPU has left it unusable for this process; `isolate="spawn"` would go on'
        return ""

    def perform(self, request: Any) -> Iterator[Any]:
        if isinstance(request, Reproducer):
            yield proving.exit_code_of(request)
            return
        examiner = self._examiner(request.keeps_given)
        if isinstance(request, Run | proving.Write) and request.is_made_up:
            examiner = Examiner(self.name, self.label, examiner.space.made_up(), takes_sketches=False)
        if isinstance(request, _Describe):
            yield examiner.space.outline
        elif isinstance(request, proving.Write):
            yield reproducer.write(examiner.space, request.failure, request.title, self.env)
        else:
            yield from self._examine(examiner, request)

    def _examine(self, examiner: Examiner, request: Run) -> Iterator[Any]:
        try:
            yield from Examination(examiner, request.case, request.with_backward).run()
        except Exception as error:
            withheld = examiner.space.privacy.withheld(request.case)
            if withheld is None:
                raise
            raise RuntimeError(errors.describe(error, withheld)).with_traceback(error.__traceback__) from None

    def rounds(self) -> Rounds:
        yield from self._run_first_calls()
        if not (outline := self.outline):
            return
        usable = {entry.case.dtype: entry for entry in self.first_calls if entry.was_accepted}
        plannings = [self._planning(outline, entry, list(usable)) for entry in usable.values()]
        singles = [task for planning in plannings for task in self._plan_singles(planning)]
        if self.standard.confirm:
            # Most faults show here. Proving them now spares a time budget the proofs of all its subjects at its end.
            yield from self._run([task for task in singles if task.tier <= _ONE_VARIATION])
            yield from self._suspects.follow_up(self._entries)
            singles = [task for task in singles if task.tier > _ONE_VARIATION]
        yield from self._run(singles)
        yield from self._run([task for planning in plannings for task in self._plan_later(planning)])
        yield from self._suspects.follow_up(self._entries)
        self._suspects.report()
        self._conclude(outline)

    def _run(self, tasks: list[Task]) -> Rounds:
        """A case that lacked memory gets a second try after the others, which may have been holding it."""
        yield tasks
        yield list(self._short_of_memory)
        self._short_of_memory.clear()

    def _planning(self, outline: Outline, first: Entry, usable: list[str]) -> Planning:
        dtype = first.case.dtype
        self._with_backward[dtype] = first.facts.has_backward and first.outcome("backward") != "refused"
        facts = first.facts if self._with_backward[dtype] else replace(first.facts, differentiable=())
        return Planning(outline, dtype, self.effort, facts, usable)

    def _plan_singles(self, planning: Planning) -> list[Task]:
        """The basic cases are those of the first dtype that works."""
        cases = [case for relation in RELATIONS for case in relation.cases(planning)]
        cases.sort(key=lambda case: bool(planning.outline.resized_in(case)))  # the cheapest first
        is_early = {case: planning.is_first_dtype and case.variations and case.family != "autotune" for case in cases}
        tiers = {case: _ONE_VARIATION if is_early[case] else _SIZES for case in cases}
        tiers[planning.plain] = _ONE_VARIATION
        if planning.is_first_dtype:
            own_goals = goals.of(planning.outline, cases)
            self._goals |= own_goals
            tiers |= dict.fromkeys(goals.first_of_each(own_goals), BASIC)
        return [task for case, tier in tiers.items() for task in self._plan([case], tier)]

    def _plan_later(self, planning: Planning) -> list[Task]:
        entries = [each for each in self._entries if each.case.dtype == planning.dtype and each.case.family != "cold"]
        plain = [entry for entry in entries if entry.case == planning.plain]
        everywhere = {failure.signature for entry in plain for failure in entry.failures}
        singles = (each for each in entries if not (each.case.variations and planning.outline.resized_in(each.case)))
        sound = [entry.case for entry in singles if entry.is_worth_crossing(everywhere)]
        if plain and plain[0].outcome("forward") in FAILURES:
            gap = f"an ordinary call fails in {planning.dtype}, so variations were only tried one at a time"
            self.findings.not_covered.append(gap)
            sound = []
        sized = (entry for entry in entries if not entry.case.variations and entry.outcome("forward") == "passed")
        planning = replace(planning, sound=sound, launches={entry.case: entry.facts.launches for entry in sized})
        done = {entry.case for entry in entries}
        cases = [case for relation in RELATIONS for case in relation.later_cases(planning) if case not in done]
        self._goals |= {case: ["huge inputs"] for case in cases if _runs_alone(case)}
        return self._plan(schedule.new_sizes_first(cases), _LATER)

    def _run_first_calls(self) -> Search[None]:
        """If the arguments that were inferred from an example call are not valid, its own tensors are kept."""
        while True:
            describe = Task(_Describe(self._keeps_given), self.expected_dtypes[0], _FIRST_CALLS)
            reply, *_ = yield [describe, *self._spare([describe] * _EARLY_WORKERS)]
            if not reply.messages:
                return self._give_up(reply)
            outline: Outline = reply.messages[0]
            firsts = (outline.plain(dtype).varied(FirstCall(), family="cold") for dtype in outline.dtypes)
            if not (cases := list(filter(self._is_needed, firsts))):
                return
            later = filter(self._is_needed, schedule.to_compile_ahead(outline, self.effort))
            ahead = [self._task(case, _SIZES) for case in later]
            replies = yield [*(self._task(case, _FIRST_CALLS) for case in cases), *self._spare(ahead)]
            entries = [Entry.of(case, reply, outline) for case, reply in zip(cases, replies, strict=False)]
            is_defined = not any(failure.symptom == NOT_FINITE for failure in entries[0].failures)
            is_valid = (entries[0].outcome("forward") in ("passed", *FAILURES) and is_defined) or replies[0].cut
            if is_valid or self._keeps_given or not outline.is_inferred:
                break
            self._keeps_given = True
        self.outline, self.first_calls = outline, entries
        tries = _TRIES[self.device]
        self._suspects = Suspects(
            self.name, outline, self.findings, self.standard, self._task, tries, self._keeps_given
        )
        for entry, reply in zip(entries, replies, strict=False):
            self._goals[entry.case] = [f"a call in {entry.case.dtype}"]
            self._record(entry, reply)

    def _is_needed(self, case: Case) -> bool:
        return schedule.is_needed(self.name, case, self.findings.selection)

    def _spare(self, tasks: list[Task]) -> list[Task]:
        """On a GPU the first rounds take seconds and few cores. The others import the library and compile meanwhile."""
        return [replace(task, spare=True) for task in tasks] if self.device == "cuda" else []

    def _give_up(self, reply: Reply) -> None:
        if self.strict:
            for dtype in self.expected_dtypes:
                self.give_up(f"finished/{self.name}/{dtype}", reply)
            return
        why = reply.why_not_started
        self.findings.not_covered.append(why)
        if reply.death:
            self.findings.leave_unjudged(why)
        else:
            self.findings.cut[why]["cold"] += 1
            self.fall_short(why)

    def _task(self, case: Case, tier: int, **traits: bool) -> Task:
        request = Run(case, self._with_backward.get(case.dtype, True), self._keeps_given)
        weight = schedule.compile_weight(case) if self.device == "cuda" else 0
        return Task(request, case.dtype, tier, weight, alone=_runs_alone(case), **traits)

    def _plan(self, cases: Iterable[Case], tier: int) -> list[Task]:
        planned = {self._task(case, tier): case for case in cases if self._is_needed(case)}
        self._planned |= planned
        return list(planned)

    def hear(self, task: Task, reply: Reply) -> None:
        if task not in self._planned:
            return
        assert self.outline
        entry = Entry.of(self._planned[task], reply, self.outline)
        if entry.only_lacked_memory and not task.alone and task not in self._short_of_memory:
            self._short_of_memory.append(task)
        else:
            del self._planned[task]
            self._record(entry, reply)

    def _record(self, entry: Entry, reply: Reply) -> None:
        self._basics.hear(self._goals.get(entry.case, ()), entry.why_not_run)
        if entry.is_lost:
            self.findings.leave_unjudged(f"a case was lost: {entry.why_not_run}")
        if entry.why_not_run and (reply.cut or reply.death or entry.only_lacked_memory):
            self._cut[entry.case.dtype, entry.why_not_run][entry.case.family] += 1
        else:
            self.findings.cases_run += 1
        if (reply.cut or (reply.death and not entry.results)) and not entry.failures:
            return  # but a case that was given up may have failed before that
        self._entries.append(entry)
        for result in entry.results:
            if not (result.failed and self._suspects.holds_failures_back):
                self.findings.add(result)

    def _conclude(self, outline: Outline) -> None:
        findings, facts = self.findings, [entry.facts for entry in self._entries]
        if not findings.selection.names:  # or the gaps would be mostly those that were asked for
            findings.not_covered += coverage.not_covered(outline, self._entries)
        for note in (note for each in facts for note in each.notes):
            findings.note(note)
        if outline.own_kernels and findings.cases_run and not any(each.launches for each in facts):
            findings.note(f"it has the kernel {', '.join(outline.own_kernels)}, and never launched it")
        plain = (entry for entry in self._entries if entry.case == outline.plain(entry.case.dtype))
        findings.sensitivity = {entry.case.dtype: entry.facts.sensitivity for entry in plain if entry.facts.sensitivity}
        # Large sketches first: the size of a change is read from the first one that moved.
        sketches = (sketch for each in facts for sketch in each.sketches)
        findings.sketches += sorted(
            sketches, key=lambda each: (-len(each.projections), "fp32" not in each.case, each.case)
        )

        for (dtype, reason), families in self._cut.items():
            findings.cut[reason] += families
            if self.strict:
                findings.add_unfinished(f"finished/{self.name}/{dtype}", "not run", describe_cut(reason, families))
        self._require_enough(outline)

    def _require_enough(self, outline: Outline) -> None:
        shortfalls = self._basics.shortfalls()
        if not shortfalls and (problem := coverage.too_little_shown(outline, self._entries)):
            self.findings.not_covered += [] if self.strict else [problem]
            has_remedy = self.strict and not problem.startswith(coverage.NOTHING_RAN)
            shortfalls = [f"{problem}; {coverage.REMEDY}" if has_remedy else problem]
        for why in shortfalls:
            self.fall_short(why)
        if self.strict and shortfalls:
            self.findings.add(Result(f"judged/{self.name}", "vacuous", shortfalls[0]))
        elif self.strict:
            self.findings.add(Result(f"judged/{self.name}", "passed", "most ordinary cases would fail a wrong kernel"))


def _runs_alone(case: Case) -> bool:
    return any(variation.runs_alone for variation in variations_of(case))
