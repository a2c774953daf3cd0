"""What a case should give, and how far rounding could move that.

The truth is the reference in float64. Without a reference it is the candidate's own plain call, or its call in fp32.
The further runs that measure rounding are made only when a result is not plainly right.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ...internals.switches import without_tf32
from ..core import errors
from .patterns import PATTERNS
from .recipes import DTYPES
from .rounding import Rounding, jittered, roundoff, smallest
from .sample import Script
from .space import Space
from .trial import Convert, Trial, buffer_name, upstream_for

# A large result samples the noise well enough by itself; a scalar needs more draws.
_DRAWS, _DRAWS_WHEN_SMALL, _SMALL = 3, 8, 256
_CHEAP = 1 << 16
# Jolts reach further than any sound kernel's rounding, so they cross every threshold that it could.
_JOLT = 3
# Below any epsilon, yet enough to fall on either side of a kink at 0.
_OFF_ZERO = 1e-30
# Workers take turns at a GPU, and for a small case the wait is longer than the work.
_MOST_ELEMENTS_ON_CPU = 1 << 14


@dataclass
class Envelope:
    """The least and the most that each element, and each row's sum, became under jolts."""

    low: Tensor
    high: Tensor
    low_sum: Tensor
    high_sum: Tensor

    @staticmethod
    def around(value: Tensor) -> "Envelope":
        return Envelope(value, value, value.sum(-1), value.sum(-1))

    def widen(self, value: Tensor) -> None:
        self.low, self.high = self.low.fmin(value), self.high.fmax(value)
        self.low_sum, self.high_sum = self.low_sum.fmin(value.sum(-1)), self.high_sum.fmax(value.sum(-1))


