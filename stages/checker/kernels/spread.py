"""How far rounding could move the truth. These further calls are made only when a result is not plainly right."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ...internals.compiler import eager
from ..core import errors
from ..numerics.compare import Expected
from ..numerics.rounding import Operation, Precisions, Rounding, jittered, smallest
from .execution.call import Convert, Values, execute
from .execution.tensors import TensorId
from .oracle import Oracle, widening

# A large result samples the noise well enough by itself; a scalar needs more draws.
_DRAWS, _DRAWS_WHEN_SMALL, _SMALL = 3, 8, 256
_CHEAP = 1 << 16
# A kernel may round an input again as it scales or shifts it: three roundings, which add up like a random walk.
_ROUNDINGS_OF_AN_INPUT = math.sqrt(3)
# Jolts reach further than any sound kernel's rounding, so they cross every threshold that it could.
_JOLT = 3
# Below any epsilon, yet enough to fall on either side of a kink at 0.
_OFF_ZERO = 1e-30
# A result has cancelled if it is this much smaller than summing fewer terms could explain.
_CANCELLED = 0.05


def _typical(tensor: Tensor) -> float:
    return float(tensor.double().nan_to_num(0.0, 0.0, 0.0).norm()) / math.sqrt(tensor.numel() or 1)


class Spreads:
    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self.arguments, self.truth = oracle, oracle.arguments, oracle.truth
        self.is_cheap = max(each.numel() for each in (*self.arguments.tensors.values(), *self.truth.values())) < _CHEAP
        self._noise: dict[float, Values] = {}
        self._envelopes: dict[tuple[float, bool], tuple[int, Values, Values]] = {}

    def expected(self, name: TensorId) -> Expected:
        oracle, dtype = self.oracle, self.arguments.arithmetic
        return Expected(oracle.truth[name], oracle.own[name], oracle.basis, dtype, _OfTensor(self, name), self.is_cheap)

    @cached_property
    def _precisions(self) -> Mapping[Operation, Sequence[torch.dtype]] | None:
        if self.arguments.arithmetic == torch.float32:
            return None
        with eager():
            self.oracle.observe(precisions := Precisions())
        return precisions.dtypes

    def _rounded_run(self, unit: float, reach: float, number: int, inside: bool) -> Values:
        """Some operations allow no dispatch mode. Only the inputs move then."""
        oracle = self.oracle
        if oracle.wide and inside:
            underflow = smallest(self.arguments.arithmetic) if reach > 1 else 0
            try:
                mode = Rounding(oracle.wide, self._precisions, unit=unit, reach=reach, underflow=underflow, seed=number)
                with eager():
                    return oracle.run(self._nudging(unit, reach, number), mode)
            except Exception as error:
                errors.raise_if_out_of_memory(error)
        return oracle.run(self._nudging(unit, reach, number))

    def _draws(self, unit: float, reach: float, numbers: range, inside: bool) -> Iterator[Values]:
        """Runs in which the inputs, and with `inside` the arithmetic, move by `reach` roundings of size `unit`."""
        for number in numbers:
            try:
                values = self._rounded_run(unit, reach, number, inside)
            except Exception as error:  # some references reject a nudged input
                errors.raise_if_out_of_memory(error)
            else:
                yield {name: value for name, value in values.items() if value.shape == self.truth[name].shape}

    def jolts(self, unit: float, count: int, first: int = 0, inside: bool = True) -> Iterator[Values]:
        return self._draws(unit, _JOLT, range(100 + first, 100 + count), inside)

    @cached_property
    def _masked_order_is_free(self) -> bool:
        """Values of -inf are tied, and may be taken in any order. But a metric that gives the same result with its rows
        reversed has defined what a tie means."""
        oracle, tensors = self.oracle, self.arguments.tensors
        masked = [x for x in tensors.values() if x.is_floating_point() and x.itemsize > 1 and x.isneginf().any()]
        if not masked or oracle.basis != "reference" or oracle.backward:
            return bool(masked) and oracle.basis == "reference"
        flipped = {name: value.flip(-1) for name, value in tensors.items() if value.shape == masked[0].shape}
        call = execute(oracle.space, "reference", self.arguments.with_tensors(flipped), with_backward=False)
        found = call.forward_values(oracle.beside_outputs)
        return not all(
            found[name].shape == oracle.own[name].shape
            and torch.allclose(found[name].double(), oracle.own[name].double(), rtol=1e-5, atol=0)
            for name in oracle.forward
        )

    def _nudging(self, unit: float, reach: float, seed: int) -> Convert:
        widen, source = widening(self.oracle.wide or self.arguments.dtype), torch.Generator().manual_seed(seed)
        roundings = _ROUNDINGS_OF_AN_INPUT if self.oracle.basis == "reference" else 1
        is_order_free = self._masked_order_is_free

        def nudge(name: TensorId, value: Tensor) -> Tensor:
            wide = widen(name, value)
            if value.element_size() == 1:
                return wide
            # Without room to spare, a move of one rounding would be rounded away.
            amount = reach * unit * (2 if torch.finfo(wide.dtype).eps > unit else roundings)
            moved = jittered(value.double(), amount, source)
            if self.oracle.basis == "wider" and value.ndim > 1:
                # Single moves average out over a long sum, yet its result, such as a logit, is rounded inside too.
                moved = moved * jittered(torch.ones(*value.shape[:-1], 1, dtype=torch.float64), amount, source)
            if reach > 1:
                moved = moved + torch.randn(value.shape, generator=source) * _OFF_ZERO
            if is_order_free and wide.element_size() >= 4:
                moved = moved.where(~moved.isneginf(), -(1 + torch.rand(value.shape, generator=source)) / _OFF_ZERO)
            return moved.to(wide.dtype)

        return nudge

    def noise(self, unit: float) -> Values:
        if unit not in self._noise:
            is_small = min(value.numel() for value in self.truth.values()) < _SMALL
            count = _DRAWS_WHEN_SMALL if is_small and self.is_cheap else _DRAWS
            squares = {name: torch.zeros_like(value) for name, value in self.truth.items()}
            for values in self._draws(unit, 1, range(1, count + 1), self.oracle.basis == "reference"):
                for name, value in values.items():
                    squares[name] += (value - self.truth[name]).nan_to_num(0.0, 0.0, 0.0).square()
            self._noise[unit] = {name: (total / count).sqrt() for name, total in squares.items()}
        return self._noise[unit]

    def envelopes(self, unit: float, jolts: int, inside: bool) -> tuple[Values, Values]:
        done, low, high = self._envelopes.get((unit, inside)) or (0, dict(self.truth), dict(self.truth))
        own = [self.oracle.own] if self.oracle.basis == "reference" and not done else []
        for values in itertools.chain(own, self.jolts(unit, jolts, done, inside)):
            for name, value in values.items():
                if value.shape == self.truth[name].shape:
                    reached = value.double().where(value.double().isfinite(), self.truth[name])
                    low[name], high[name] = low[name].fmin(reached), high[name].fmax(reached)
        self._envelopes[unit, inside] = max(done, jolts), low, high
        return low, high

    @cached_property
    def cancelled_terms(self) -> dict[TensorId, float]:
        space, case = self.oracle.space, self.arguments.case
        plain = space.outline.plain().sizes
        usual_sizes = {name: plain[name] for name, size in space.outline.resized_in(case).items() if size == 1}
        if not usual_sizes:
            return {}
        try:
            arguments = space.arguments(case.resized(usual_sizes), self.arguments.seed)
            usual = Oracle(space, arguments, with_backward=bool(self.oracle.backward), may_widen=False).truth
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            return {}
        share = _CANCELLED / max(usual_sizes.values())
        sizes = {name: _typical(value) for name, value in usual.items() if name in self.truth}
        return {name: size for name, size in sizes.items() if _typical(self.truth[name]) < share * size}


@dataclass(frozen=True)
class _OfTensor:
    spreads: Spreads
    name: TensorId

    def noise(self, unit: float) -> Tensor:
        return self.spreads.noise(unit)[self.name]

    def envelope(self, unit: float, jolts: int, inside: bool) -> tuple[Tensor, Tensor]:
        low, high = self.spreads.envelopes(unit, jolts, inside)
        return low[self.name], high[self.name]

    def cancelled_terms(self) -> float:
        return self.spreads.cancelled_terms.get(self.name, 0)
