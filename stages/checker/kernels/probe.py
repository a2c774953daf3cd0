"""One case, from its arguments to its results."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .. import errors, sketching
from ..results import Outcome
from . import quotient, refusals, relevance, side_effects, watch
from .evidence import Aspect, CaseResult, Seen, Symptom
from .expectation import Expectation
from .judge import Rule, Verdict, judge
from .point import OTHER_MODE, Case, Point, check_name
from .recipes import DTYPES
from .rounding import TF32_ROUNDOFF, roundoff
from .space import Space
from .trial import Script, Trial, gradient_name, parameter_name, upstream_for

_KEPT_EXPECTATIONS = 3
_OTHER_SEED = 1000
_MOST_QUOTIENT_ELEMENTS = 1 << 17
# Below this, a size can make a gradient cancel, which only a reference can tell from a wrong one.
_LEAST_SIZE_FOR_FP32 = 4
_SKETCHED = ("sizes", "options", "absent", "given", "labels", "masks", "segments", "shifted", "tiny", "huge", "mode")
_NEEDS_NO_GRAD = ("automatic differentiation", "requires grad")


class _NoCase(Exception):
    """The case shows nothing about this function."""


class Prober:
    """Runs one subject's cases in one process. `tunes` is false if autotuned kernels are to run their first config."""

    def __init__(self, name: str, label: str, space: Space, *, tunes: bool) -> None:
        self.name, self.label, self.space, self.tunes = name, label, space, tunes
        self.compiler = watch.Compiler()
        self._expectations: dict[tuple[Point, bool, bool], Expectation] = {}

    def run(self, case: Case, with_backward: bool) -> Iterator[CaseResult | Seen]:
        with warnings.catch_warnings(), self.compiler.watching(self.space.subject.candidate):
            warnings.simplefilter("ignore")  # unusual inputs draw many, and pytest may be set to raise them
            yield from Probe(self, case, with_backward).run()

    def script(self, point: Point, with_backward: bool) -> Script:
        space, before, between = self.space, None, None
        plain = point.without(*point.of_kind("after", "call"))
        for change in point.of_kind("after"):
            earlier = plain
            if change.target in point.sizes:
                earlier = plain.resized({change.target: change.value})
            elif change.target:
                earlier = plain.with_changes(replace(change, kind="option"))
            before = space.sample(earlier, space.seed + _OTHER_SEED)
        if point.value_of("call") == "repeat":
            between = space.sample(plain, space.seed + _OTHER_SEED)
        return Script(space.sample(point), before, between, with_backward)

    def baseline(self, point: Point) -> Point:
        """The point without the changes that must not alter its results."""
        silent = [change for change in point.of_kind("layout") if change.value not in ("expanded", "broadcast")]
        silent += point.of_kind("config")
        calls = ["poisoned", "twice"]
        if not self.space.outline.has_reference:
            silent += point.of_kind("only_grad")
            calls.append("no_grad")
            if not self.space.is_module:  # a module may rightly remember its calls
                silent += point.of_kind("after")
                calls.append("repeat")
        return point.without(*silent, *(change for change in point.of_kind("call") if change.value in calls))

    def expectation(self, point: Point, with_backward: bool, against_fp32: bool) -> Expectation:
        key = (self.baseline(point), with_backward, against_fp32)
        found = self._expectations.pop(key, None)
        if found is None:
            found = Expectation(self.space, self.script(key[0], with_backward), against_fp32=against_fp32)
        self._expectations[key] = found
        if len(self._expectations) > _KEPT_EXPECTATIONS:
            del self._expectations[next(iter(self._expectations))]
        return found


def announcement(name: str, label: str, space: Space, case: Case, aspect: Aspect) -> CaseResult:
    return CaseResult(
        check_name(aspect, name, case),
        "running",
        case=" ".join(filter(None, [label, case.point.name])),
        where=space.outline.where(case.point),
        size=space.outline.arguments.elements(case.point.sizes),
        aspect=aspect,
        origin=case,
    )


