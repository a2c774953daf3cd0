"""One case, from its arguments to its results."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ...internals.launches import Launches
from ...internals.switches import poisoned_memory, without_tf32
from ..core import errors
from ..core.results import Outcome
from . import quotient, refusals, relevance, side_effects
from .evidence import Aspect, CaseResult, Defect, Seen, Symptom
from .expectation import Expectation
from .grading import Grader
from .point import OTHER_MODE, Case, check_name
from .prober import Prober
from .trial import Trial, gradient_name, upstream_for

_MOST_QUOTIENT_ELEMENTS = 1 << 17
# Below this, a size can make a gradient cancel, which only a reference can tell from a wrong one.
_LEAST_SIZE_FOR_FP32 = 4
_NEEDS_NO_GRAD = ("automatic differentiation", "requires grad")


class _NoCase(Exception):
    """The case shows nothing about this function. Without a reason, it was ours to leave out."""


class _HasNoBackward(Exception):
    """We guessed that the inputs have gradients, and the function cannot even be called so."""


class Probe:
    def __init__(self, prober: Prober, case: Case, with_backward: bool) -> None:
        self.prober, self.case, self.with_backward = prober, case, with_backward
        self.space, self.outline, self.point = prober.space, prober.space.outline, case.point
        self.seen = Seen()
        self.launches = Launches(self.point.value_of("config"))
        self.is_plain = prober.is_plain(self.point)
        self.running = prober.announcement(case, "forward")
        self.withheld = self.space.privacy.withheld(self.point)

    def _describe(self, error: BaseException) -> str:
        return errors.describe(error, self.withheld)

    def _result(self, outcome: Outcome, detail: str = "", **fields: Any) -> CaseResult:
        return replace(self.running, outcome=outcome, detail=detail, **fields)

    def run(self) -> Iterator[CaseResult | Seen]:
        with warnings.catch_warnings(), self.prober.compiler.watching(self.space.subject.candidate):
            warnings.simplefilter("ignore")  # unusual inputs draw many, and pytest may be set to raise them
            try:
                try:
                    yield from self._run()
                except _HasNoBackward:
                    self.with_backward = self.seen.has_backward = False
                    yield from self._run()
            except _NoCase as reason:
                self.seen.ruled_out = str(reason)
                if str(reason) and refusals.is_owed(self.case, self.outline):
                    yield self._result("not run", str(reason))
            except Exception as error:
                if not errors.is_out_of_memory(error):
                    raise
                yield self._result("not run", errors.NO_MEMORY)
        self.seen.launches, self.seen.configs = frozenset(self.launches.found), self.launches.most_configs
        self.seen.kernels_nearby = frozenset(self.launches.nearby)
        yield self.seen

    def _run(self) -> Iterator[CaseResult]:
        yield self._result("running", is_reference=True)
        self._make_script()
        # Without a reference, the expectation is a later call, and must not take the place of the first.
        expectation = None if self.is_plain and not self.outline.has_reference else self._expect()
        yield self._result("running")
        try:
            trial = self._call_candidate()
        except Exception as error:
            self._give_up_gradients_for(error)
            yield self._raised(error)
            return
        yield self._result("running", is_reference=True)
        self.expectation = expectation = expectation or self._expect()
        self.seen.differentiable = tuple(expectation.differentiable)
        self.seen.output_rank = max((value.ndim for value in expectation.upstream.values()), default=0)
        self.grader = Grader(self.prober, self.case, expectation, self.launches, self.seen, self._rerun)
        found = expectation.forward_of_candidate(trial)
        if self.case.family == "nan":
            self._note_swallowed_nan(found)
            return

        yield (forward := self._judge_forward(found, trial.changed_buffers))
        yield self._side_effect("output_type", side_effects.output_type(found, expectation, self.seen))
        if not forward.symptom or forward.symptom.flaw != "shape":
            for result in self._backward(trial):
                yield result
                if result.outcome == "crashed":
                    return  # the device may be unusable now
        for aspect, symptom in side_effects.writes(trial, expectation, self.outline.in_place, self.seen):
            yield self._side_effect(aspect, symptom)

    def _make_script(self) -> None:
        if not self.outline.arguments.are_valid(self.point.sizes):
            raise _NoCase("a derived size is not whole")
        with Launches().watching():
            cost = relevance.estimate_cost(self.space, self.case)
        self.seen.largest = int(cost.largest)
        if cost.is_too_high(self.case):
            self.seen.gaps.append("the largest sizes were left out: they would take too much time or memory")
            raise _NoCase
        try:
            self.script = self.prober.script(self.point, self.with_backward)
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            raise _NoCase(f"the arguments could not be made: {self._describe(error)}") from None

    def _expect(self) -> Expectation:
        resized = self.outline.resized_in(self.point).values()
        is_roomy = all(size >= _LEAST_SIZE_FOR_FP32 for size in resized)
        has_fp32 = self.point.dtype != "fp32" and "fp32" in self.outline.dtypes
        against_fp32 = self.is_plain and has_fp32 and is_roomy and self.case.family != "cold"
        beneath = Launches()
        try:
            with beneath.watching():
                expectation = self.prober.expectation(self.script, against_fp32)
                is_relevant = relevance.is_relevant(self.space, self.script, expectation)
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            self._give_up_gradients_for(error)
            side = "reference" if self.outline.has_reference else "plain call"
            raise _NoCase(f"the {side} raised {self._describe(error)}") from None
        if self.outline.resized_in(self.point) and not any(
            expectation.own[name].numel() for name in expectation.forward
        ):
            raise _NoCase("the result is empty at these sizes")
        if not is_relevant:
            raise _NoCase("the reference does not treat -inf as a mask")
        if self.outline.has_reference and beneath.found:
            self.seen.gaps.append("the reference launches Triton kernels, whose faults the candidate may share")
        if self.outline.has_reference and not expectation.is_exact:
            self.seen.gaps.append("the reference does not run in float64, so its fp32 results stand as the truth")
        self.seen.gaps += [f"{path} is no tensor or number, and was not judged" for path in expectation.opaque]
        return expectation

    def _give_up_gradients_for(self, error: Exception) -> None:
        is_about_gradients = any(words in str(error) for words in _NEEDS_NO_GRAD)
        if self.outline.guesses_gradients and self.with_backward and is_about_gradients:
            raise _HasNoBackward from None

    @contextmanager
    def _conditions(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self.launches.watching())
            if self.point.value_of("call") == "poisoned":
                stack.enter_context(poisoned_memory())
            try:
                yield
            finally:
                self.running.is_tuned = self.launches.most_configs > 1

    def _call_candidate(self) -> Trial:
        with self._conditions():
            return Trial(self.space, "candidate", self.script, laid_out=True, seed=self.space.seed)

    def _rerun(self, name: str) -> Tensor:
        trial = self._call_candidate()
        if name not in self.expectation.backward:
            return self.expectation.forward_of_candidate(trial)[name]
        upstream = {path: value for path, value in self._upstream(trial).items() if path in trial.differentiable()}
        with self._conditions():
            return trial.backward(upstream).get(name, torch.zeros_like(self.expectation.own[name]))

    def _raised(self, error: Exception, *, may_refuse: bool = False) -> CaseResult:
        errors.raise_if_out_of_memory(error)
        if refusals.is_refused(error, "guessed" if may_refuse else refusals.trust_in(self.case, self.outline)):
            return self._result("refused", self._describe(error))
        trace = errors.trace(error, self.withheld)
        return self._result("crashed", self._describe(error), traceback=trace, symptom=Symptom("raised"))

    def _judge_forward(self, found: dict[str, Tensor], changed_buffers: list[str]) -> CaseResult:
        steady = self.expectation.steady_buffers
        names = [*self.expectation.forward, *(name for name in steady if name in changed_buffers)]
        if missing := [name for name in names if name not in found]:
            detail = f"the reference returns {', '.join(missing)}, and the candidate does not"
            symptom = Symptom("shape", tuple(Defect(name, "is missing", detail) for name in missing))
            return self._result("wrong", detail, symptom=symptom)
        extra = [name for name in found if name not in names and name not in steady]
        self.seen.gaps += [f"only the candidate returns {name}, which was not judged" for name in extra]
        return self.grader.result(self.running, self.grader.verdicts(found, names))

    def _upstream(self, trial: Trial) -> dict[str, Tensor]:
        """Under the candidate's names for its outputs."""
        if not self.outline.has_reference:
            return upstream_for(trial)
        paths = self.expectation.paths_in(trial)
        return {paths.get(path, path): value for path, value in self.expectation.upstream.items()}

    def _backward(self, trial: Trial) -> Iterator[CaseResult]:
        expectation = self.expectation
        self.running = replace(self.prober.announcement(self.case, "backward"), is_tuned=self.running.is_tuned)
        if expectation.backward_error and self.outline.has_reference:
            if self.outline.guesses_gradients:
                self.seen.has_backward = False
            elif refusals.is_owed(self.case, self.outline):
                yield self._result("not run", f"the reference raised {self._describe(expectation.backward_error)}")
            return
        upstream = self._upstream(trial)
        if not upstream or (expectation.backward_error and not self.is_plain):
            return
        if any(expectation.truth[name].isnan().any() for name in expectation.forward):
            yield self._result("vacuous", "the reference's own output is not finite here")
            return
        self.running.flowing = {path: tuple(value.shape) for path, value in (expectation.upstream or upstream).items()}

        detached = [path for path in upstream if path not in trial.differentiable()]
        if self.point.of_kind("only_grad"):  # then only that input's gradient is missing, and is judged as zeros
            upstream = {path: value for path, value in upstream.items() if path not in detached}
        elif self.outline.guesses_gradients and len(detached) == len(upstream):
            self.seen.has_backward = False
            return
        elif detached:
            detail = f"no gradient flows back from {detached[0]}; if the kernel has none, set `backward: false`"
            defects = tuple(Defect(path, "has no gradient", detail) for path in detached)
            yield self._result("wrong", detail, symptom=Symptom("no gradient", defects))
            return
        yield from self._judge_gradients(trial, upstream)

    def _judge_gradients(self, trial: Trial, upstream: dict[str, Tensor]) -> Iterator[CaseResult]:
        yield self._result("running")
        is_twice = self.point.value_of("call") == "twice"
        try:
            with self._conditions():
                if is_twice:
                    trial.backward(upstream, retain=True)
                arrived = trial.backward(upstream)
        except Exception as error:
            has_none = isinstance(error, NotImplementedError) and self.outline.is_inferred
            # A second pass may fail as loudly as it likes. The fault is to give other gradients in silence.
            yield self._raised(error, may_refuse=has_none or is_twice)
            return
        yield self._result("running", is_reference=True)
        names = self._gradients_to_judge(trial, arrived)
        if not names:
            return
        found = {name: arrived.get(name, torch.zeros_like(self.expectation.own[name])) for name in names}
        verdicts = self.grader.verdicts(found, names, [trial.values[path].dtype for path in upstream])
        if self._wants_quotients() and all(verdict.outcome != "wrong" for verdict in verdicts.values()):
            with without_tf32(self.space.device), self._conditions():
                verdicts |= quotient.judge_gradients(self.space, self.script, found, upstream, self.launches.uses_tf32)
        yield self.grader.result(self.running, verdicts)

    def _gradients_to_judge(self, trial: Trial, arrived: dict[str, Tensor]) -> list[str]:
        """Where the user says that an input has a gradient, one that does not arrive is judged as zeros."""
        # Rows that share memory may share their gradient in any way.
        shared = [
            gradient_name(change.target) for change in self.point.of_kind("layout") if change.value == "broadcast"
        ]
        names, wanted = [name for name in self.expectation.backward if name not in shared], trial.zero_gradients()
        if self.outline.has_reference and not self.outline.guesses_gradients:
            return names
        if self.case.family == "cold":
            self.seen.gaps += [f"the candidate gives no {name}" for name in wanted if name not in arrived]
        if self.outline.has_reference:
            return [name for name in names if name in arrived or name.startswith("gradient of parameter")]
        return [name for name in names if name in wanted]

    def _wants_quotients(self) -> bool:
        subject = self.space.subject
        is_possible = self.point.dtype == "fp32" and not (subject.reference or subject.surrogate or subject.autocast)
        is_small = self.outline.arguments.elements(self.point.sizes) <= _MOST_QUOTIENT_ELEMENTS
        is_telling = self.case.family != "cold" and not self.point.of_kind("after")
        is_ordinary = self.point.value_of("call") in (None, OTHER_MODE) and self.is_plain
        return is_possible and is_small and is_telling and is_ordinary

    def _side_effect(self, aspect: Aspect, symptom: Symptom | None) -> CaseResult:
        check = check_name(aspect, self.prober.name, self.case)
        if symptom is None:
            return self._result("passed", check=check, aspect=aspect, is_tuned=False)
        detail = "; ".join(defect.detail for defect in symptom.defects)
        return self._result("wrong", detail, check=check, aspect=aspect, symptom=symptom)

    def _note_swallowed_nan(self, found: dict[str, Tensor]) -> None:
        (change,) = self.point.of_kind("values")
        for name in self.expectation.forward:
            if self.expectation.truth[name].isnan().any() and name in found and not found[name].isnan().any():
                self.seen.notes.append(
                    f"a NaN in {change.target} reaches the reference's {name}, but not the candidate's"
                )
