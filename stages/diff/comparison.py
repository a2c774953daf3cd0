"""The runs of one comparison, each planned from what the earlier ones showed.

record   Side a writes the tape: every tensor that enters or leaves a module, with the weights and the gradients.
follow   Side b compares each of its tensors with a's, and then goes on with a's.
perturb  Side a runs with noise on the inputs of the modules that differ, which shows what rounding explains there.
free     Side b runs by itself, for its own losses.

The last two also compute the tensors that differ in float64, to say which side is nearer.
"""

import pickle
import shutil
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jobrunner.api import Context

from ..checker.numerics import GROSS
from . import Params, limits
from .limits import Judgement
from .observations import Observation, Report
from .plan import Plan, Role, Target
from .runs import Runner
from .tape import INDEX_FILE, SCRIPT, Tape, is_inside, modules_around

_SHARE_OF_FREE_DISK = 0.8
_MOST_TARGETS, _ABOUT_AS_MUCH = 8, 0.8


class SideFailed(Exception):
    """The message completes a sentence about the command."""

    def __init__(self, side: str, how: str) -> None:
        super().__init__(how)
        self.side = side


@dataclass
class Findings:
    """What the runs have shown so far. `perturbed` is side a's run with noise, and `free` is b's by itself."""

    recorded: Report
    tape: Tape
    followed: Report
    judgements: list[Judgement] = field(default_factory=list)
    perturbed: Report | None = None
    free: Report | None = None
    #: The modules that differ inside and agree as a whole.
    rearranged: set[str] = field(default_factory=set)


class Comparison:
    def __init__(self, params: Params, folder: Path, ctx: Context) -> None:
        self._runners = {name: Runner(name, side, params, ctx) for name, side in (("a", params.a), ("b", params.b))}
        disk = min(params.disk_gib * 2**30, _SHARE_OF_FREE_DISK * shutil.disk_usage(folder).free)
        self.plan = Plan("record", folder, folder, params.steps, int(disk), time.time())
        self.seconds: list[float] = []
        self.failure: SideFailed | None = None

    def _run(self, side: str, role: Role, **asked: Any) -> Report | None:
        folder = self.plan.tape_folder / f"run-{len(self.seconds)}"
        run = self._runners[side].run(replace(self.plan, role=role, folder=folder, **asked))
        self.seconds.append(run.seconds)
        if run.failure and not self.failure:
            self.failure = SideFailed(side, run.failure)
        return run.report

    def record(self) -> Report | None:
        report = self._run("a", "record")
        # What follows the last comparison in a may be a save that the probe cannot see.
        if report and report.moments and report.stop != "steps":
            self.plan = replace(self.plan, last_moment=report.moments[-1])
        return report

    def follow(self, recorded: Report) -> Findings | None:
        tape: Tape = pickle.loads((self.plan.tape_folder / INDEX_FILE).read_bytes())
        findings = self._follow(recorded, tape, frozenset())
        if findings and not self.failure and (whole := _perhaps_rearranged(findings)):
            _adopt_what_agrees(findings, self._follow(recorded, tape, whole), whole)
        return findings

    def _follow(self, recorded: Report, tape: Tape, whole: frozenset[str]) -> Findings | None:
        if not (followed := self._run("b", "follow", whole=whole)):
            return None
        findings = Findings(recorded, tape, followed)
        if suspected := limits.suspects(followed):
            suspects = [observation for observation, _ in suspected]
            findings.perturbed = self._run(
                "a",
                "perturb",
                handed=frozenset(each.key for each in followed.observations),
                suspects=tuple(suspected),
                units=_units(suspects, followed, tape),
                gradient_units={each.key.owner: each.place.unit for each in suspects if each.key.kind == "update"},
                targets=tuple(_in_side_a(target, tape) for target in _targets(suspects, tape)),
            )
            if not findings.perturbed:
                return None
        findings.judgements = limits.judge_all(followed, findings.perturbed)
        return findings

    def run_freely(self, findings: Findings) -> None:
        """For b's own losses, and its half of each inspection. If every bit agreed, the losses are known."""
        is_unmatched = findings.followed.unmatched_weights or findings.followed.unmatched_calls
        if is_unmatched or any(each.size or each.fails for each in findings.judgements):
            failing = {each.observation.key for each in findings.judgements if each.fails}
            targets = _targets((each for each, _ in limits.suspects(findings.followed)), findings.tape)
            targets = [target for target in targets if target.key in failing]
            if targets or findings.followed.losses:
                passes = (moment for moment in reversed(findings.followed.moments) if moment.kind != "update")
                findings.free = self._run("b", "free", targets=tuple(targets), last_moment=next(passes, None))
        else:
            findings.free = findings.followed


