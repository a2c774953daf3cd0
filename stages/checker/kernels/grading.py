"""From the tensors that one pass gave to its result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...internals.launches import Launches
from ...internals.switches import without_tf32
from ..core import sketching
from .evidence import CaseResult, Defect, Seen, Symptom
from .expectation import Expectation
from .judge import ABOUT_ZERO, Rule, Verdict, judge
from .patterns import PATTERNS
from .point import Case
from .prober import Prober
from .recipes import DTYPES
from .rounding import TF32_ROUNDOFF, roundoff

_SKETCHED = ("sizes", "options", "absent", "given", "labels", "masks", "segments", "shifted", "tiny", "huge", "mode")


class Grader:
    """`launches` are the candidate's. `rerun` repeats its call as far as the named tensor, and returns that."""

    def __init__(
        self,
        prober: Prober,
        case: Case,
        expectation: Expectation,
        launches: Launches,
        seen: Seen,
        rerun: Callable[[str], Tensor] | None = None,
    ) -> None:
        self.prober, self.case, self.expectation = prober, case, expectation
        self.launches, self.seen, self.rerun = launches, seen, rerun
        self.space, self.point = prober.space, case.point

    def verdicts(
        self, found: Mapping[str, Tensor], names: list[str], upstream: Sequence[torch.dtype] = ()
    ) -> dict[str, Verdict]:
        """A gradient is no more exact than the dtypes in which its `upstream` gradients arrived."""
        rule = self._rule(is_backward=names[0] in self.expectation.backward)
        rule = replace(rule, unit=max([rule.unit, *map(roundoff, upstream)]))
        with Launches().watching():
            verdicts = {name: judge(name, found[name], self.expectation, rule) for name in names}
            wrong = [name for name, verdict in verdicts.items() if verdict.outcome == "wrong"]
            if wrong and rule.unit < TF32_ROUNDOFF and rule.tolerance is None and self._uses_tf32(wrong[0], found):
                coarse = replace(rule, unit=TF32_ROUNDOFF)
                verdicts |= {name: judge(name, found[name], self.expectation, coarse) for name in wrong}
                self.seen.notes.append("it multiplies fp32 in TF32, and is held to that precision where it does")
        if self.prober.takes_sketches:
            self._sketch(verdicts, found)
        return verdicts

    def _rule(self, *, is_backward: bool) -> Rule:
        subject, point = self.space.subject, self.point
        labels = [change.value for change in point.of_kind("values")]
        return Rule(
            unit=roundoff(DTYPES[subject.autocast or point.dtype]),
            tolerance=subject.tolerance.get(point.dtype),
            has_size_one=1 in point.sizes.values(),
            has_ties="ties" in labels,
            only_finite=is_backward and any(PATTERNS[label].lands_on_kinks for label in labels),
            quotes_elements=not self.space.privacy.is_private(point),
        )

    def _uses_tf32(self, name: str, found: Mapping[str, Tensor]) -> bool:
        """Seen in a Triton kernel's code; or else, most of the error goes when torch's own switches are off."""
        if self.launches.uses_tf32:
            return True
        truth = self.expectation.truth[name]
        if self.space.device != "cuda" or not self.rerun or found[name].shape != truth.shape:
            return False
        again = self.rerun(name)
        with without_tf32("cuda"):
            strict = self.rerun(name)
        return is_error_of_tf32(truth, found[name], again, strict)

    def _sketch(self, verdicts: Mapping[str, Verdict], found: Mapping[str, Tensor]) -> None:
        if self.case.family not in _SKETCHED or not self.prober.is_plain(self.point) or self.expectation.is_random:
            return
        if self.space.privacy.has_recorded_tensors(self.point):  # a small one could be worked out from its sketch
            if self.case.family != "given":
                self.seen.gaps.append("it ran on recorded tensors and left no sketch, so `compare` sees no drift")
            return
        outline, sample = self.space.outline, self.expectation.script.sample
        name = f"{self.point.dtype} {self.prober.announcement(self.case, 'forward').case}"
        given = [*sample.tensors.values(), *sample.weights.values()]
        options = [(each, option.default) for each, option in outline.options.items() if option.trust == "listed"]
        inputs = sketching.digest_of(given, self.space.seed, sorted(options))
        is_headline = self.point == outline.base(self.point.dtype)
        for tensor, verdict in verdicts.items():
            if verdict.outcome != "vacuous" and "allowed" in verdict.data:
                rounding = self._rounding(verdict)
                self.seen.sketches.append(
                    sketching.sketch(name, tensor, found[tensor], inputs, rounding, headline=is_headline)
                )

    def _rounding(self, verdict: Verdict) -> float:
        """How far two sound releases may differ. The limits without a reference are far looser than that."""
        if self.expectation.has_reference:
            return float(verdict.data["allowed"])
        unit = TF32_ROUNDOFF if self.launches.uses_tf32 else roundoff(torch.float32) * 40
        own_error = verdict.data["error"] if verdict.outcome == "passed" else 0.0
        return float(max(4 * max(unit, roundoff(DTYPES[self.point.dtype])), 2 * own_error))

    def result(self, running: CaseResult, verdicts: Mapping[str, Verdict]) -> CaseResult:
        """The first wrong tensor; or else the least accurate, naming any that showed nothing."""
        blind = {name: verdict for name, verdict in verdicts.items() if verdict.outcome == "vacuous"}
        self.seen.blind |= {name: verdict.effect for name, verdict in blind.items()}
        self.seen.judged |= verdicts.keys() - blind.keys()
        wrong = {name: verdict for name, verdict in verdicts.items() if verdict.outcome == "wrong"}
        if wrong:
            first = next(iter(wrong.values()))
            defects = tuple(
                Defect(name, each.effect, each.detail, each.measure, each.data.get("error", math.inf))
                for name, each in wrong.items()
            )
            symptom = Symptom(first.flaw, defects, is_slight=all(each.is_slight for each in wrong.values()))
            return replace(running, outcome="wrong", detail=first.detail, data=first.data, symptom=symptom)
        if gave_up := self.prober.compiler.gave_up:
            return replace(running, outcome="not run", detail=f"torch.compile fell back to eager: {gave_up}")
        if self.point.of_kind("config") and not self.launches.was_forced:
            return replace(running, outcome="refused", detail="Triton skips this config here")
        if any(verdict.excused for verdict in verdicts.values()):
            self.seen.notes.append("it rounds to the other side of some ties or thresholds, which is allowed")

        unseen = "; ".join(verdict.detail for verdict in blind.values())
        passed = [verdict for verdict in verdicts.values() if verdict.outcome == "passed"]
        if not passed:
            is_zero = all(verdict.effect == ABOUT_ZERO for verdict in blind.values())
            return replace(running, outcome="vacuous", detail=f"all zeros would pass: {unseen}" if is_zero else unseen)
        worst = max(passed, key=lambda verdict: verdict.data.get("error", -1))
        detail = f"{worst.detail}; but {unseen}" if unseen else worst.detail
        return replace(running, outcome="passed", detail=detail, data=worst.data)


def is_error_of_tf32(truth: Tensor, found: Tensor, again: Tensor, strict: Tensor) -> bool:
    """`again` is from the same call once more, and `strict` from one with TF32 switched off."""

    def distance(one: Tensor, other: Tensor) -> float:
        return float((one.double() - other).nan_to_num(0.0).norm())

    error = distance(found, truth)
    recurs = distance(again, truth) >= error / 2  # or it went away by itself, and not because of the switch
    return recurs and distance(strict, truth) < error / 4