class Probe:
    def __init__(self, prober: Prober, case: Case, with_backward: bool) -> None:
        self.prober, self.case, self.with_backward = prober, case, with_backward
        self.space, self.outline, self.point = prober.space, prober.space.outline, case.point
        self.seen = Seen()
        self.aspect: Aspect = "forward"
        self.flowing: dict[str, tuple[int, ...]] = {}
        config = self.point.value_of("config")
        is_untuned = config is None and not prober.tunes
        self.launches = watch.Launches(0 if is_untuned else config, lenient=is_untuned)
        #: Nothing but the arguments' own values and sizes sets this case apart.
        self.is_plain = prober.baseline(self.point) == self.point and not self.point.of_kind("layout")

    def result(self, outcome: Outcome, detail: str = "", aspect: Aspect | None = None, **fields: Any) -> CaseResult:
        prober = self.prober
        running = announcement(prober.name, prober.label, self.space, self.case, aspect or self.aspect)
        running.flowing, running.flowing_shapes = tuple(self.flowing), tuple(self.flowing.values())
        return replace(running, outcome=outcome, detail=detail, **fields)

    def run(self) -> Iterator[CaseResult | Seen]:
        try:
            yield from self._run()
        except _NoCase as reason:
            self.seen.ruled_out = str(reason)
            if refusals.is_owed(self.case, self.outline):
                yield self.result("not run", str(reason))
        except torch.OutOfMemoryError:
            yield self.result("not run", "the device ran out of memory")
        self.seen.launches, self.seen.configs = frozenset(self.launches.found), self.launches.most_configs
        self.seen.kernels_nearby = frozenset(self.launches.nearby)
        yield self.seen

    def _run(self) -> Iterator[CaseResult]:
        yield self.result("running", is_reference=True)
        self._prepare()
        # Without a reference, the expectation is a later call, and must not take the place of the first.
        expectation = None if self.is_plain and not self.outline.has_reference else self._expect()
        yield self.result("running")
        try:
            with self._conditions():
                trial = Trial(self.space, "candidate", self.script, laid_out=True, seed=self.space.seed)
        except Exception as error:
            if self._guessed_gradients_wrongly(error):
                yield from self._run()
            else:
                yield self._raised(error)
            return
        yield self.result("running", is_reference=True)
        self.expectation = expectation or self._expect()
        self.seen.differentiable = tuple(self.expectation.differentiable)
        self.seen.output_rank = max((value.ndim for value in self.expectation.upstream.values()), default=0)
        self.paths = _aligned(list(self.expectation.forward), trial)
        found = self._renamed(self.expectation.forward_of(trial))
        if self.case.family == "nan":
            self._note_swallowed_nan(found)
            return
        yield (forward := self._judge_forward(found))
        yield self._side_effect("output_type", side_effects.output_type(found, self.expectation, self.seen))
        if not forward.symptom or forward.symptom.flaw != "shape":
            for result in self._backward(trial):
                yield result
                if result.outcome == "crashed":
                    return  # the device may be unusable now
        for aspect, verdict in side_effects.writes(trial, self.expectation, self.outline.in_place, self.seen):
            yield self._side_effect(aspect, verdict)

    def _prepare(self) -> None:
        try:
            if self.case.family == "vocabulary" and relevance.is_too_costly(self.space, self.case):
                raise _NoCase("it would take too much time or memory")
            self.script = self.prober.script(self.point, self.with_backward)
            if not self.outline.arguments.are_valid(self.point.sizes):
                raise _NoCase("a derived size is not whole")
        except _NoCase:
            raise
        except Exception as error:
            raise _NoCase(f"the arguments could not be made: {errors.describe(error)}") from None

    def _expect(self) -> Expectation:
        resized = self.outline.resized_in(self.point).values()
        against_fp32 = self.is_plain and self.point.dtype != "fp32" and min(resized, default=9) >= _LEAST_SIZE_FOR_FP32
        against_fp32 &= self.case.family != "cold" and "fp32" in self.outline.dtypes
        beneath = watch.Launches(None if self.prober.tunes else 0, lenient=True)
        try:
            with beneath.watching():
                expectation = self.prober.expectation(self.point, self.with_backward, against_fp32)
            is_masked = any(str(change.value).startswith("-inf") for change in self.point.of_kind("values"))
            if is_masked and not relevance.treats_as_mask(self.space, self.script, expectation):
                raise _NoCase("the reference does not treat -inf as a mask")
        except (_NoCase, torch.OutOfMemoryError):
            raise
        except Exception as error:
            if self._guessed_gradients_wrongly(error):
                self._prepare()
                return self._expect()
            side = "reference" if self.outline.has_reference else "plain call"
            raise _NoCase(f"the {side} raised {errors.describe(error)}") from None
        if self.outline.has_reference:
            if beneath.found:
                self.seen.gaps.append("the reference launches Triton kernels, whose faults the candidate may share")
            if not expectation.is_exact:
                self.seen.gaps.append("the reference does not run in float64, so its fp32 results stand as the truth")
        self.seen.gaps += [f"{path} is no tensor or number, and was not judged" for path in expectation.opaque]
        return expectation

    def _guessed_gradients_wrongly(self, error: Exception) -> bool:
        is_about_gradients = any(words in str(error) for words in _NEEDS_NO_GRAD)
        if self.outline.guesses_gradients and self.with_backward and is_about_gradients:
            self.with_backward = self.seen.has_backward = False
            return True
        return False

    @contextmanager
    def _conditions(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self.launches.watching())
            if self.point.value_of("call") == "poisoned":
                stack.enter_context(watch.poisoned_memory())
            yield

    def _raised(self, error: Exception, *, may_refuse: bool = False) -> CaseResult:
        if isinstance(error, torch.OutOfMemoryError):
            raise error
        if refusals.is_refused(error, "guessed" if may_refuse else refusals.trust_in(self.case, self.outline)):
            return self.result("refused", errors.describe(error))
        return self.result("crashed", errors.describe(error), traceback=errors.trace(error), symptom=Symptom("raised"))

    def _renamed(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """Under the reference's names."""
        theirs = {ours: path for path, ours in self.paths.items()}
        return {theirs.get(path, path): value for path, value in values.items()}

    def _rule(self) -> Rule:
        subject, point = self.space.subject, self.point
        patterns = [change.value for change in point.of_kind("values")]
        return Rule(
            unit=roundoff(DTYPES[subject.autocast or point.dtype]),
            tolerance=subject.tolerance.get(point.dtype),
            has_size_one=1 in point.sizes.values(),
            has_ties="ties" in patterns,
            # At exact zeros, correct kernels disagree about the gradient of a kink.
            only_finite=self.aspect == "backward" and "zero rows" in patterns,
        )

    def _judge_forward(self, found: dict[str, Tensor]) -> CaseResult:
        names = self.expectation.forward
        if missing := [name for name in names if name not in found]:
            detail = f"the reference returns {', '.join(missing)}, and the candidate does not"
            return self.result("wrong", detail, symptom=Symptom("shape", tuple(missing), "is missing"))
        extra = [name for name in found if name not in names]
        self.seen.gaps += [f"only the candidate returns {name}, which was not judged" for name in extra]
        return self._conclude(self._verdicts(found, names), found)

    def _verdicts(self, found: dict[str, Tensor], names: list[str]) -> dict[str, Verdict]:
        rule = self._rule()
        beneath = watch.Launches(None if self.prober.tunes else 0, lenient=True)
        with beneath.watching():
            verdicts = {name: judge(name, found[name], self.expectation, rule) for name in names}
            wrong = [name for name, verdict in verdicts.items() if verdict.outcome == "wrong"]
            if wrong and rule.unit < TF32_ROUNDOFF and rule.tolerance is None and self._uses_tf32(found, wrong[0]):
                coarse = replace(rule, unit=TF32_ROUNDOFF)
                verdicts |= {name: judge(name, found[name], self.expectation, coarse) for name in wrong}
                self.seen.notes.append("it multiplies fp32 in TF32, and is held to that precision where it does")
        return verdicts

    def _uses_tf32(self, found: dict[str, Tensor], name: str) -> bool:
        """Seen in a Triton kernel's code; or else, most of the error goes when torch's own switches are off."""
        if self.launches.uses_tf32 or self.space.device != "cuda":
            return self.launches.uses_tf32
        if not self.outline.has_reference:
            return False
        truth = self.expectation.truth[name]
        with watch.without_tf32("cuda"), self._conditions():
            trial = Trial(self.space, "candidate", self.script, laid_out=True, seed=self.space.seed)
            strict = self._renamed(self.expectation.forward_of(trial))
            if name not in strict:
                strict = trial.zero_gradients() | trial.backward(self._upstream())
        if strict[name].shape != truth.shape:
            return False
        return bool((strict[name] - truth).nan_to_num(0.0).norm() < (found[name] - truth).nan_to_num(0.0).norm() / 4)

    def _conclude(self, verdicts: dict[str, Verdict], found: dict[str, Tensor]) -> CaseResult:
        """The first wrong tensor; or else the least accurate, naming any that showed nothing."""
        self._sketch(verdicts, found)
        blind = {name: verdict for name, verdict in verdicts.items() if verdict.outcome == "vacuous"}
        self.seen.blind |= {name: verdict.effect for name, verdict in blind.items()}
        self.seen.judged |= verdicts.keys() - blind.keys()
        if wrong := [name for name, verdict in verdicts.items() if verdict.outcome == "wrong"]:
            first = verdicts[wrong[0]]
            symptom = Symptom(first.flaw, tuple(wrong), first.effect, first.measure)
            return self.result("wrong", first.detail, data=first.data, symptom=symptom)
        if self.prober.compiler.gave_up:
            return self.result("not run", f"torch.compile fell back to eager: {self.prober.compiler.gave_up}")
        if self.point.of_kind("config") and not self.launches.was_forced:
            return self.result("refused", "Triton skips this config here")
        if any(verdict.excused for verdict in verdicts.values()):
            self.seen.notes.append("it rounds to the other side of some ties or thresholds, which is allowed")
        unseen = "; ".join(verdict.detail for verdict in blind.values())
        passed = [verdict for verdict in verdicts.values() if verdict.outcome == "passed"]
        if not passed:
            is_zero = all("about 0" in verdict.effect for verdict in blind.values())
            return self.result("vacuous", f"all zeros would pass: {unseen}" if is_zero else unseen)
        worst = max(passed, key=lambda verdict: verdict.data.get("error", -1))
        return self.result("passed", f"{worst.detail}; but {unseen}" if unseen else worst.detail, data=worst.data)

    def _sketch(self, verdicts: dict[str, Verdict], found: dict[str, Tensor]) -> None:
        if self.case.family not in _SKETCHED or not self.is_plain or self.expectation.is_random or not found:
            return
        sample, name = self.script.sample, f"{self.point.dtype} {self.result('running').case}"
        given = [*sample.tensors.values(), *sample.weights.values()]
        inputs = sketching.digest_of(given, self.space.seed, self.outline.where(self.point))
        is_headline = self.point == self.outline.base(self.point.dtype)
        for tensor, verdict in verdicts.items():
            if verdict.outcome != "vacuous" and "allowed" in verdict.data and verdict.flaw != "quotient":
                # Against fp32 or a quotient the limit is looser than the difference between two sound releases.
                rounding = verdict.data["allowed"] if self.outline.has_reference else self._own_rounding(verdict)
                sketch = sketching.sketch(name, tensor, found[tensor], inputs, rounding, headline=is_headline)
                self.seen.sketches.append(sketch)

    def _own_rounding(self, verdict: Verdict) -> float:
        if self.launches.uses_tf32:
            return max(4 * TF32_ROUNDOFF, 2 * verdict.data["error"])
        return max(4 * roundoff(DTYPES[self.point.dtype]), 1e-5, 2 * verdict.data["error"])

    def _upstream(self) -> dict[str, Tensor]:
        return {self.paths.get(path, path): value for path, value in self.expectation.upstream.items()}

    def _backward(self, trial: Trial) -> Iterator[CaseResult]:
        expectation, self.aspect = self.expectation, "backward"
        if expectation.backward_error and self.outline.has_reference:
            if self.outline.guesses_gradients:
                self.seen.has_backward = False
            elif refusals.is_owed(self.case, self.outline):
                yield self.result("not run", f"the reference raised {errors.describe(expectation.backward_error)}")
            return
        upstream = self._upstream() if self.outline.has_reference else upstream_for(trial)
        if not upstream or (expectation.backward_error and not self.is_plain):
            return
        if any(expectation.truth[name].isnan().any() for name in expectation.forward):
            yield self.result("vacuous", "the reference's own output is not finite here")
            return
        self.flowing = {path: tuple(value.shape) for path, value in (expectation.upstream or upstream).items()}
        detached = [path for path in upstream if path not in trial.differentiable()]
        if self.point.of_kind("only_grad"):  # then only that input's gradient is missing, and is judged as zeros
            upstream = {path: value for path, value in upstream.items() if path not in detached}
        elif detached:
            if self.outline.guesses_gradients and len(detached) == len(upstream):
                self.seen.has_backward = False
            else:
                detail = f"no gradient flows back from {detached[0]}; if the kernel has none, set `backward: false`"
                yield self.result("wrong", detail, symptom=Symptom("no gradient", tuple(detached), "has no gradient"))
            return
        yield self.result("running")
        passes = 0
        try:
            with self._conditions():
                if self.point.value_of("call") == "twice":
                    trial.backward(upstream, retain=True)
                    passes = 1
                found = trial.backward(upstream)
        except Exception as error:
            has_none = isinstance(error, NotImplementedError) and self.outline.is_inferred
            # A second pass may fail as loudly as it likes. The fault is to give other gradients in silence.
            yield self._raised(error, may_refuse=has_none or passes == 1)
            return
        yield self.result("running", is_reference=True)
        if names := self._gradients_to_judge(trial, found):
            found = trial.zero_gradients() | found
            verdicts = self._verdicts(found, names)
            if self._wants_quotients() and all(verdict.outcome != "wrong" for verdict in verdicts.values()):
                self._sketch(verdicts, found)
                verdicts, found = self._quotients(verdicts, found), {}
            yield self._conclude(verdicts, found)

    def _gradients_to_judge(self, trial: Trial, found: dict[str, Tensor]) -> list[str]:
        names = [name for name in self.expectation.backward if name in trial.zero_gradients()]
        if self.outline.has_reference:
            # A parameter that only the candidate freezes has no gradient, which is a wrong one.
            frozen = [name for name in self.expectation.backward if name not in names]
            found |= {name: torch.zeros_like(self.expectation.own[name]) for name in frozen}
            names += frozen
        if not self.outline.has_reference or self.outline.guesses_gradients:
            absent = [name for name in trial.zero_gradients() if name not in found]
            if self.case.family == "cold":
                self.seen.gaps += [f"the candidate gives no {name}" for name in absent]
            if self.outline.has_reference:
                names = [name for name in names if name not in absent]
        return names

    def _wants_quotients(self) -> bool:
        subject = self.space.subject
        is_possible = self.point.dtype == "fp32" and not (subject.reference or subject.surrogate or subject.autocast)
        is_small = self.outline.arguments.elements(self.point.sizes) <= _MOST_QUOTIENT_ELEMENTS
        is_telling = self.case.family != "cold" and not self.point.of_kind("after")
        is_ordinary = self.point.value_of("call") in (None, OTHER_MODE) and self.is_plain
        return is_possible and is_small and is_telling and is_ordinary

    def _quotients(self, verdicts: dict[str, Verdict], found: dict[str, Tensor]) -> dict[str, Verdict]:
        sample = self.script.sample
        values = dict(sample.tensors)
        if not self.outline.resized_in(self.point):  # each parameter costs a dozen calls
            values |= {parameter_name(name): value for name, value in sample.weights.items()}
        unit = TF32_ROUNDOFF / 4 if self.launches.uses_tf32 else roundoff(torch.float32)
        verdicts = dict(verdicts)
        with watch.without_tf32(self.space.device), self._conditions():
            for name, value in values.items():
                if (label := gradient_name(name)) in verdicts and value.dtype == torch.float32:
                    try:
                        verdicts[label] = quotient.judge_gradient(
                            self.space, self.script, name, value, found[label], self.expectation.upstream, unit
                        )
                    except Exception:  # the candidate checks its input's domain, which the step has left
                        verdicts[label] = Verdict("vacuous", f"{label} {quotient.UNSETTLED}", quotient.UNSETTLED)
        return verdicts

    def _side_effect(self, aspect: Aspect, verdict: side_effects.Effect | None) -> CaseResult:
        if verdict is None:
            return self.result("passed", aspect=aspect)
        return self.result("wrong", verdict.detail, aspect, symptom=verdict.symptom)

    def _note_swallowed_nan(self, found: dict[str, Tensor]) -> None:
        (change,) = self.point.of_kind("values")
        for name in self.expectation.forward:
            if self.expectation.truth[name].isnan().any() and name in found and not found[name].isnan().any():
                self.seen.notes.append(
                    f"a NaN in {change.target} reaches the reference's {name}, but not the candidate's"
                )


def _aligned(expected: list[str], trial: Trial) -> dict[str, str]:
    """A lone tensor stands for the first of several: kernels often return statistics beside their result."""
    theirs = [path for path in expected if path.startswith("output")]
    ours = list(trial.outputs)
    is_lone = len(theirs) == 1 and ours and theirs[0] not in ours
    return {theirs[0]: ours[0]} if is_lone else {}