class Expectation:
    """`own` holds the reference's results at the case's dtype, and `truth` the exact ones, forward and backward.

    With `against_fp32`, a candidate that has no reference is held against its own results in fp32.
    """

    def __init__(self, space: Space, script: Script, *, against_fp32: bool = False) -> None:
        self.space, self.script = space, script
        self.dtype = DTYPES[script.sample.point.dtype]
        self.has_reference = space.subject.reference is not None
        self.backward_error: Exception | None = None
        self.is_exact = self.has_reference
        with without_tf32(space.device):
            own = Trial(space, "reference", script, seed=space.seed)
            self._learn_from(own)
            self.own = self.forward_of(own)
            self.forward = [name for name in self.own if name not in self.steady_buffers]
            if not self.forward:
                raise TypeError("it returned no tensor, and changed none")
            gradients = self._own_gradients(own)
        self.own |= gradients
        self.backward = list(gradients)
        self.wide, self.device = self.dtype, space.device
        self.truth = {name: value.double() for name, value in self.own.items()}
        if self.has_reference:
            self._find_truth()
        elif against_fp32:
            self._hold_against_fp32()
        tensors = (*script.sample.tensors.values(), *self.truth.values())
        self.is_cheap = max(value.numel() for value in tensors) < _CHEAP
        self._noise: dict[float, dict[str, Tensor]] = {}
        self._envelopes: dict[float, tuple[int, dict[str, Envelope]]] = {}

    @property
    def is_against_fp32(self) -> bool:
        return not self.has_reference and self.wide != self.dtype

    def _learn_from(self, own: Trial) -> None:
        # With no reference to say so, only a function that returns nothing is taken to mean what it overwrites.
        self.written = own.written_inputs() if self.has_reference or own.returned_nothing else []
        self.opaque, self.is_random = own.opaque, own.is_random
        # A saved buffer that the reference leaves alone is judged only if the candidate does not.
        saved = map(buffer_name, self.script.sample.weights)
        self.steady_buffers = [name for name in saved if name in own.buffers and name not in own.changed_buffers]
        self.buffers = [*own.changed_buffers, *self.steady_buffers]
        self.differentiable = own.differentiable()
        self.upstream = upstream_for(own)

    def forward_of(self, trial: Trial) -> dict[str, Tensor]:
        return trial.forward_values(self.written, self.buffers)

    def paths_in(self, trial: Trial) -> dict[str, str]:
        """A lone tensor stands for the first of several: kernels often return statistics beside their result."""
        expected = [path for path in self.forward if path.startswith("output")]
        if len(expected) == 1 and trial.outputs and expected[0] not in trial.outputs:
            return {expected[0]: next(iter(trial.outputs))}
        return {}

    def forward_of_candidate(self, trial: Trial) -> dict[str, Tensor]:
        """Under the reference's names."""
        names = {own: expected for expected, own in self.paths_in(trial).items()}
        values = trial.values | self.forward_of(trial) if names else self.forward_of(trial)
        return {names.get(path, path): value for path, value in values.items()}

    def _own_gradients(self, own: Trial) -> dict[str, Tensor]:
        try:
            gradients = own.backward(self.upstream) if self.upstream else {}
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            self.backward_error, self.upstream = error, {}
            return {}
        return own.zero_gradients() | gradients if self.upstream and self.has_reference else gradients

    def _hold_against_fp32(self) -> None:
        """Unless a shape or an integer differs there: the dtype has then tipped a choice, and all that follows it."""
        plain = self.truth
        self._try_truth(torch.float32)
        for name, own in self.own.items():
            if own.shape != self.truth[name].shape or not (own.is_floating_point() or (own == self.truth[name]).all()):
                self.truth, self.wide = plain, self.dtype
                return

    def _find_truth(self) -> None:
        """A reference may be tied to the GPU or to fp32, by a constant or a buffer of its own."""
        is_small = max(value.numel() for value in self.script.sample.tensors.values()) <= _MOST_ELEMENTS_ON_CPU
        if self.device == "cuda" and is_small and not self.is_random:
            self.device = "cpu"
            if self._try_truth(torch.float64):
                return
            self.device = "cuda"
        if not self._try_truth(torch.float64):
            self.is_exact = False
            self.truth = self._run(torch.float32, _widening(torch.float32), nullcontext(), self.space.seed)
            self.wide = torch.float32

    def _try_truth(self, wide: torch.dtype) -> bool:
        try:
            self.truth = self._run(wide, _widening(wide), nullcontext(), self.space.seed)
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            return False
        self.wide = wide
        return True

    def _run(
        self, wide: torch.dtype, convert: Convert, rounding: AbstractContextManager[Any], seed: int
    ) -> dict[str, Tensor]:
        script = self.script if self.upstream else replace(self.script, with_backward=False)
        with without_tf32(self.space.device), rounding:
            trial = Trial(self.space, "reference", script, convert=convert, dtype=wide, device=self.device, seed=seed)
            values = self.forward_of(trial)
            if self.upstream:
                values |= trial.zero_gradients() | trial.backward(self.upstream)
        return {name: values[name].double() for name in self.own}

    def _draws(self, unit: float, reach: float, numbers: range) -> Iterator[dict[str, Tensor]]:
        """Runs in which the inputs and, with a reference, all arithmetic move by `reach` roundings of size `unit`."""
        for number in numbers:
            convert = self._nudging(unit, reach, torch.Generator().manual_seed(number))
            modes: list[AbstractContextManager[Any]] = [nullcontext()]
            if self.has_reference:
                is_fp32_as_coarse = torch.float32 in (self.dtype, self.wide)
                fp32_unit = unit if is_fp32_as_coarse else roundoff(torch.float32)
                underflow = smallest(self.dtype) if reach > 1 else 0
                modes.insert(0, Rounding(reach * unit, reach * fp32_unit, underflow, number))
            for mode in modes:
                try:
                    values = self._run(self.wide, convert, mode, self.space.seed + number)
                except Exception as error:
                    errors.raise_if_out_of_memory(error)
                    continue  # some operations allow no dispatch mode, and some references reject a nudged input
                yield {name: value for name, value in values.items() if value.shape == self.truth[name].shape}
                break

    @cached_property
    def _masked_order_is_free(self) -> bool:
        """Planted -inf values are tied, and may be taken in any order. But a metric that gives the same result with
        its rows reversed has defined what a tie means."""
        sample = self.script.sample
        masked = [
            change.target for change in sample.point.of_kind("values") if PATTERNS[change.value].family == "masked"
        ]
        if not masked or self.upstream:
            return bool(masked)
        shape = sample.tensors[masked[0]].shape
        reverse = replace(sample)
        reverse.tensors = {
            name: value.flip(-1) if value.shape == shape else value for name, value in sample.tensors.items()
        }
        found = self.forward_of(Trial(self.space, "reference", Script(reverse, with_backward=False)))
        return not all(
            found[name].shape == self.own[name].shape
            and torch.allclose(found[name].double(), self.own[name].double(), rtol=1e-5, atol=0)
            for name in self.forward
        )

    def _nudging(self, unit: float, reach: float, source: torch.Generator) -> Convert:
        widen = _widening(self.wide)

        def nudge(name: str, value: Tensor) -> Tensor:
            wide = widen(name, value)
            if value.element_size() == 1:
                return wide
            # Without room to spare, a move of one rounding would be rounded away.
            amount = reach * unit * (2 if wide.dtype == value.dtype else 1)
            moved = jittered(value.double(), amount, source)
            if self.is_against_fp32 and value.ndim > 1:
                # Single moves average out over a long sum, yet its result, such as a logit, is rounded inside too.
                moved = moved * jittered(torch.ones(*value.shape[:-1], 1, dtype=torch.float64), amount, source)
            if reach > 1:
                moved = moved + torch.randn(value.shape, generator=source) * _OFF_ZERO
            if self._masked_order_is_free and wide.element_size() >= 4:
                moved = moved.where(~moved.isneginf(), -(1 + torch.rand(value.shape, generator=source)) / _OFF_ZERO)
            return moved.to(wide.dtype)

        return nudge

    def noise(self, name: str, unit: float) -> Tensor:
        """The typical error of each element, under roundings of this size."""
        if unit not in self._noise:
            is_small = min(value.numel() for value in self.truth.values()) < _SMALL
            count = _DRAWS_WHEN_SMALL if is_small and self.is_cheap else _DRAWS
            squares = {each: torch.zeros_like(value) for each, value in self.truth.items()}
            for values in self._draws(unit, 1, range(1, count + 1)):
                for each, value in values.items():
                    squares[each] += (value - self.truth[each]).nan_to_num(0.0, 0.0, 0.0).square()
            self._noise[unit] = {each: (total / count).sqrt() for each, total in squares.items()}
        return self._noise[unit][name]

    def envelope(self, name: str, unit: float, jolts: int) -> Envelope:
        """From at least this many jolts."""
        if unit not in self._envelopes:
            self._envelopes[unit] = 0, {each: Envelope.around(rows(value)) for each, value in self.truth.items()}
            self._widen(unit, {each: value.double() for each, value in self.own.items() if self.has_reference})
        done, envelopes = self._envelopes[unit]
        for values in self._draws(unit, _JOLT, range(100 + done, 100 + jolts)):
            self._widen(unit, values)
        self._envelopes[unit] = max(done, jolts), envelopes
        return envelopes[name]

    def _widen(self, unit: float, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            if value.shape == self.truth[name].shape:
                self._envelopes[unit][1][name].widen(rows(value.where(value.isfinite(), self.truth[name])))


def rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1] if tensor.ndim and tensor.numel() else 1)


def _widening(wide: torch.dtype) -> Convert:
    def widen(name: str, value: Tensor) -> Tensor:
        is_kept = value.element_size() == 1 and wide != torch.float64  # a kernel for fp8 takes nothing else
        return value if is_kept or value.element_size() >= wide.itemsize else value.to(wide)

    return widen
