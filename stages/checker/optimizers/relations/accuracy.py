"""The updates are the reference's, within what rounding or the method explains. Without one, they stay finite."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from ...faults.failures import CaseResult, Symptom
from .. import measures
from ..cases import MOST_STEPS, NOT_FINITE, Edit, OptimizerCase, Relation, measured, vacuous
from ..planner import Planner, is_number
from ..playing import is_repeatable, play, play_afresh, play_reference
from ..reproducer import FINITE, Script
from ..scenario import MATRIX, VECTOR, Scenario, Shape
from ..subject import Observation, Subject
from .consistency import transposed_cases

OFF = Symptom("off")
FIRST_RUN = Symptom("first run", names_its_cause=True, key="first run")
#: The titles of the cases that depart from an ordinary run in nothing.
ORDINARY = ("gradient_scale/1e+00", "sizes: one matrix")
#: A limit this wide judges nothing. The second holds if the user chose the limit, or the method is that lossy.
GROSS_ERROR, SHOWS_NOTHING = 0.3, 0.75
GRADIENT_SCALES = (1e-8, 1e-7, 1e-6, 1e-5, 1e-3, 1.0, 1e3, 1e6)
_LONG_STEPS, _TRAJECTORY_STEPS = MOST_STEPS, 100
# The last is tall, and large and round enough for the libraries that quantise only such parameters.
_ODD_SHAPES: tuple[Shape, ...] = ((1,), (31,), (33,), (7, 11, 13), VECTOR, (256, 128))
_ODD_MATRICES: tuple[Shape, ...] = ((1, 1), (1, 31), (33, 1), (77, 13), (256, 128))
_STEP_NAMES = {"at first": "the first steps", "later": "later steps"}
# Multiples of the baseline's error. A simulator has the method's own; plain rounding varies more with the code.
_MARGINS = {"simulator": 2, "rounded": 6}
# The roundings of one step's arithmetic, with approximate division and square root.
_ROUNDINGS_IN_A_STEP = 32


def _float32_error(scenario: Scenario, run: Observation) -> float:
    """What sound float32 arithmetic may add where the baseline happens to round well.

    A kernel holds a decay rate as a float32, so `1 - rate` loses digits. And a factor such as `1 - lr * decay` is
    rounded the same way at every step, which adds up in proportion to the weights.
    """
    update = float(run.flat.square().mean().sqrt())
    weights_per_update = scenario.weight_scale / update if update else 0.0
    return 2.0**-24 * (_ROUNDINGS_IN_A_STEP + 1 / (1 - run.slowest_rate) + scenario.steps * weights_per_update)


def _baseline_and_truth(subject: Subject, case: OptimizerCase) -> tuple[Observation, Observation, float]:
    """A simulator shares its method's weak spots, so it sets the limit at scale 1, where the method is at ease."""
    scenario = case.scenario
    if subject.baseline == "simulator" and scenario.gradient_scale != 1:
        scenario = case.without(*case.variations).scenario
    truth = play_reference(subject, "truth", scenario)
    return play_reference(subject, subject.baseline, scenario), truth, _float32_error(scenario, truth)


def _references_take(subject: Subject, case: OptimizerCase) -> bool:
    """For inputs that many methods have no form for. There is then no case, rather than one that did not run."""
    with suppress(Exception):
        for side in (subject.model, subject.baseline) if subject.audit.has("reference") else (subject.model,):
            play(subject, side, replace(case.scenario, steps=1))
        return True
    return False


def _shape(shape: Shape, may_refuse: bool = False) -> Edit:
    return Edit(phrase=f"a parameter has shape {list(shape)}", cause="sizes", shapes=(shape,), may_refuse=may_refuse)


