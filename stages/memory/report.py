"""From what a variant's ranks measured to metrics and checks. No torch here."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jobrunner.api import Context

from ..workload import findings
from .measured import HELD_PARTS, Measured
from .settings import Params, Variant


class _Figure(NamedTuple):
    value: float
    unit: str | None
    tolerance: float | str


def _figures(rank: Measured) -> dict[str, _Figure]:
    found: dict[str, _Figure] = {}
    if rank.bytes_per_param is not None:
        found["bytes_per_param"] = _Figure(rank.bytes_per_param, "B/param", "1%")
    for name, size in rank.bytes.items():
        found[f"{name}_bytes"] = _Figure(size, "B", "1%" if name in HELD_PARTS else "5%")
        if name.endswith("checkpoint"):
            found[f"{name}_bytes_per_param"] = _Figure(size / rank.parameters, "B/param", "1%")
    if rank.allocator:
        found["peak_reserved_bytes"] = _Figure(rank.allocator["peak_reserved_bytes"], "B", "10%")
        found["allocator_retries"] = _Figure(rank.allocator["retries"], None, 0)
    return found


def metrics(ctx: Context, name: str, ranks: Sequence[Measured], device: str) -> None:
    """The variant's own figure is that of its fullest rank."""
    by_key: dict[str, dict[int, _Figure]] = {}
    for index, rank in enumerate(ranks):
        for key, figure in _figures(rank).items():
            by_key.setdefault(key, {})[index] = figure
    for key, by_rank in by_key.items():
        fullest = max(by_rank.values(), key=lambda figure: figure.value)
        ctx.metric(f"{name}.{key}", fullest.value, unit=fullest.unit, better="lower", tolerance=fullest.tolerance)
        if len(ranks) > 1:
            for index, figure in by_rank.items():
                ctx.metric(f"{name}.rank{index}.{key}", figure.value, unit=figure.unit)
    findings.report_step_time(name, ranks[0].step_ms, ranks[0].yardsticks, device)


def bytes_per_param(ranks: Sequence[Measured]) -> float | None:
    known = [rank.bytes_per_param for rank in ranks if rank.bytes_per_param is not None]
    return max(known) if len(known) == len(ranks) else None


def _check_bytes(params: Params, ctx: Context, name: str, ranks: Sequence[Measured]) -> None:
    expected, found = params.variants[name].bytes_per_param, bytes_per_param(ranks)
    if expected is None or found is None:
        return
    fullest = max(ranks, key=lambda rank: rank.bytes_per_param or 0)
    parts = " + ".join(f"{fullest.bytes[part] / fullest.parameters:.3f} {part}" for part in HELD_PARTS)
    ok = abs(found - expected) <= params.tolerance * expected
    ctx.check(f"{name}.bytes_per_param", ok, f"{found:.3f} bytes per parameter ({parts}); expected {expected:g}")


def _check_learning(ctx: Context, name: str, ranks: Sequence[Measured]) -> None:
    """An optimizer that does nothing needs no memory, so its figures would prove nothing."""
    first = sum(rank.losses[0] for rank in ranks) / len(ranks)
    last = sum(rank.losses[-1] for rank in ranks) / len(ranks)
    detail = f"on one repeated batch the loss went from {first:.4f} to {last:.4f}"
    if first == last:
        detail += ": the optimizer does nothing"
    ctx.check(f"{name}.loss_falls", math.isfinite(last) and last < first, detail)


def _check_compiled(ctx: Context, name: str, settings: Variant, rank: Measured) -> None:
    findings.report_compilation(ctx, name, rank.dynamo)
    graphs, problem = rank.dynamo["graphs"], rank.dynamo["problem"]
    if settings.dispatch_mode and not graphs:
        ctx.check(f"{name}.compiled", True, "torch.compile stands aside under a dispatch mode", unjudged=True)
    else:
        ctx.check(f"{name}.compiled", not problem, problem or f"graphs: {graphs}")


def _report_stopped(params: Params, ctx: Context, name: str, ranks: Sequence[Measured], fault: str) -> str:
    # When one rank runs out of memory the others fail too, so that rank is the one to blame.
    for index, rank in enumerate(ranks):
        if rank.out_of_memory:
            if len(ranks) > 1:
                fault = f"rank {index}: {rank.fault}"
            if params.together:
                fault += "; or set `together: false`, so that it has the memory to itself"
            ctx.check(f"{name}.fits", False, f"in {rank.phase}: {fault}", stack=rank.trace)
            return "out of memory"
    stack = next((rank.trace for rank in ranks if rank.trace), "")
    ctx.check(f"{name}.finished", False, f"in {ranks[0].phase}: {fault}", stack=stack)
    return "stopped"


def variant(params: Params, ctx: Context, name: str, ranks: Sequence[Measured], fault: str | None) -> str:
    """Reports its checks, and returns its outcome in a word. `fault` is why its process did not return."""
    if ranks[0].note:
        ctx.note(f"{name}: {ranks[0].note}")
    _check_bytes(params, ctx, name, ranks)
    if fault:
        return _report_stopped(params, ctx, name, ranks, fault)
    if params.variants[name].bytes_per_param is not None and bytes_per_param(ranks) is None:
        ctx.unjudged(name, "its bytes per parameter could not be measured")
    ctx.check(f"{name}.finished", True)
    ctx.check(f"{name}.fits", True)
    _check_learning(ctx, name, ranks)
    findings.check_leak(ctx, name, [rank.readings for rank in ranks])
    if params.variants[name].compile:
        _check_compiled(ctx, name, params.variants[name], ranks[0])
    return "measured"


def observer_effects(params: Params, ctx: Context, measured: Mapping[str, Sequence[Measured]]) -> None:
    """Compares each variant under a dispatch mode with the one that differs from it in nothing else."""
    for name, ranks in measured.items():
        if not params.variants[name].dispatch_mode:
            continue
        plain = dataclasses.replace(params.variants[name], dispatch_mode=False)
        twin = next((other for other in measured if params.variants[other] == plain), None)
        if twin is None:
            continue
        watched, unwatched = ranks[0], measured[twin][0]
        change = watched.bytes["peak"] / unwatched.bytes["peak"] - 1
        ctx.metric(f"{name}.observer_peak_change", 100 * change, unit="%")
        ctx.metric(f"{name}.observer_loss_change", watched.losses[-1] - unwatched.losses[-1])
        effects = []
        if abs(change) > params.tolerance:
            effects.append(f"the peak moves by {change:+.1%}")
        if watched.dynamo["graphs"] < unwatched.dynamo["graphs"]:
            effects.append(f"torch.compile makes {watched.dynamo['graphs']} graphs, not {unwatched.dynamo['graphs']}")
        if effects:
            ctx.note(f"observing changes the result: from {twin} to {name}, {' and '.join(effects)}")
