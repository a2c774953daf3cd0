"""From a job's optimizers to the checker's investigations, and from their results to metrics and a chart."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from jobrunner.api import Context
from jobrunner.sdk.refs import load

from ..checker.faults.merging import Variants
from ..checker.optimizers.audit import Audit
from ..checker.optimizers.investigation import OptimizerInvestigation
from ..shared.devices import TORCH_NAMES
from .optimizer_settings import Optimizer, Variant

_ROLES = ("candidate", "reference", "simulator", "state", "release")
_CHART = "Update error against gradient scale"


def _load(refs: Mapping[str, str]) -> dict[str, Callable[..., Any]]:
    return {role: load(ref) for role, ref in refs.items()}


def investigations(optimizers: Mapping[str, Optimizer], device: str, seed: int) -> list[OptimizerInvestigation]:
    """One for each variant."""
    shared, found = Variants(), []
    for name, optimizer in optimizers.items():
        refs = {role: getattr(optimizer, role) for role in _ROLES if getattr(optimizer, role)}
        variants = {f"{name}-{key}": variant for key, variant in optimizer.variants.items()} or {name: Variant()}
        for label, variant in variants.items():
            audit = Audit(
                name=name,
                label=label,
                refs=refs,
                options={**optimizer.options, **variant.options},
                candidate_options=variant.candidate_options,
                simulator_options=variant.simulator_options,
                vary=optimizer.vary,
                dtype=TORCH_NAMES[variant.dtype],
                tolerance=optimizer.tolerance,
                keeps_small_updates=variant.keeps_small_updates,
                huge=variant.huge,
                device=device,
                seed=seed,
            )
            found.append(OptimizerInvestigation(audit, partial(_load, refs), shared))
    return found


def chart(ctx: Context, finished: Iterable[OptimizerInvestigation]) -> None:
    """Only an optimizer's first variant is drawn: they mostly coincide, and would hide each other."""
    drawn: set[str] = set()
    for investigation in finished:
        label, name = investigation.audit.label, investigation.audit.name
        figures = {
            result.where["gradient_scale"]: result.data
            for result in investigation.findings.results
            if "gradient_scale" in result.where and "error" in result.data and "allowed" in result.data
        }
        if 1.0 in figures:
            ctx.metric(f"{label}.update_error", figures[1.0]["error"], better="lower", tolerance="25%")
        if not figures or name in drawn:
            continue
        scales = sorted(figures)
        for line, figure in {label: "error", f"tolerance of {label}": "allowed"}.items():
            values = [figures[scale][figure] for scale in scales]
            ctx.curve(
                _CHART, line, scales, values, log="xy", x_label="gradient scale", y_label="relative error of the update"
            )
        drawn.add(name)