def _gradient_scales(planner: Planner) -> Iterator[OptimizerCase]:
    limits = torch.finfo(planner.subject.dtype)
    long_run = replace(planner.scaled(planner.base, factor=4), steps=_LONG_STEPS)
    for scale in GRADIENT_SCALES:
        size = "small" if scale < 1 else "large"
        weight_scale = planner.scaled(replace(planner.base, gradient_scale=scale), factor=4).weight_scale
        edit = Edit(
            phrase=f"gradients are as {size} as {scale:.0e}",
            cause=f"{size} gradients",
            is_rare=scale > 1e3,
            oddness=abs(math.log10(scale)),
            where={"gradient_scale": scale},
            fields={"gradient_scale": scale, "weight_scale": weight_scale},
        )
        case = planner.case(Accuracy(), long_run, gradient_scale=scale)
        if not 10 * limits.tiny < scale < limits.max / 10:
            case = replace(case, settled=("not run", f"{case.dtype} cannot hold such gradients"))
        yield case.named(f"gradient_scale/{scale:.0e}", "", *([] if scale == 1 else [edit]))


def _sizes(planner: Planner, steady: OptimizerCase) -> Iterator[OptimizerCase]:
    yield steady.named("sizes", "one matrix")
    bare = replace(steady, start=replace(steady.start, shapes=planner.companions))
    shapes = [planner.vector if shape == VECTOR else shape for shape in _ODD_SHAPES]
    yield bare.named("sizes", "many shapes", *map(_shape, shapes if planner.takes_vectors else _ODD_MATRICES))
    for name, shape in (("a scalar", ()), ("a convolution", (8, 32, 4, 4))):
        if _references_take(planner.subject, case := steady.named("sizes", name, _shape(shape, may_refuse=True))):
            yield case


def _late_gradients(planner: Planner, steady: OptimizerCase) -> Iterator[OptimizerCase]:
    pair = replace(steady, start=replace(steady.start, shapes=(*steady.start.shapes, MATRIX), steps=12))
    late = Edit(phrase="a parameter has no gradient in some steps", cause="late")
    for name, steps in (("at first", range(4)), ("later", range(3, 7))):
        late = replace(late, where={"absent": name}, fields={"absent_steps": steps})
        yield pair.named("late_gradient", _STEP_NAMES[name], late)
    if is_number(rate := planner.known.get("lr")):
        fields = {**late.fields, "own_group": {"lr": rate}}
        idle = Edit(
            phrase="a whole group has no gradients", cause="idle group", where={"absent": "group"}, fields=fields
        )
        yield pair.named("late_gradient", "a whole group", late, idle)


def _zero_gradients(planner: Planner, steady: OptimizerCase) -> Iterator[OptimizerCase]:
    def zeros(name: str, steps: range) -> Edit:
        return Edit(
            phrase="a gradient is all zeros", cause="zeros", where={"zeros": name}, fields={"zero_steps": steps}
        )

    for name, steps in (("at first", range(3)), ("later", range(3, 6))):
        yield steady.named("zero_gradient", _STEP_NAMES[name], zeros(name, steps))
    weights = Edit(phrase="the weights start at zero", cause="zero weights", fields={"weight_scale": 0.0})
    yield steady.named("zero_gradient", "zero weights", zeros("weights too", range(3)), weights)
    if planner.can_set_decay:
        edits = zeros("always", range(steady.start.steps)), planner.strong_decay()
        yield replace(steady, relation=Accuracy()).named("zero_gradient", "every step, with decay", *edits)

    values, tensor = {"sparse": "values"}, {"sparse": "tensor"}
    mostly = Edit(phrase="most of a gradient is zero", cause="sparse", where=values, fields=values)
    yield steady.named("sparse_gradient", "mostly zeros", mostly)
    layout = Edit(phrase="a gradient is a sparse tensor", cause="sparse tensor", where=tensor, fields=tensor)
    if _references_take(planner.subject, case := steady.named("sparse_gradient", "sparse tensor", mostly, layout)):
        yield case


