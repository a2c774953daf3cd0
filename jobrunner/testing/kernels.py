"""Checking a kernel or a module from plain Python."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import torch

from ..stages.checker.core.allowance import Allowance
from ..stages.checker.core.investigation import run_here
from ..stages.checker.core.selection import Selection
from ..stages.checker.kernels.investigation import KernelInvestigation
from ..stages.checker.kernels.sources import direct
from ..stages.checker.kernels.suspects import Standard
from ..stages.shared import apart
from .report import KnownPath, Report, read_known


def check(
    candidate: Callable[..., Any],
    reference: Callable[..., Any] | None = None,
    *,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    example: Callable[..., Any] | None = None,
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    options: Mapping[str, Any] | None = None,
    dtypes: Sequence[Any] | None = None,
    backward: bool = True,
    surrogate: bool = False,
    in_place: str | Sequence[str] = (),
    tolerance: float | Mapping[Any, float] | None = None,
    huge: bool = False,
    effort: Literal["quick", "normal", "thorough"] = "normal",
    budget: float | None = None,
    select: str | Sequence[str] = (),
    stop_at_first_fault: bool = False,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    seed: int = 0,
    isolate: Literal["fork", "spawn"] | None = None,
    known: KnownPath = None,
    name: str | None = None,
) -> Report:
    """Hold a function or module against its reference, or against itself if there is none.

    Describe the arguments with one example call (`args` and `kwargs`), with `inputs`, or with an `example` function.
    The other keywords mean what the `equivalence` stage's keys do. The device is by default that of the example call,
    or else the GPU if there is one. With `isolate`, cases run in other processes, so that a segfault or a hang is a
    finding. `known` is a file of known faults, and `name` stands for the subject in the names of its checks.

    Raises ValueError if the description cannot be followed.
    """
    subject = direct.subject_of(
        candidate,
        reference,
        args=args,
        kwargs=kwargs,
        inputs=inputs,
        example=example,
        sizes=sizes or {},
        options=options or {},
        dtypes=dtypes,
        in_place=in_place,
        tolerance=tolerance,
        backward=backward,
        surrogate=surrogate,
        huge=huge,
    )
    direct.check_choices(effort=effort, device=device, isolate=isolate, budget=budget)
    chosen = direct.choose_device(device, args, kwargs)
    entries = read_known(known)
    name = name or getattr(candidate, "__name__", type(candidate).__name__)
    # For another process the subject travels as bytes, so that only a worker unpacks its CUDA tensors.
    load = partial(pickle.loads, direct.pickled(subject)) if isolate == "spawn" else lambda: subject
    standard = Standard(is_isolated=bool(isolate))
    # Sketches serve only to compare stored runs, and a report is not stored.
    investigation = KernelInvestigation(
        name, load, device=chosen, seed=seed, effort=effort, standard=standard, takes_sketches=False
    )
    investigation.findings.selection = Selection((select,) if isinstance(select, str) else tuple(select))
    has_new_failure = partial(investigation.findings.has_failed_besides, list(entries))
    allowance = Allowance(budget, has_new_failure if stop_at_first_fault else None)
    if isolate == "fork" and torch.cuda.is_initialized():
        raise ValueError('this process has used CUDA and cannot fork; pass isolate="spawn"')
    if isolate:
        return Report(name, apart.findings_of(investigation, allowance, chosen, isolate), entries)
    with direct.callers_state_kept(chosen):
        run_here(investigation, allowance)
    return Report(name, investigation.findings, entries)
