"""The candidate's speed against the reference's: warm, with a cold L2 cache, and on a GPU by device events."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from ..checker.core.investigation import Investigation, Rounds, Task
from ..checker.core.results import Result
from ..checker.kernels.arguments.arguments import Arguments
from ..checker.kernels.arguments.space import Space
from ..checker.kernels.sources.inputs import check_names
from ..checker.kernels.sources.sides import Side
from ..checker.kernels.subject import Subject
from ..shared import timings
from ..shared.stopwatch import Stopwatch

_WARM_UP, _SAMPLES = 3, 30
_FLUSH_BYTES = 256 << 20


class _Pass:
    """One side's forward and backward pass, ready to be repeated."""

    def __init__(self, space: Space, side: Side, sample: Arguments) -> None:
        self.sample = sample
        self.function = space.sides.function(side, sample.build_options, sample.weights, sample.dtype, space.device)
        self.values = {name: space.to_device(name, value) for name, value in sample.tensors.items()}
        self.parameters = list(self.function.parameters()) if isinstance(self.function, torch.nn.Module) else []
        self.upstream: list[Tensor] = []

    def arguments(self) -> dict[str, Tensor]:
        wanted = self.sample.wants_grad
        return {name: value.detach().requires_grad_(name in wanted).clone() for name, value in self.values.items()}

    def run(self, arguments: dict[str, Tensor]) -> None:
        results = self.sample.outputs_of(self.sample.call(self.function, arguments)).values()
        outputs = [value for value in results if isinstance(value, Tensor) and value.requires_grad]
        if outputs:
            self.upstream = self.upstream or [torch.randn_like(output) for output in outputs]  # made in the warm-up
            inputs = [value for value in (*arguments.values(), *self.parameters) if value.requires_grad]
            torch.autograd.grad(outputs, inputs, self.upstream, allow_unused=True)


class Timing(Investigation):
    def __init__(
        self, name: str, load: Callable[[], Subject], sizes: Mapping[str, int], device: str, seed: int
    ) -> None:
        super().__init__(name)
        self.load, self.sizes, self.device, self.seed = load, sizes, device, seed

    def rounds(self) -> Rounds:
        if not self.findings.selection.has(f"timed/{self.name}"):
            return
        (reply,) = yield [Task(None, alone=True)]
        if not reply.messages:
            self.give_up(f"finished/{self.name}/timing", reply)
        elif reply.cut:
            self.fall_short(reply.cut)

    def prepare(self) -> None:
        self.space = Space(self.load(), self.device, self.seed)
        check_names(self.sizes, list(self.space.outline.shapes.sizes), "timing: there is no size")

    def perform(self, request: Any) -> Iterator[Result]:
        check, outline = f"timed/{self.name}", self.space.outline
        yield Result(check, "running")
        case = outline.plain("bf16" if "bf16" in outline.dtypes else None).resized(self.sizes)
        sides: list[Side] = ["candidate", "reference"] if outline.has_reference else ["candidate"]
        passes = {side: _Pass(self.space, side, self.space.arguments(case)) for side in sides}
        flush = torch.empty(_FLUSH_BYTES if self.device == "cuda" else 0, dtype=torch.uint8, device=self.device)
        samples: dict[Side, list[float]] = defaultdict(list)
        yardsticks = []
        for _ in range(_WARM_UP + _SAMPLES):
            yardsticks.append(timings.yardstick())
            for side, each in passes.items():  # in turns, so that drift hits both alike
                arguments = each.arguments()
                flush.zero_()
                stopwatch = Stopwatch(self.device)
                each.run(arguments)
                stopwatch.lap()
                samples[side] += stopwatch.milliseconds()
        medians = {side: statistics.median(taken[_WARM_UP:]) for side, taken in samples.items()}
        for side, median in medians.items():
            timings.report(f"{self.name}.{side}_ms", median, samples[side][_WARM_UP:], yardsticks, self.device)
        against = " against ".join(f"{median:.3g} ms" for median in medians.values())
        yield Result(check, "passed", f"{against} at {case.name}")
