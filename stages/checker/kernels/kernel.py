"""The whole investigation of one function or module: first calls, single axes, their combinations, then the causes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core import errors
from ..core.allowance import BASIC, FOR_EVERY_SUBJECT
from ..core.basics import Basics
from ..core.investigation import Investigation, Reply, Rounds, Task
from ..core.results import FAILURES, Reproducer, Result, describe_cut
from . import combining, coverage, goals, huge, narrowing, plan, proving, reproducer
from .evidence import Launch
from .inputs import Effort
from .outline import Outline
from .point import HUGE_FAMILIES, Case, Point
from .probe import Probe
from .prober import Prober
from .record import Entry, Run
from .space import Space
from .subject import Subject
from .suspects import Standard, Suspects

# On a GPU each further try may compile the kernel again.
_TRIES = {"cuda": 10, "cpu": 30}
_EARLY_WORKERS = 16
# Under a deadline, lower tiers run first.
_FIRST_CALLS, _ONE_AXIS = 0, FOR_EVERY_SUBJECT
_SIZES, _COMBINED = _ONE_AXIS + 1, _ONE_AXIS + 2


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
        self.entries: list[Entry] = []
        self._keeps_given, self._takes_sketches = keeps_given, takes_sketches
        self._with_backward: dict[str, bool] = {}
        self._planned: dict[Task, Case] = {}
        self._short_of_memory: list[Task] = []
        self._cut: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # by dtype and reason
        self._goals: goals.Goals = {}
        self._basics = Basics()
        self._probers: dict[bool, Prober] = {}

    def prepare(self) -> None:
        self.subject = self.load()
        self._prober(self._keeps_given)

    def _prober(self, keeps_given: bool) -> Prober:
        if keeps_given not in self._probers:
            space = Space(self.subject, self.device, self.seed, keeps_given=keeps_given)
            self._probers[keeps_given] = Prober(self.name, self.label, space, takes_sketches=self._takes_sketches)
        return self._probers[keeps_given]

    def set_aside(self) -> None:
        for prober in self._probers.values():
            prober.forget_expectations()

    def perform(self, request: Any) -> Iterator[Any]:
        if isinstance(request, Reproducer):
            yield proving.exit_code_of(request)
            return
        prober = self._prober(request.keeps_given)
        if isinstance(request, Run | proving.Write) and request.is_made_up:
            prober = Prober(self.name, self.label, prober.space.made_up(), takes_sketches=False)
        if isinstance(request, _Describe):
            yield prober.space.outline
        elif isinstance(request, proving.Write):
            yield reproducer.write(prober, request.failure, request.title, self.env)
        else:
            yield from self._probe(prober, request)

    def _probe(self, prober: Prober, request: Run) -> Iterator[Any]:
        try:
            if request.case.family in HUGE_FAMILIES:
                yield from huge.probe_huge(prober, request.case, request.with_backward)
            else:
                yield from Probe(prober, request.case, request.with_backward).run()
        except Exception as error:
            withheld = prober.space.privacy.withheld(request.case.point)
            if withheld is None:
                raise
            raise RuntimeError(errors.describe(error, withheld)).with_traceback(error.__traceback__) from None

    def rounds(self) -> Rounds:
        colds = yield from self._first_calls()
        if self.outline is None:
            return
        outline = self.outline
        usable = {entry.case.point.dtype: entry for entry in colds if entry.was_accepted}
        singles = [
            task
            for position, cold in enumerate(usable.values())
            for task in self._plan_single_axes(outline, cold, is_first=position == 0)
        ]
        if self.standard.confirm:
            # Most faults show here. Proving them now spares a time budget the proofs of all its subjects at its end.
            yield from self._run([task for task in singles if task.tier <= _ONE_AXIS])
            yield from self._suspects.follow_up(self.entries)
            singles = [task for task in singles if task.tier > _ONE_AXIS]
        yield from self._run(singles)
        yield from self._run([task for dtype in usable for task in self._plan_combinations(outline, dtype)])
        if outline.huge and usable:
            dtype = "bf16" if "bf16" in usable else next(iter(usable))
            huge_cases = list(plan.huge_cases(outline, dtype, self._launches(dtype)))
            self._goals |= goals.of_huge(huge_cases)
            yield self._plan(huge_cases, _COMBINED)
        yield from self._suspects.follow_up(self.entries)
        self._suspects.report()
        self._conclude(outline)

    def _run(self, tasks: list[Task]) -> Rounds:
        """A case that lacked memory gets a second try after the others, which may have been holding it."""
        yield tasks
        yield list(self._short_of_memory)
        self._short_of_memory.clear()

    def _plan_single_axes(self, outline: Outline, cold: Entry, *, is_first: bool) -> list[Task]:
        """The basic cases are those of the first dtype that works."""
        dtype = cold.case.point.dtype
        self._with_backward[dtype] = cold.seen.has_backward and cold.outcome("backward") != "refused"
        seen = cold.seen if self._with_backward[dtype] else replace(cold.seen, differentiable=())
        plain, *resized = plan.size_cases(outline, dtype, self.effort)
        one_axis = plan.one_axis_cases(outline, dtype, seen, self.effort)
        tiers = {plain: _ONE_AXIS} | dict.fromkeys(one_axis, _ONE_AXIS if is_first else _SIZES)
        tiers |= dict.fromkeys([*resized, *plan.vocabulary_cases(outline, dtype, self.effort)], _SIZES)
        if is_first:
            own_goals = goals.of_sizes(outline, [plain, *resized])
            own_goals |= goals.of_unwritten_blocks(outline, goals.first_of_each(own_goals))
            own_goals |= goals.of_relations(outline, one_axis)
            self._goals |= own_goals
            tiers |= dict.fromkeys(goals.first_of_each(own_goals), BASIC)
        return [task for case, tier in tiers.items() for task in self._plan([case], tier)]

    def _plan_combinations(self, outline: Outline, dtype: str) -> list[Task]:
        entries = self._of_dtype(dtype)
        plain = [entry for entry in entries if entry.case.point == outline.base(dtype)]
        if plain and plain[0].outcome("forward") in FAILURES:
            self.findings.not_covered.append(
                f"an ordinary call fails in {dtype}, so changes were only tried one at a time"
            )
            return []
        everywhere = {failure.looks for entry in plain for failure in entry.failures}
        singles = (each for each in entries if not (each.case.point.changes and outline.resized_in(each.case.point)))
        crossable = [entry.case for entry in singles if entry.is_worth_crossing(everywhere)]
        done = {entry.case.point for entry in entries}
        cases = combining.combined_cases(outline, dtype, crossable, self._launches(dtype), self.effort)
        return self._plan(plan.new_sizes_first([case for case in cases if case.point not in done]), _COMBINED)

    def _first_calls(self) -> Generator[list[Task], list[Reply], list[Entry]]:
        """If the arguments that were inferred from an example call are not valid, its own tensors are kept."""
        while True:
            describe = Task(_Describe(self._keeps_given), self.expected_dtypes[0], _FIRST_CALLS)
            reply, *_ = yield [describe, *self._spare([describe] * _EARLY_WORKERS)]
            if not reply.messages:
                self._give_up(reply)
                return []
            outline: Outline = reply.messages[0]
            cases = [case for dtype in outline.dtypes if self._is_needed(case := Case("cold", outline.base(dtype)))]
            if not cases:
                return []
            later = filter(self._is_needed, plan.cases_to_compile_ahead(outline, self.effort))
            ahead = [self._task(case, _SIZES) for case in later]
            replies = yield [*(self._task(case, _FIRST_CALLS) for case in cases), *self._spare(ahead)]
            replies = replies[: len(cases)]
            entries = [Entry.of(case, reply, outline) for case, reply in zip(cases, replies, strict=True)]
            is_valid = entries[0].outcome("forward") in ("passed", *FAILURES) or replies[0].cut
            if is_valid or self._keeps_given or not outline.is_inferred:
                break
            self._keeps_given = True
        self.outline = outline
        self._suspects = Suspects(
            self.name,
            outline,
            self.findings,
            self.standard,
            self._task,
            tries=_TRIES[self.device],
            keeps_given=self._keeps_given,
        )
        for entry, reply in zip(entries, replies, strict=True):
            self._goals[entry.case] = goals.of_first_call(entry.case)
            self._record(entry, reply)
        return entries

    def _is_needed(self, case: Case) -> bool:
        return narrowing.is_needed(self.name, case, self.findings.selection)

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
        request = Run(case, self._with_backward.get(case.point.dtype, True), self._keeps_given)
        weight = plan.compile_weight(case) if self.device == "cuda" else 0
        return Task(request, case.point.dtype, tier, weight, alone=case.family in HUGE_FAMILIES, **traits)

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
            self._cut[entry.case.point.dtype, entry.why_not_run][entry.case.family] += 1
        else:
            self.findings.cases_run += 1
        if (reply.cut or (reply.death and not entry.results)) and not entry.failures:
            return  # but a case that was given up may have failed before that
        self.entries.append(entry)
        for result in entry.results:
            if not (result.failed and self._suspects.holds_failures_back):
                self.findings.add(result)

    def _of_dtype(self, dtype: str) -> list[Entry]:
        return [each for each in self.entries if each.case.point.dtype == dtype and each.case.family != "cold"]

    def _launches(self, dtype: str) -> dict[Point, frozenset[Launch]]:
        sized = (entry for entry in self._of_dtype(dtype) if entry.case.family == "sizes")
        return {entry.case.point: entry.seen.launches for entry in sized if entry.outcome("forward") == "passed"}

    def _conclude(self, outline: Outline) -> None:
        findings = self.findings
        if not findings.selection.names:  # or the gaps would be mostly those that were asked for
            findings.not_covered += coverage.not_covered(outline, self.entries)
        for entry in self.entries:
            for note in entry.seen.notes:
                findings.note(note)
        # Large sketches first: the size of a change is read from the first one that moved.
        sketches = (sketch for entry in self.entries for sketch in entry.seen.sketches)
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
        if not shortfalls and (problem := coverage.too_little_shown(outline, self.entries)):
            self.findings.not_covered += [] if self.strict else [problem]
            shortfalls = [f"{problem}; {coverage.REMEDY}" if self.strict else problem]
        for why in shortfalls:
            self.fall_short(why)
        if self.strict and shortfalls:
            self.findings.add(Result(f"judged/{self.name}", "vacuous", shortfalls[0]))
        elif self.strict:
            self.findings.add(Result(f"judged/{self.name}", "passed", "most ordinary cases would fail a wrong kernel"))
