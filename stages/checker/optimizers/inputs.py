"""A scenario's weights and gradients. run_script.py writes the same formulas into its scripts."""

from functools import lru_cache

import torch
from torch import Tensor

from .scenario import Scenario, Shape
from .subject import Subject


@lru_cache(maxsize=512)
def _noise(seed: int, shape: Shape) -> Tensor:
    # In float64, so that after rounding the values are the same under any torch and on any CPU.
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def weights(subject: Subject, scenario: Scenario, index: int) -> Tensor:
    """Already rounded to the candidate's dtype, so that every side starts from the same numbers."""
    values = _noise(subject.first_seed + index, scenario.shapes[index])
    if scenario.even_weights:
        values = values.sign() + values.frac()
    return (values * scenario.weight_scale).to(subject.dtype)


def gradient(subject: Subject, scenario: Scenario, index: int, step: int) -> Tensor:
    """Every side and most cases get the same ones, so it is kept, and must not be changed."""
    shape, seed = scenario.shapes[index], subject.first_seed + index
    if step in scenario.zero_steps:
        return torch.zeros(shape, dtype=subject.dtype)
    return _gradient(seed, shape, step, scenario.steady, bool(scenario.sparse), scenario.gradient_scale, subject.dtype)


@lru_cache(maxsize=512)
def _gradient(
    seed: int, shape: Shape, step: int, is_steady: bool, is_sparse: bool, scale: float, dtype: torch.dtype
) -> Tensor:
    values = _noise(seed + 100 * (step + 1), shape)
    if is_steady:
        values = _noise(seed + 50, shape).sign() * (1 + values.tanh() / 2)
    if is_sparse:
        values = values * (_noise(seed + 100 * (step + 1) + 50, shape) > 0.5)
        values[: len(values) // 2] = 0
    return (values * scale).to(dtype)