def _units(suspects: Iterable[Observation], followed: Report, tape: Tape) -> dict[int | str | None, float]:
    """The rounding by which to perturb each call and weight: that of the suspect module that answers for it in b."""
    by_module: dict[str, float] = {}
    for each in suspects:
        is_of_a_pass = each.place.phase in ("forward", "backward") or each.key.kind == "gradient"
        for module in (each.place.module, *each.place.sharers) if is_of_a_pass else ():
            by_module[module] = max(by_module.get(module, 0), each.place.unit)
    units: dict[int | str | None, float] = {None: by_module.get(SCRIPT, 0)}
    for call in tape.calls:
        units[call.number] = by_module.get(call.module, 0) if call.number in followed.followed else units[call.parent]
    called = {tape.calls[number].module for number in followed.followed}
    for weight in tape.weights:
        units[weight] = by_module.get(next(filter(called.__contains__, modules_around(weight)), SCRIPT), 0)
    return units


def _targets(suspects: Iterable[Observation], tape: Tape) -> list[Target]:
    """For each class of module and pass, its first tensor that differs about as much as any does in that step."""
    groups: dict[tuple[str, str], list[Observation]] = {}
    for each in suspects:
        if each.place.call is not None and each.key.kind != "gradient of output" and not each.mismatch:
            group = groups.setdefault((each.place.phase, tape.modules[each.place.module].kind), [])
            group += [each] if not group or each.place.step == group[0].place.step else []
    targets = []
    for _, group in sorted(groups.items(), reverse=True)[:_MOST_TARGETS]:  # forward passes first
        largest = max(each.difference.whole for each in group)
        chosen = next(each for each in group if each.difference.whole >= _ABOUT_AS_MUCH * largest)
        targets.append(Target(chosen.key, chosen.place.call or 0, chosen.place.child, chosen.place.path))
    return targets


def _in_side_a(target: Target, tape: Tape) -> Target:
    child = tape.calls[int(target.key.owner)].module.removeprefix(f"{tape.calls[target.call].module}.")
    return replace(target, child=None if target.child is None else child, path=target.key.path)


def _perhaps_rearranged(findings: Findings) -> frozenset[str]:
    """Modules in which work may only have moved, as a scale or a residual can.

    They give a child something quite different, or two quite different values in them may undo each other.
    """
    calls, gross = findings.tape.calls, Counter[int | None]()
    for each in findings.judgements:
        key = each.observation.key
        if each.fails and each.size >= GROSS and key.kind in ("input", "output"):
            gross[calls[int(key.owner)].parent] += 2 if key.kind == "input" else 1
            gross[int(key.owner)] += key.kind == "output"
    return frozenset(calls[number].module for number, weight in gross.items() if number is not None and weight > 1)


def _adopt_what_agrees(findings: Findings, again: Findings | None, whole: frozenset[str]) -> None:
    """Where a module differs as a whole too, the first round says more exactly where."""
    if again is None:
        return
    doubted = {each.place.module for each in again.judgements if each.fails or each.blind}
    findings.rearranged = {each.place.module for each in again.judgements} & whole - doubted

    def is_cleared(judgement: Judgement) -> bool:
        is_of_a_pass = judgement.place.phase in ("forward", "backward")
        return is_of_a_pass and any(is_inside(judgement.place.module, module) for module in findings.rearranged)

    if findings.rearranged == whole:
        findings.judgements = again.judgements
    else:
        kept = [each for each in findings.judgements if not is_cleared(each)]
        merged = [*kept, *filter(is_cleared, again.judgements)]
        findings.judgements = sorted(merged, key=lambda each: each.observation.order)
