"""One case, from its arguments to its results."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...internals import global_state
from ...internals.autograd import written_backwards
from ...internals.launches import Launches
from ..core import errors
from ..core.cases import Case
from ..core.results import Outcome
from ..faults import locations
from ..faults.failures import Defect
from ..numerics.compare import NUMBERS, Blind, Verdict
from ..numerics.rounding import roundoff
from . import cost, locating, refusals
from .examiner import Examiner
from .execution.call import Execution, Values, execute
from .execution.tensors import TensorId
from .execution.variation import NoCase, NotRun, is_plain, variations_of
from .facts import CaseFacts, KernelResult
from .relations import RELATIONS
from .relations.relation import Verdicts

_NEEDS_NO_GRAD = ("automatic differentiation", "requires grad")
# A failure up to this many times its limit counts only if one of a few other draws fails too.
_NEAR_MISS, _OTHER_DRAWS, _SEED_STEP = 1.5, 3, 7919
_FEW_ELEMENTS = 4


class _HasNoBackward(Exception):
    """We guessed that the inputs have gradients, and the function cannot even be called so."""


class Examination:
    """Relations read its `case`, `arguments`, `oracle` and the candidate's `call`, and add to its `facts`."""

    def __init__(self, examiner: Examiner, case: Case, with_backward: bool, seed: int | None = None) -> None:
        self.examiner, self.case, self.with_backward = examiner, case, with_backward
        self.space, self.outline = examiner.space, examiner.space.outline
        self.seed, self._is_first_draw = self.space.seed if seed is None else seed, seed is None
        self.facts, self.launches = CaseFacts(), Launches()
        self.is_plain = is_plain(case, self.outline)
        self.may_write_inputs = False
        self.running = examiner.announcement(case, "forward")
        self._withheld = self.space.privacy.withheld(case)
        self._earlier_launches = 0

    def run(self) -> Iterator[KernelResult | CaseFacts]:
        compiler = self.examiner.compiler.watching(self.space.subject.candidate)
        with warnings.catch_warnings(), compiler, global_state.kept([]):
            warnings.simplefilter("ignore")  # unusual inputs draw many, and pytest may be set to raise them
            try:
                try:
                    yield from self._run()
                except _HasNoBackward:
                    self.with_backward = self.facts.has_backward = False
                    yield from self._run()
            except NoCase as reason:
                self.facts.ruled_out = str(reason)
                if str(reason) and refusals.is_owed(self.case, self.outline):
                    yield self._result("not run", str(reason))
            except NotRun as reason:
                yield self._result("not run", str(reason))
            except Exception as error:
                if not errors.is_out_of_memory(error):
                    raise
                yield self._result("not run", errors.NO_MEMORY, lacked_memory=True)
        facts, launches = self.facts, self.launches
        facts.launches, facts.kernels_nearby = frozenset(launches.found), frozenset(launches.nearby)
        facts.configs, facts.gaps = launches.most_configs, [*facts.gaps, *sorted(launches.gaps)]
        yield facts

    def _result(self, outcome: Outcome, detail: str = "", **fields: Any) -> KernelResult:
        return replace(self.running, outcome=outcome, detail=detail, configs=self.launches.most_configs, **fields)

    def _run(self) -> Iterator[KernelResult]:
        yield self._result("running", is_reference=True)
        self._make_arguments()
        # Without a reference, the oracle's is a later call, and must not take the place of the first.
        asks_first = self.outline.has_reference or not self.is_plain
        if asks_first:
            self._consult_oracle()
        yield self._result("running")
        try:
            self.call = self.execute()
        except Exception as error:
            self._give_up_gradients_for(error)
            yield self._raised(error)
            return
        yield self._result("running", is_reference=True)
        if not asks_first:
            self._consult_oracle()
        self.forward_values = self.oracle.forward_of(self.call)
        if not (forward := self._judged(self.forward_values)):
            return
        yield forward
        if all(self._has_right_shape(name) for name in self.oracle.forward):
            for result in self._backward():
                yield result
                if result.outcome == "crashed":
                    return  # the device may be unusable now
        for relation in RELATIONS:
            for aspect, check in relation.checks.items():
                running = self.examiner.announcement(self.case, aspect)
                running = replace(running, flowing=self.running.flowing, configs=self.launches.most_configs)
                if isinstance(checked := check(self, running), KernelResult):
                    yield checked

    def execute(self, draw: int = 0) -> Execution:
        """The forward pass of the call under test."""
        space, arguments = self.space, self.arguments
        return execute(
            space, "candidate", arguments, draw=draw, launches=self.launches, with_backward=self.with_backward
        )

    def again(self, like: TensorId, draw: int = 0) -> Values:
        """The call under test once more, as far as the pass that gives this tensor."""
        call = self.execute(draw)
        if not like.is_gradient:
            return self.oracle.forward_of(call)
        return call.zero_gradients() | call.backward(self.oracle.upstream_for(call))

    def _has_right_shape(self, name: TensorId) -> bool:
        return name in self.forward_values and self.forward_values[name].shape == self.oracle.own[name].shape

    def _describe(self, error: BaseException) -> str:
        return errors.describe(error, self._withheld)

    def _make_arguments(self) -> None:
        if not self.outline.shapes.are_valid(self.case.sizes):
            raise NoCase("a derived size is not whole")
        estimate = cost.estimate(self.space, self.case)
        self.facts.is_worth_crossing = not estimate.is_high
        if estimate.is_too_high:
            self.facts.gaps.append("the largest sizes were left out: they would take too much time or memory")
            raise NoCase
        try:
            self.arguments = self.space.arguments(self.case, self.seed)
            self.arguments.tensors  # noqa: B018 - an error in making them is ours, not the candidate's
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            raise NoCase(f"the arguments could not be made: {self._describe(error)}") from None

    def _consult_oracle(self) -> None:
        try:
            self.spreads = self.examiner.spreads(self.case, self.with_backward, self.seed)
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            self._give_up_gradients_for(error)
            side = "reference" if self.outline.has_reference else "plain call"
            raise NoCase(f"the {side} raised {self._describe(error)}{errors.place(error)}") from None
        self.oracle = oracle = self.spreads.oracle
        is_empty = not any(oracle.own[name].numel() for name in oracle.forward)
        if is_empty and min(self.outline.resized_in(self.case).values(), default=0):
            raise NoCase
        for variation in variations_of(self.case):
            variation.vet(self)
        self.facts.differentiable = tuple(map(str, oracle.differentiable))
        self.facts.output_rank = max((value.ndim for value in oracle.upstream.values()), default=0)
        self.facts.gaps += oracle.gaps()

    def _give_up_gradients_for(self, error: Exception) -> None:
        is_about_gradients = any(words in str(error) for words in _NEEDS_NO_GRAD)
        if self.outline.guesses_gradients and self.with_backward and is_about_gradients:
            raise _HasNoBackward from None

    def _raised(self, error: Exception) -> KernelResult:
        errors.raise_if_out_of_memory(error)
        if errors.is_beyond_the_interpreter(error):
            return self._result("not run", errors.NEEDS_A_GPU)
        if refusals.is_refused(error, self.case, self.outline, is_backward=self.running.aspect == "backward"):
            return self._result("refused", self._describe(error))
        return self._result("running").raised(error, self.running.who, self._withheld)

    def _backward(self) -> Iterator[KernelResult]:
        oracle, call = self.oracle, self.call
        self.running = self.examiner.announcement(self.case, "backward")
        self._earlier_launches = len(self.launches.functions)
        if oracle.backward_error and self.outline.has_reference:
            if self.outline.guesses_gradients:
                self.facts.has_backward = False
            elif refusals.is_owed(self.case, self.outline):
                yield self._result("not run", f"the reference raised {self._describe(oracle.backward_error)}")
            return
        if not (oracle.upstream and call.leaves) or (oracle.backward_error and not self.is_plain):
            return
        if any(oracle.truth[name].isnan().any() for name in oracle.forward):
            yield self._result("vacuous", "the reference's own output is not finite here")
            return
        if self.outline.guesses_gradients and not call.differentiable() and not self.case.variations:
            self.facts.has_backward = False
            return
        self.running.flowing = {name: tuple(value.shape) for name, value in oracle.upstream.items()}
        yield self._result("running")
        try:
            arrived = call.backward(oracle.upstream_for(call))
        except Exception as error:
            yield self._raised(error)
            return
        yield self._result("running", is_reference=True)
        if result := self._judged(arrived):
            yield result

    def _judged(self, found: Values) -> KernelResult | None:
        verdicts: Verdicts = {}
        for relation in RELATIONS:
            relation.judge(self, found, verdicts)
        by_chance = self._blind_by_chance(verdicts)
        blind = {name: each.blind for name, each in verdicts.items() if each.blind and name not in by_chance}
        self.facts.blind |= blind
        self.facts.judged |= verdicts.keys() - blind.keys()
        if not verdicts:
            return None
        result = self.failure(self._result("running", location=self._location()), verdicts)
        if result and self._was_chance(result):
            return self._result("passed", f"one draw was just over the limit, and {_OTHER_DRAWS} others were not")
        return self._located(result) if result else self._summary(verdicts)

    def _located(self, failure: KernelResult) -> KernelResult:
        """Plain torch has no kernel to name, but the functions inside it show where its numbers part from the truth."""
        oracle, has_earlier_calls = self.oracle, any(each.calls_again for each in variations_of(self.case))
        if not self.outline.is_plain_torch or self.outline.has_reference or oracle.is_random or has_earlier_calls:
            return failure
        if failure.aspect != "forward" or failure.symptom != NUMBERS:
            return failure
        with suppress(Exception):  # it then keeps the place of the outermost function
            truth = partial(oracle.run, with_backward=False)
            found = locating.where_it_goes_wrong(self.execute, truth, roundoff(self.arguments.arithmetic))
            return replace(failure, location=found or failure.location)
        return failure

    def failure(self, running: KernelResult, verdicts: Mapping[TensorId, Verdict]) -> KernelResult | None:
        """It has the symptom of the first wrong tensor."""
        wrong = [(name, verdict) for name, verdict in verdicts.items() if verdict.outcome == "wrong"]
        if not wrong:
            return None
        first = wrong[0][1]
        defects = [
            Defect(
                name,
                f"{name.noun} {each.effect}",
                f"{name} {each.detail}",
                each.data.get("error", float("inf")),
                each.excess,
                each.is_finite,
                each.evidence,
                each.scale,
            )
            for name, each in wrong
        ]
        worst = {"worst": {"tensor": str(wrong[0][0]), **first.data["worst"]}} if "worst" in first.data else {}
        return running.wrong(first.symptom, defects, data=first.data | worst)

    def _other_draws(self) -> Iterator[tuple[bool, CaseFacts]]:
        """The same case on other values: whether this pass has passed, and what else it showed."""
        for number in range(1, _OTHER_DRAWS + 1):
            other = Examination(self.examiner, self.case, self.with_backward, self.seed + _SEED_STEP * number)
            results = [message for message in other.run() if isinstance(message, KernelResult)]
            yield any((each.aspect, each.outcome) == (self.running.aspect, "passed") for each in results), other.facts

    def _was_chance(self, failure: KernelResult) -> bool:
        is_near = self._is_first_draw and all(defect.excess <= _NEAR_MISS for defect in failure.defects)
        return is_near and all(has_passed for has_passed, _ in self._other_draws())

    def _blind_by_chance(self, verdicts: Verdicts) -> set[TensorId]:
        """A sum may happen to be near 0, and is then judged on another draw."""
        names = {name for name, each in verdicts.items() if each.blind is Blind.TOO_WIDE}
        names = {name for name in names if self.oracle.truth[name].numel() <= _FEW_ELEMENTS}
        if not (names and self._is_first_draw) or self.case.variations:
            return set()
        has_passed, facts = next(self._other_draws())
        return names & facts.judged if has_passed else set()

    def _summary(self, verdicts: Verdicts) -> KernelResult:
        """The least accurate tensor, and any that showed nothing."""
        if gave_up := self.examiner.compiler.gave_up:
            return self._result("not run", f"torch.compile fell back to eager: {gave_up}")
        if self.launches.has_skipped_its_config:
            return self._result("refused", "Triton skips this config here")
        unseen = "; ".join(f"{name} {verdict.detail}" for name, verdict in verdicts.items() if verdict.blind)
        passed = [verdict for verdict in verdicts.values() if verdict.outcome == "passed"]
        if not passed:
            is_zero = all(verdict.blind is Blind.ABOUT_ZERO for verdict in verdicts.values())
            return self._result("vacuous", f"all zeros would pass: {unseen}" if is_zero else unseen)
        if any(verdict.excused for verdict in passed):
            self.facts.notes.append("it rounds to the other side of some ties or thresholds, which is allowed")
        limits = (each.data.get("sensitivity", each.data.get("allowed", 0)) for each in passed)
        self.facts.sensitivity = max(self.facts.sensitivity, *limits)
        worst = max(passed, key=lambda verdict: verdict.data.get("error", -1))
        return self._result("passed", f"{worst.detail}; but {unseen}" if unseen else worst.detail, data=worst.data)

    def _location(self) -> str | None:
        """The one Triton kernel of this pass, or else the one autograd.Function, or else the candidate."""
        outputs = [self.call.outputs[name] for name in self.call.differentiable()]
        for found in (self.launches.functions[self._earlier_launches :], written_backwards(outputs)):
            own = {each for each in found if not str(getattr(each, "__module__", "torch.")).startswith("torch.")}
            if len(own) == 1:
                return locations.of_callable(own.pop(), self.running.aspect)
        return self.running.location