@dataclass(frozen=True)
class Accuracy(Relation):
    #: Whether the worst element is judged, or all of them together.
    by_element: bool = False

    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        # Its inputs depend on nothing that a release could change. 16-bit weights of unit size would lose most updates.
        weight_scale = 1.0 if planner.subject.dtype == torch.float32 else 1 / 64
        trajectory = replace(planner.base, steps=_TRAJECTORY_STEPS, weight_scale=weight_scale)
        yield planner.case(self, trajectory).named("trajectory", "", *planner.job_decay())
        yield from _gradient_scales(planner)
        steady = planner.case(Accuracy(by_element=True), planner.steady)
        yield from _sizes(planner, steady)
        yield from _late_gradients(planner, steady)
        if planner.audit.has("reference"):
            yield from transposed_cases(steady)
        yield from _zero_gradients(planner, steady)

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        if not subject.audit.has("reference"):
            if play(subject, "candidate", case.scenario).is_finite:
                return vacuous(result, "finite, but there is no reference")
            return replace(measured(result, OFF, math.inf, 0, NOT_FINITE), data={"error": math.inf})
        first = self._compare(subject, case, result)
        if not first.failed:
            return first
        # An autotuner tries its configs on the real weights, the first time that it meets a size.
        play_afresh(subject, "candidate", case.scenario)
        second = self._compare(subject, case, result)
        if second.failed:
            return second
        if not is_repeatable(subject, case.scenario):
            return first
        (defect,) = first.defects
        statement = f"{defect.statement} in a process's first run at a size, and not when that run is repeated"
        return first.wrong(FIRST_RUN, [replace(defect, statement=statement)])

    def _compare(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        scenario, tolerance = case.scenario, subject.audit.tolerance
        truth = play_reference(subject, "truth", scenario)
        if not truth.is_finite:
            return vacuous(result, "the reference has no finite answer")
        if not truth.flat.any():
            return vacuous(result, "the reference does not move the weights")
        measure = measures.worst if self.by_element else measures.overall
        baseline, its_truth, floor = _baseline_and_truth(subject, case)
        own_error = measures.distance(measure, baseline, its_truth)
        allowed = _MARGINS[subject.baseline] * own_error + floor
        if tolerance:
            allowed = max(tolerance, min(_MARGINS.values()) * own_error)

        got = play(subject, "candidate", scenario)
        errors = measures.by_parameter(measure, got, truth)
        error, what = max(errors), f"relative error of the update over {scenario.steps} steps"
        if self.by_element:
            shape = list(scenario.shapes[errors.index(error)])
            what = f"in a parameter of shape {shape}, the worst element's update is off by"
            result = replace(result, where=result.where | ({"shape": shape} if len(errors) > 1 else {}))
        elif error > allowed >= (but_for_ties := measures.distance(measures.overall_but_for_ties, got, truth)):
            error, what = but_for_ties, f"{what}, but for a few near-ties,"
        detail = f"{what} {error:.3g} ({allowed:.2g} allowed)" if got.is_finite else NOT_FINITE

        result = measured(result, OFF, error, allowed, detail)
        if not math.isfinite(allowed):
            who = "the simulator" if subject.baseline == "simulator" else f"in {case.dtype}, the reference"
            return vacuous(result, f"{who} has no finite answer")
        widest = SHOWS_NOTHING if allowed == tolerance or subject.baseline == "simulator" else GROSS_ERROR
        if allowed >= widest and not result.failed:
            return vacuous(result, f"at this precision, a gross error would pass: {detail}")
        return result

    def rounding(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> float | None:
        scenario = case.scenario
        if not subject.audit.has("reference"):
            got = play(subject, "candidate", scenario)
            # The weights are rounded at each step, and those errors add up like a random walk.
            size = float(got.flat.square().mean().sqrt()) or scenario.weight_scale or 1.0
            stored = torch.finfo(subject.dtype).eps * math.sqrt(scenario.steps) * (1 + scenario.weight_scale / size)
            return min(1.0, stored + _float32_error(scenario, got)) if got.is_finite else 0.0
        if not result.data:
            return None
        baseline, truth, floor = _baseline_and_truth(subject, case)
        # Two builds of a lossy method differ only where a value tips into the next code.
        share = 0.25 if subject.baseline == "simulator" else 2
        return min(share * measures.overall(baseline.flat, truth.flat) + floor, 1.0)

    def script(self, script: Script) -> list[str]:
        if not script.audit.has("reference"):
            return [*script.run(), FINITE]
        if self.by_element:
            return script.against_reference(
                "errors = [(a - b).abs().max() / b.abs().max() for a, b in zip(got, wanted)]"
            )
        errors = "errors = [without_ties(a - b).norm() / b.norm() for a, b in zip(got, wanted)]"
        return script.against_reference(measures.WITHOUT_TIES, errors)
