"""Its results do not depend on the strides of inputs and upstream gradients."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from torch import Tensor

from ...core.cases import UNMOVED, Case
from ..arguments import draws, patterns
from ..arguments.arguments import Arguments
from ..arguments.recipes import Recipe
from ..arguments.space import Space
from ..execution.call import Execution, Values
from ..execution.memory import placed
from ..execution.tensors import TensorId
from ..execution.variation import EVERY_INPUT, CallVariation
from ..outline import Outline, Trust
from ..sources.inputs import GRAD_OUTPUT
from .relation import Planning, Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script


@dataclass(frozen=True)
class Placement:
    """`swap` names two dimensions that trade places in memory. `gap` elements lie unused after each row."""

    family: str
    phrase: str
    least_rank: int
    is_rare: bool = False
    swap: tuple[int, int] | None = None
    is_channels_last: bool = False
    repeats_rows: bool = False
    step: int = 1
    gap: int = 0
    offset: int = 0

    def strides(self, shape: Sequence[int]) -> list[int]:
        order = list(range(len(shape)))
        if self.swap and len(shape) >= self.least_rank:
            first, second = self.swap
            order[first], order[second] = order[second], order[first]
        if self.is_channels_last and len(shape) >= self.least_rank:
            order.append(order.pop(1))
        strides, step, gap = [0] * len(shape), self.step, self.gap
        for dimension in reversed(order):
            strides[dimension] = step
            step, gap = step * shape[dimension] + gap, 0
        return [0, *strides[1:]] if self.repeats_rows else strides


#: The most ordinary first.
PLACEMENTS = {
    "expanded": Placement("expanded", "is expanded from one value, as after .sum()", 0, step=0),
    "transposed": Placement("transposed", "is transposed", 2, swap=(-2, -1)),
    "permuted": Placement("transposed", "has two leading dimensions swapped", 3, swap=(-3, -2)),
    "channels last": Placement("transposed", "is channels-last", 4, is_channels_last=True),
    "sliced": Placement("sliced", "is a slice of a wider tensor", 2, gap=16),
    "broadcast": Placement("expanded", "is expanded along its first dimension", 2, is_rare=True, repeats_rows=True),
    "strided": Placement("sliced", "is every other element of a larger tensor", 1, is_rare=True, step=2),
    "offset": Placement("offset", "starts one element into its storage", 0, is_rare=True, offset=1),
}


class Layout(CallVariation):
    axis = "layout"

    @property
    def placement(self) -> Placement:
        return PLACEMENTS[self.value]

    @property
    def phrase(self) -> str:
        return f"{self.subject} {self.placement.phrase}"

    @property
    def cause(self) -> str:
        return f"layout of {self.target}"

    @property
    def is_rare(self) -> bool:
        return self.placement.is_rare

    @property
    def oddness(self) -> float:
        return list(PLACEMENTS).index(self.value)

    @property
    def may_compile(self) -> bool:
        return bool(self.placement.offset)

    @property
    def edits_values(self) -> bool:
        return self.placement.family == "expanded"

    @property
    def growth(self) -> float:
        return float("inf") if self.edits_values else UNMOVED

    def is_silent(self, outline: Outline) -> bool:
        return True

    def trust(self, outline: Outline) -> Trust:
        return "listed" if self.target == GRAD_OUTPUT else "likely"  # no caller controls the former

    def edit(self, arguments: Arguments, space: Space) -> None:
        if self.placement.repeats_rows:
            arguments.recipes[self.target] = Recipe(patterns.equal_rows, arguments.recipes[self.target])
        elif self.edits_values:
            arguments.draw_upstream = draws.constant_upstream

    def _placed(self, value: Tensor) -> Tensor:
        return placed(value, self.placement.strides(value.shape), self.placement.offset)

    @contextmanager
    def around_forward(self, call: Execution) -> Iterator[None]:
        for name, value in call.given.items():
            if self.target in (name, EVERY_INPUT):
                value.data = self._placed(value)
        yield

    @contextmanager
    def around_backward(self, call: Execution) -> Iterator[None]:
        if self.target == GRAD_OUTPUT:
            call.seeds = {name: self._placed(seed) for name, seed in call.seeds.items()}
        yield

    def write(self, script: "Script") -> None:
        script.before_ending.append("run(candidate, values)  # a library may cache a plan for the usual layout")
        for name, value in script.arguments.tensors.items():
            if self.target in (name, EVERY_INPUT):
                script.placements[name] = self.placement.strides(value.shape), self.placement.offset
        for output, shape in script.failure.flowing.items() if self.target == GRAD_OUTPUT else ():
            seed, strides = TensorId("upstream", str(output)).code, self.placement.strides(shape)
            script.before_backward.append(
                f"if unusual: {seed} = {script.quote(placed)}({seed}, {strides}, {self.placement.offset})"
            )


def _targets(planning: Planning, placement: Placement) -> list[str]:
    first = planning.first_call
    leaves = [leaf for leaf in planning.outline.shapes.leaves.values() if leaf.rank >= placement.least_rank]
    if placement.repeats_rows:  # rows that share memory cannot be overwritten one by one
        overwritten = (*planning.outline.in_place, *first.changed_inputs)
        return [leaf.name for leaf in leaves if leaf.role in ("data", "mask") and leaf.name not in overwritten]
    inputs = [EVERY_INPUT] if placement.offset else [leaf.name for leaf in leaves if placement.step]
    return [*inputs, GRAD_OUTPUT] if first.differentiable and first.output_rank >= placement.least_rank else inputs


def cases(planning: Planning) -> Iterator[Case]:
    for label, placement in PLACEMENTS.items() if planning.outline.layouts else ():
        for target in _targets(planning, placement):
            yield planning.plain.varied(Layout(label, target), family=placement.family)


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    for layout in examination.case.each(Layout):
        if layout.placement.repeats_rows:  # rows that share memory may share their gradient in any way
            verdicts.pop(TensorId("input", layout.target).gradient, None)
        for name, verdict in verdicts.items():
            is_nan = (
                verdict.outcome == "wrong" and not verdict.is_finite and name in found and found[name].isnan().any()
            )
            if is_nan and (layout.placement.step != 1 or layout.placement.gap):  # the NaN is ours
                verdicts[name] = replace(verdict, effect="is computed from memory outside a tensor")


RELATION = Relation(tuple(dict.fromkeys(each.family for each in PLACEMENTS.values())), cases, judge=judge)
