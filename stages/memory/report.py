"""From what a variant's ranks measured to metrics and checks. No torch here."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jobrunner.api import Context

from ..workload import findings
from .settings import Params

_HELD = ("params", "grads", "optimizer")


@dataclass
class Measured:
    """One rank of one variant."""

    phase: str = "starting"
    compiling: bool = False
    parameters: int = 0
    bytes: dict[str, int] = field(default_factory=dict)
    allocator: dict[str, int] = field(default_factory=dict)
    dynamo: dict[str, Any] = field(default_factory=dict)
    step_ms: list[float] = field(default_factory=list)
    yardsticks: list[float] = field(default_factory=list)
    readings: list[tuple[int, int]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    fault: str | None = None
    out_of_memory: bool = False

    def absorb(self, news: Mapping[str, Any]) -> None:
        for name, value in news.items():
            setattr(self, name, {**self.bytes, **value} if name == "bytes" else value)

    @property
    def bytes_per_param(self) -> float | None:
        return sum(self.bytes[part] for part in _HELD) / self.parameters if "optimizer" in self.bytes else None


def _figures(rank: Measured) -> dict[str, tuple[float, str | None, float | str]]:
    """Name → value, unit and tolerance."""
    found: dict[str, tuple[float, str | None, float | str]] = {}
    if rank.bytes_per_param is not None:
        found["bytes_per_param"] = rank.bytes_per_param, "B/param", "1%"
    for name, size in rank.bytes.items():
        found[f"{name}_bytes"] = size, "B", "1%" if name in _HELD else "5%"
        if name.endswith("checkpoint"):
            found[f"{name}_bytes_per_param"] = size / rank.parameters, "B/param", "1%"
    if rank.allocator:
        found["peak_reserved_bytes"] = rank.allocator["peak_reserved_bytes"], "B", "10%"
        found["allocator_retries"] = rank.allocator["retries"], None, 0
    return found


def metrics(ctx: Context, name: str, ranks: Sequence[Measured], device: str) -> None:
    """The variant's own figure is that of its fullest rank."""
    by_rank = [_figures(rank) for rank in ranks]
    for key, (_, unit, tolerance) in {key: entry for figures in by_rank for key, entry in figures.items()}.items():
        values = {index: figures[key][0] for index, figures in enumerate(by_rank) if key in figures}
        ctx.metric(f"{name}.{key}", max(values.values()), unit=unit, better="lower", tolerance=tolerance)
        for index, value in values.items() if len(ranks) > 1 else ():
            ctx.metric(f"{name}.rank{index}.{key}", value, unit=unit)
    findings.report_step_time(name, ranks[0].step_ms, ranks[0].yardsticks, device)


def bytes_per_param(ranks: Sequence[Measured]) -> float | None:
    known = [rank.bytes_per_param for rank in ranks if rank.bytes_per_param is not None]
    return max(known) if len(known) == len(ranks) else None


def _check_bytes(params: Params, ctx: Context, name: str, ranks: Sequence[Measured]) -> None:
    if (expected := params.variants[name].bytes_per_param) and (found := bytes_per_param(ranks)) is not None:
        fullest = max(ranks, key=lambda rank: rank.bytes_per_param or 0)
        parts = " + ".join(f"{fullest.bytes[part] / fullest.parameters:.3f} {part}" for part in _HELD)
        ok = abs(found - expected) <= params.tolerance * expected
        ctx.check(f"{name}.bytes_per_param", ok, f"{found:.3f} bytes per parameter ({parts}); expected {expected:g}")


def _check_learning(ctx: Context, name: str, ranks: Sequence[Measured]) -> None:
    """An optimizer that does nothing needs no memory for it."""
    first, last = (sum(rank.losses[index] for rank in ranks) / len(ranks) for index in (0, -1))
    detail = f"on one repeated batch the loss went from {first:.4f} to {last:.4f}"
    idle = ": the optimizer does nothing" if first == last else ""
    ctx.check(f"{name}.loss_falls", math.isfinite(last) and last < first, detail + idle)


def variant(params: Params, ctx: Context, name: str, ranks: Sequence[Measured], fault: str | None) -> str:
    """Returns the outcome in a word. `fault` is why its process did not return."""
    settings = params.variants[name]
    _check_bytes(params, ctx, name, ranks)
    if fault:
        # When one rank runs out of memory, the others fail for want of it.
        index, blamed = min(enumerate(ranks), key=lambda pair: not pair[1].out_of_memory)
        if blamed.out_of_memory and len(ranks) > 1:
            fault = f"rank {index}: {blamed.fault}"
        if blamed.out_of_memory and params.together:
            fault += "; or set `together: false`, so that it has the memory to itself"
        check, outcome = ("fits", "out of memory") if blamed.out_of_memory else ("finished", "stopped")
        ctx.check(f"{name}.{check}", False, f"in {blamed.phase}: {fault}")
        return outcome
    ctx.check(f"{name}.finished", True)
    ctx.check(f"{name}.fits", True)
    _check_learning(ctx, name, ranks)
    findings.check_leak(ctx, name, [rank.readings for rank in ranks])
    if settings.compile:
        dynamo = ranks[0].dynamo
        findings.report_compilation(ctx, name, dynamo)
        if settings.dispatch_mode and not dynamo["graphs"]:
            ctx.check(f"{name}.compiled", True, "torch.compile stands aside under a dispatch mode", unjudged=True)
        else:
            ctx.check(f"{name}.compiled", not dynamo["problem"], dynamo["problem"] or f"graphs: {dynamo['graphs']}")
    return "measured"


def observer_effects(params: Params, ctx: Context, measured: Mapping[str, Sequence[Measured]]) -> None:
    """Sets each variant under a dispatch mode beside the one that differs from it in nothing else."""
    for name, ranks in measured.items():
        plain = dataclasses.replace(params.variants[name], dispatch_mode=False)
        twin = next((other for other in measured if params.variants[other] == plain), None)
        if not params.variants[name].dispatch_mode or not twin:
            continue
        watched, unwatched = ranks[0], measured[twin][0]
        change = watched.bytes["peak"] / unwatched.bytes["peak"] - 1
        ctx.metric(f"{name}.observer_peak_change", 100 * change, unit="%")
        ctx.metric(f"{name}.observer_loss_change", watched.losses[-1] - unwatched.losses[-1])
        effects = [f"the peak moves by {change:+.1%}"] if abs(change) > params.tolerance else []
        if watched.dynamo["graphs"] < unwatched.dynamo["graphs"]:
            effects.append(f"torch.compile makes {watched.dynamo['graphs']} graphs, not {unwatched.dynamo['graphs']}")
        if effects:
            ctx.note(f"observing changes the result: from {twin} to {name}, {' and '.join(effects)}")
