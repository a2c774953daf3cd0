"""Checking an optimizer in this process, from a test or a notebook."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..stages.checker.core.investigation import run_here
from ..stages.checker.faults import scripts
from ..stages.checker.faults.merging import Variants
from ..stages.checker.optimizers.audit import Audit
from ..stages.checker.optimizers.investigation import OptimizerInvestigation
from .report import KnownPath, Report, read_known

_DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def check_optimizer(
    candidate: Callable[..., Any],
    reference: Callable[..., Any] | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    candidate_options: Mapping[str, Any] | None = None,
    simulator: Callable[..., Any] | None = None,
    simulator_options: Mapping[str, Any] | None = None,
    state: Callable[..., Any] | None = None,
    release: Callable[..., Any] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    dtype: str | torch.dtype = "fp32",
    tolerance: float | None = None,
    keeps_small_updates: bool | None = None,
    huge: bool = False,
    device: str = "auto",
    seed: int = 0,
    known: KnownPath = None,
    name: str | None = None,
) -> Report:
    """Holds `candidate(params, **options)` against `reference(params, **options)`, or without one against itself.

    The keywords are the keys of an optimizer in a job file, and those of one variant. `known` and `name` are as
    for `check`.
    """
    given = {"candidate": candidate, "reference": reference, "simulator": simulator, "state": state, "release": release}
    callables = {role: function for role, function in given.items() if function is not None}
    for role, function in callables.items():
        if not callable(function):
            raise TypeError(f"`{role}` must be a class or a function, not a {type(function).__name__}")
    dtype_name = _DTYPES.get(str(dtype), str(dtype).removeprefix("torch."))
    if dtype_name not in _DTYPES.values():
        raise ValueError(f"`dtype` must be one of {', '.join(_DTYPES)}, not {dtype}")
    if tolerance is not None and not 0 < tolerance < 1:
        raise ValueError("`tolerance` is a relative error, above 0 and below 1")
    if simulator and not reference:
        raise ValueError("a `simulator` is measured against the `reference`, and there is none")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"

    entries = read_known(known)
    name = name or getattr(candidate, "__name__", "optimizer").strip("<>")
    audit = Audit(
        name=name,
        label=name,
        refs={role: scripts.ref_of(function) for role, function in callables.items()},
        options=options or {},
        candidate_options=candidate_options or {},
        simulator_options=simulator_options or {},
        vary=vary or {},
        dtype=dtype_name,
        tolerance=tolerance,
        keeps_small_updates=keeps_small_updates,
        huge=huge,
        device=str(device),
        seed=seed,
    )
    investigation = OptimizerInvestigation(audit, lambda: callables, Variants())
    # Every step is seeded, which the caller's own random numbers must not feel.
    python_state = random.getstate()
    with torch.random.fork_rng(devices=[] if audit.device == "cpu" else [torch.cuda.current_device()]):
        try:
            run_here(investigation)
        finally:
            random.setstate(python_state)
    return Report(name, investigation.findings, entries)
