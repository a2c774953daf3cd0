"""Whether a version really differs from its original, settled by brute force and without the checker."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from . import trials

TRIALS = 120
#: A difference counts if it is this many times the rounding that was seen in the same trial,
MARGIN = 10
#: and also this share of the tensor's largest element.
LEAST_DIFFERENCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 8e-2}
#: A version that raises in this many trials, from the first on, is taken to crash on every call.
CRASHES_IN_A_ROW = 10

SAME, DIFFERS, CRASHES = "same", "differs", "crashes"


@dataclass(frozen=True)
class Label:
    verdict: str
    witness: str = ""


@dataclass(frozen=True)
class Expectation:
    """What the original gives in one trial, and how far from that is still rounding."""

    trial: trials.Call | trials.Training
    results: dict[str, Tensor]
    limits: dict[str, float]

    def difference(self, results: dict[str, Tensor]) -> str:
        for name, limit in self.limits.items():
            if name not in results or results[name].shape != self.results[name].shape:
                return f"{name} is missing or has another shape"
            if (found := distance(results[name], self.results[name])) > limit:
                return f"{name} is off by {found:.3g} in {self.trial.dtype}, where {limit:.3g} would be rounding"
        return ""


def distance(first: Tensor, second: Tensor) -> float:
    """The largest difference of two elements. Equal infinities agree, and a NaN agrees with nothing."""
    gaps = torch.where(first == second, 0, (first.double() - second.double()).abs())
    return float(gaps.nan_to_num(math.inf, math.inf).max()) if gaps.numel() else 0.0


def _largest(values: Tensor) -> float:
    return float(values.double().nan_to_num(0, 0, 0).abs().max()) if values.numel() else 0.0


def _trials_of(module: ModuleType, kind: str) -> Iterator[trials.Call | trials.Training]:
    # Triton's interpreter computes bf16 wrongly.
    dtypes = [dtype for dtype in LEAST_DIFFERENCE if kind != "triton" or dtype != torch.bfloat16]
    yield trials.ordinary_training(module) if kind == "optimizer" else trials.ordinary_call(module)
    for seed in range(1, TRIALS):
        yield trials.random_training(module, seed) if kind == "optimizer" else trials.random_call(module, dtypes, seed)


def expectations_of(module: ModuleType, kind: str) -> list[Expectation]:
    """Raises AssertionError if the original itself is not sound."""
    expectations = []
    for trial in _trials_of(module, kind):
        try:
            truth = trial.run(module.reference, Tensor.double)
        except ValueError:  # options that exclude each other
            continue
        precision = torch.finfo(trial.dtype)
        results = trial.run(module.candidate)
        if any(values.isnan().any() or _largest(values) > precision.max / 2 for values in truth.values()):
            continue
        rounded = trial.run(module.reference)
        moved = trial.run(module.reference, partial(trials.nudged, by=precision.eps))
        limits = {}
        for name, exact in truth.items():
            # A tensor that should be all zeros has no scale of its own.
            least = LEAST_DIFFERENCE[trial.dtype] * max(_largest(exact) or 1.0, precision.tiny)
            others = [distance(other[name], exact) for other in (rounded, moved)]
            limit = max(least, MARGIN * max(filter(math.isfinite, others), default=0))
            error = distance(results[name], exact)
            # Terms of ordinary size that cancel exactly in the reference may leave their rounding in a sound kernel.
            assert error <= max(limit, LEAST_DIFFERENCE[trial.dtype]), f"{module.__name__}: {name} is off by {error}"
            limits[name] = max(limit, MARGIN * error)
        expectations.append(Expectation(trial, results, limits))
    return expectations


def label_of(candidate: Callable[..., Any], expectations: list[Expectation]) -> Label:
    witness, has_run = "", False
    for number, expected in enumerate(expectations):
        try:
            results = expected.trial.run(candidate)
        except Exception as error:
            difference = f"raises {type(error).__name__}"
        else:
            difference, has_run = expected.difference(results), True
        if difference and not witness:
            witness = f"trial {number}: {difference}"
        if witness and has_run:
            return Label(DIFFERS, witness)
        if not has_run and number + 1 == CRASHES_IN_A_ROW:
            return Label(CRASHES, witness)
    return Label(SAME)
