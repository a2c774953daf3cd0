"""The `memory` stage from top to bottom."""

import os

from jobrunner.api import Context, Failed

from ..shared.isolate import preload
from ..workload.forking import prepare_to_fork
from . import report, variants
from .settings import Params


def measure_all(params: Params, ctx: Context) -> None:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the CPU's peak comes from the profiler, which logs each start
    device = prepare_to_fork(params, ctx)
    if params.snapshot and device != "cuda":
        raise Failed("`snapshot` records the CUDA allocator, so it needs a GPU")
    if any(variant.parallel for variant in params.variants.values()):
        preload(f"{__package__}.ranks")

    ctx.plan(*params.variants)
    complete, summary = {}, []
    for handle in variants.run_all(params, ctx, device):
        name, ranks, fault = handle.name, handle.ranks, handle.fault()
        outcome = report.variant(params, ctx, name, ranks, fault)
        ctx.judged(name)
        ctx.info(f"{name}.outcome", outcome)
        if fault:
            summary.append(f"{name} {outcome}")
            print(f"{summary[-1]}: {fault}")
        else:
            complete[name] = ranks
            ctx.info("parameters", ranks[0].parameters)
            summary.append(f"{name} {report.bytes_per_param(ranks):.4g}")
            print(f"{summary[-1]} bytes per parameter")
        ctx.info("summary", f"bytes per parameter: {', '.join(summary)}")
    report.observer_effects(params, ctx, complete)
