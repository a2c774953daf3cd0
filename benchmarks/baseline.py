"""What a careful author tests with torch alone: `assert_close` and `gradcheck`, on a kernel's one ordinary call.

It is a stage, so that its seconds are measured as the checker's are.
"""

import importlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import by_hand
import torch
from pairs.kernel_calls import CallMaker
from torch import Tensor
from torch.utils import _pytree as pytree

from jobrunner.api import Context

# By the ending of the test's name. Where rounding alone fails torch's defaults, an author would loosen them.
TOLERANCES: dict[str, dict[str, Any]] = {"": {}, "_loosely": {"rtol": 1e-3, "atol": 1e-3}}


@dataclass
class Params:
    job: str
    device: str


def run(params: Params, ctx: Context) -> None:
    job_file = Path(params.job)
    candidate, reference = by_hand.load(job_file, "candidate"), by_hand.load(job_file, "reference")
    make_call = by_hand.ordinary_call(job_file)
    with timed("assert_close", ctx):
        compare(candidate, reference, make_call, params.device, ctx)
    with timed("gradcheck", ctx):
        gradcheck(candidate, make_call, params.device, ctx)


@contextmanager
def timed(test: str, ctx: Context) -> Iterator[None]:
    began = time.perf_counter()
    yield
    ctx.metric(test, time.perf_counter() - began, unit="s", timing=True)


@contextmanager
def as_check(name: str, ctx: Context) -> Iterator[None]:
    """As in pytest, any exception fails the test."""
    try:
        yield
    except Exception as error:
        ctx.check(name, False, by_hand.describe(error))
    else:
        ctx.check(name, True)


def compare(candidate: Any, reference: Any, make_call: CallMaker, device: str, ctx: Context) -> None:
    """Each comparison is a test of its own, so that one which always fails hides no bug from the others."""
    outputs, gradients = by_hand.outputs_and_gradients(reference, make_call, device)
    for ending, tolerances in TOLERANCES.items():
        with as_check(f"outputs{ending}", ctx):
            got = by_hand.outputs_of(candidate, by_hand.seeded(make_call), device)
            torch.testing.assert_close(got, outputs, **tolerances)
        if gradients:
            with as_check(f"gradients{ending}", ctx):
                _, got = by_hand.outputs_and_gradients(candidate, make_call, device)
                torch.testing.assert_close(got, gradients, **tolerances)


def _in_float64(tensor: Tensor, device: str) -> Tensor:
    if not tensor.is_floating_point():
        return tensor
    return tensor.detach().to(device, torch.float64).requires_grad_(tensor.requires_grad)


def gradcheck(candidate: Any, make_call: CallMaker, device: str, ctx: Context) -> None:
    call = pytree.tree_map_only(Tensor, lambda tensor: _in_float64(tensor, device), by_hand.seeded(make_call))
    if not by_hand.learned_tensors(call):
        ctx.note("gradcheck did not run: no input wants a gradient")
        return
    if isinstance(candidate, torch.nn.Module):
        candidate.double()
    try:
        by_hand.outputs_and_gradients(candidate, lambda: call, device)
    except Exception as error:
        ctx.note(f"gradcheck did not run: in float64 the kernel raises {by_hand.describe(error)}")
        return

    arguments, structure = pytree.tree_flatten(call)

    def function(*values: Any) -> tuple[Tensor, ...]:
        return tuple(by_hand.outputs_of(candidate, pytree.tree_unflatten(values, structure), device))

    # After a failure, fast mode computes the whole Jacobian only to word its message. That time is not the test's.
    module = importlib.import_module("torch.autograd.gradcheck")
    with mock.patch.object(module, "_run_slow_mode_and_get_error", return_value=""), as_check("gradcheck", ctx):
        torch.autograd.gradcheck(function, tuple(arguments), fast_mode=True)
