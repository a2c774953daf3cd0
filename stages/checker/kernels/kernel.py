"""The whole investigation of one function or module: first calls, single axes, their combinations, then the causes."""

import runpy
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any

from ..investigation import Investigation, Reply, Rounds, Task
from ..results import Fault, Reproducer, Result
from . import coverage, faults, huge, plan, reproducer
from .causes import Cause, Explainer, is_same, looks
from .evidence import CaseResult, Launch
from .inputs import Effort
from .outline import Outline
from .point import Case, Point
from .probe import Prober
from .record import Entry, Run
from .space import Space
from .subject import Subject

# On a GPU each further try may compile the kernel again.
_TRIES = {"cuda": 10, "cpu": 30}
# Under a deadline, lower tiers run first.
_FIRST_CALLS, _ONE_AXIS, _SIZES, _COMBINED = range(4)
_HUGE = ("tall", "wide")


@dataclass(frozen=True)
class _Describe:
    keeps_given: bool


@dataclass(frozen=True)
class _Write:
    failure: CaseResult
    title: str
    keeps_given: bool


class KernelInvestigation(Investigation):
    """`load` runs in each worker. `label` tells apart investigations that share a name, and `env` goes into
    reproducers. `expected_dtypes` name the checks that fail if the subject cannot even be loaded.

    With `confirm`, a fault counts only if it shows again in a new process. Unless `strict`, a subject of which too
    little was judged is only said to be so. `is_isolated` says that tasks can have new processes at all.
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
        confirm: bool = False,
        confirmed: set[str] | None = None,
        strict: bool = True,
        is_isolated: bool = True,
    ) -> None:
        super().__init__(name)
        self.load, self.device, self.seed, self.effort = load, device, seed, effort
        self.env, self.label, self.expected_dtypes = env or {}, label, expected_dtypes
        self.confirm, self.strict, self.is_isolated = confirm, strict, is_isolated
        #: Keys of faults that need no second confirmation or reproducer. Namesakes may share the set.
        self.confirmed = set() if confirmed is None else confirmed
        self._without_reproducer: dict[str, str] = {}
        self.outline: Outline | None = None
        self.entries: list[Entry] = []
        self._keeps_given = False
        self._with_backward: dict[str, bool] = {}
        self._planned: dict[Task, Case] = {}
        self._cut: dict[str, Counter[str]] = {}
        self._probers: dict[bool, Prober] = {}

    def prepare(self) -> None:
        self.subject = self.load()
        self._prober(keeps_given=False)

    def _prober(self, keeps_given: bool) -> Prober:
        if keeps_given not in self._probers:
            space = Space(self.subject, self.device, self.seed, keeps_given=keeps_given)
            self._probers[keeps_given] = Prober(self.name, self.label, space, tunes=self.effort != "quick")
        return self._probers[keeps_given]

    def perform(self, request: Any) -> Iterator[Any]:
        if isinstance(request, Reproducer):
            yield _exit_code_of(request)
            return
        prober = self._prober(request.keeps_given)
        if isinstance(request, _Describe):
            yield prober.space.outline
        elif isinstance(request, _Write):
            yield reproducer.write(prober, request.failure, request.title, self.env)
        elif request.case.family in _HUGE:
            yield from huge.probe_huge(prober, request.case, request.with_backward)
        else:
            yield from prober.run(request.case, request.with_backward)

    def rounds(self) -> Rounds:
        colds = yield from self._first_calls()
        if self.outline is None:
            return
        outline = self.outline
        usable = {entry.case.point.dtype: entry for entry in colds if entry.outcome("forward") not in (None, "refused")}
        usable = {dtype: entry for dtype, entry in usable.items() if not entry.seen.ruled_out}
        tasks = []
        for dtype, cold in usable.items():
            self._with_backward[dtype] = cold.seen.has_backward and cold.outcome("backward") != "refused"
            seen = cold.seen if self._with_backward[dtype] else replace(cold.seen, differentiable=())
            plain, *resized = plan.size_cases(outline, dtype, self.effort)
            tier = _ONE_AXIS if dtype == outline.base().dtype else _SIZES
            tasks += self._plan([plain], _ONE_AXIS)
            tasks += self._plan(plan.one_axis_cases(outline, dtype, seen, self.effort), tier)
            tasks += self._plan([*resized, *plan.vocabulary_cases(outline, dtype, self.effort)], _SIZES)
        yield tasks
        combined = (
            plan.combined_cases(outline, each, self._sound(each), self._launches(each), self.effort) for each in usable
        )
        done = {entry.case.point for entry in self.entries}
        yield self._plan([case for cases in combined for case in cases if case.point not in done], _COMBINED)
        if outline.huge and usable:
            dtype = "bf16" if "bf16" in usable else next(iter(usable))
            yield self._plan(plan.huge_cases(outline, dtype, self._launches(dtype)), _COMBINED)
        yield from self._explain(outline)
        self._conclude(outline)

    def _first_calls(self) -> Generator[list[Task], list[Reply], list[Entry]]:
        """If the arguments that were inferred from an example call are not valid, its own tensors are kept."""
        while True:
            (reply,) = yield [Task(_Describe(self._keeps_given), self.expected_dtypes[0], _FIRST_CALLS)]
            if not reply.messages:
                self._give_up(reply.cut or f"could not start: {reply.death.reason if reply.death else ''}")
                return []
            outline: Outline = reply.messages[0]
            cases = [Case("cold", outline.base(dtype)) for dtype in outline.dtypes]
            replies = yield [self._task(case, _FIRST_CALLS) for case in cases]
            entries = [Entry.of(case, reply, outline) for case, reply in zip(cases, replies, strict=True)]
            is_valid = entries[0].outcome("forward") in ("passed", "wrong", "crashed", "hung") or replies[0].cut
            if is_valid or self._keeps_given or not outline.is_inferred:
                break
            self._keeps_given = True
        self.outline = outline
        for entry, reply in zip(entries, replies, strict=True):
            self._record(entry, reply)
        return entries

    def _give_up(self, reason: str) -> None:
        if not self.strict:
            self.findings.not_covered.append(" ".join(filter(None, [self.label, reason])))
            return
        for dtype in self.expected_dtypes:
            self.findings.add(Result(f"finished/{self.name}/{dtype}", "crashed", reason))

    def _task(self, case: Case, tier: int, **traits: bool) -> Task:
        request = Run(case, self._with_backward.get(case.point.dtype, True), self._keeps_given)
        return Task(request, case.point.dtype, tier, alone=case.family in _HUGE, **traits)

    def _plan(self, cases: Iterable[Case], tier: int) -> list[Task]:
        planned = {self._task(case, tier): case for case in cases}
        self._planned |= planned
        return list(planned)

    def hear(self, task: Task, reply: Reply) -> None:
        if task in self._planned:
            assert self.outline
            self._record(Entry.of(self._planned.pop(task), reply, self.outline), reply)

    def _record(self, entry: Entry, reply: Reply) -> None:
        if reply.cut or (reply.death and not entry.results):
            reason = reply.cut or (reply.death.reason if reply.death else "")
            self._cut.setdefault(f"{entry.case.point.dtype}\0{reason}", Counter())[entry.case.family] += 1
            return
        self.entries.append(entry)
        for result in entry.results:
            if not (self.confirm and result.failed):
                self.findings.add(result)

    def _of_dtype(self, dtype: str) -> list[Entry]:
        return [each for each in self.entries if each.case.point.dtype == dtype and each.case.family != "cold"]

    def _sound(self, dtype: str) -> list[Case]:
        """The cases that were judged, and went no worse than the plain one."""
        assert self.outline
        entries, base = self._of_dtype(dtype), self.outline.base(dtype)
        everywhere = {looks(failure) for each in entries if each.case.point == base for failure in each.failures}
        return [
            entry.case
            for entry in entries
            if {*map(looks, entry.failures)} <= everywhere
            and entry.outcome("forward") in ("passed", "wrong")
            and entry.outcome("backward") != "refused"
        ]

    def _launches(self, dtype: str) -> dict[Point, frozenset[Launch]]:
        sized = (entry for entry in self._of_dtype(dtype) if entry.case.family == "sizes")
        return {entry.case.point: entry.seen.launches for entry in sized if entry.outcome("forward") == "passed"}

    def _retry(self, case: Case) -> Generator[list[Task], list[Reply], Entry | None]:
        assert self.outline
        (reply,) = yield [self._task(case, _FIRST_CALLS)]
        return None if reply.cut else Entry.of(case, reply, self.outline)

    def _explain(self, outline: Outline) -> Rounds:
        by_point = {entry.case.point: entry for entry in self.entries if entry.case.family != "cold"}
        explainer = Explainer(outline, by_point, self._retry, _TRIES[self.device])
        yield from explainer.explain([entry for entry in self.entries if entry.failures])
        causes = explainer.causes
        found = [faults.describe(self.name, cause, outline, by_point) for cause in causes]
        new = [(cause, fault) for cause, fault in zip(causes, found, strict=True) if fault.key not in self.confirmed]
        shown = yield from self._add_reproducers([cause for cause, _ in new], [fault for _, fault in new], outline)
        unconfirmed: list[Cause] = []
        if self.confirm:  # a reproducer that showed its fault ran in a new process
            unconfirmed = yield from self._not_recurring(
                [cause for cause, fault in new if fault.key not in shown], outline
            )
        for cause, fault in zip(causes, found, strict=True):
            if not any(cause is other for other in unconfirmed):
                self._report(cause, fault)

    def _report(self, cause: Cause, fault: Fault) -> None:
        for failure in cause.failures:
            failure.fault = fault.key
            if self.confirm:
                self.findings.add(failure)
        self.findings.faults.append(fault)
        if fault.key in self._without_reproducer:
            self.findings.note(self._without_reproducer[fault.key])
        if self.confirm:
            self.confirmed.add(fault.key)

    def _add_reproducers(
        self, causes: list[Cause], found: list[Fault], outline: Outline
    ) -> Generator[list[Task], list[Reply], set[str]]:
        """Returns the keys of the faults whose script was run, and showed them."""
        requests = [
            _Write(cause.smallest, fault.title, self._keeps_given) for cause, fault in zip(causes, found, strict=True)
        ]
        replies = yield [Task(request, outline.base().dtype, essential=True) for request in requests]
        for fault, reply in zip(found, replies, strict=True):
            fault.reproducer = reply.messages[0] if reply.messages else None
            if reply.death:
                why = f"no reproducer could be written for '{fault.title}': {reply.death.reason}"
                self._without_reproducer[fault.key] = why
        # A script that does not show the fault would mislead whoever gets it.
        testable = [
            fault for fault, cause in zip(found, causes, strict=True) if fault.reproducer and self._can_test(cause)
        ]
        replies = yield [Task(fault.reproducer, fresh=True, essential=True) for fault in testable]
        for fault, reply in zip(testable, replies, strict=True):
            if reply.messages != [1]:
                fault.reproducer = None
                why = f"'{fault.title}' has no reproducer: a script of its smallest case did not show it"
                self._without_reproducer[fault.key] = why
        return {fault.key for fault in testable if fault.reproducer}

    def _can_test(self, cause: Cause) -> bool:
        assert cause.smallest.origin and cause.smallest.symptom
        is_costly = cause.smallest.origin.family in _HUGE or cause.smallest.symptom.flaw == "died"
        return self.is_isolated and not is_costly

    def _not_recurring(self, causes: list[Cause], outline: Outline) -> Generator[list[Task], list[Reply], list[Cause]]:
        cases = [cause.smallest.origin for cause in causes if cause.smallest.origin]
        replies = yield [self._task(case, _FIRST_CALLS, fresh=True, essential=True) for case in cases]
        unconfirmed = []
        for cause, case, reply in zip(causes, cases, replies, strict=True):
            if any(is_same(failure, cause.smallest) for failure in Entry.of(case, reply, outline).failures):
                continue
            unconfirmed.append(cause)
            for failure in cause.failures:
                failure.outcome, failure.detail = (
                    "not run",
                    f"a failure did not recur in a new process: {failure.detail}",
                )
                self.findings.add(failure)
        return unconfirmed

    def _conclude(self, outline: Outline) -> None:
        findings = self.findings
        findings.not_covered += coverage.not_covered(outline, self.entries)
        for entry in self.entries:
            for note in entry.seen.notes:
                findings.note(note)
        # Large sketches first: the size of a change is read from the first one that moved.
        sketches = (sketch for entry in self.entries for sketch in entry.seen.sketches)
        findings.sketches += sorted(
            sketches, key=lambda each: (-len(each.projections), "fp32" not in each.case, each.case)
        )

        for key, families in self._cut.items():
            dtype, reason = key.split("\0")
            detail = f"{families.total()} {dtype} cases were not run, as {reason}: {', '.join(families)}"
            findings.not_covered.append(detail)
            if self.strict:
                findings.add(Result(f"finished/{self.name}/{dtype}", "hung", detail))
        judged = coverage.judged(self.name, outline, self.entries)
        if self.strict and not (self._cut and judged.failed):
            findings.add(judged)
        elif judged.failed and not self._cut:
            findings.not_covered.append(" ".join(filter(None, [self.label, judged.detail.rpartition("; give")[0]])))


def _exit_code_of(script: Reproducer) -> Any:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        path = Path(folder, "reproduce.py")
        path.write_text(script.script)
        path.with_suffix(".pt").write_bytes(script.tensors or b"")
        sys.argv = [str(path)]
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as exit:
            return exit.code
    return 0
