"""The `memory` stage from top to bottom."""

import importlib
import os

from jobrunner.api import Context, Failed

from ..common.isolate import Child, Link, wait_for_any
from ..training.forking import prepare_to_fork
from . import report
from .report import Measured
from .settings import Params

# Phases in which nothing compiles or starts up.
_STEADY = ("a steady step", "the timed steps")


def _measure(params: Params, ctx: Context, name: str, device: str) -> tuple[list[Measured], str | None]:
    """Each rank's figures, and why the variant's process did not return."""
    from .probe import Probe

    variant = params.variants[name]
    ranks = [Measured() for _ in range(params.ranks_of(variant))]

    def work(link: Link) -> None:
        def on_rank(rank: int) -> None:
            Probe(params, variant, device, rank, ctx.out / name, link).run()

        if variant.parallel:
            from .ranks import launch

            launch(on_rank, len(ranks), device)
        else:
            on_rank(0)

    child = Child(work, params.compile_patience)
    try:
        while not child.ending:
            wait_for_any([child])
            for rank, news in child.messages():
                ranks[rank].absorb(news)
            steady = all(rank.phase in _STEADY and not rank.compiling for rank in ranks)
            child.patience = params.patience if steady else params.compile_patience
            ctx.progress(variant=name, doing="compiling" if ranks[0].compiling else ranks[0].phase)
    finally:
        child.kill()
    if child.ending.how == "stalled":
        (ctx.out / f"{name}.stall.txt").write_text(child.ending.trace)
        return ranks, f"{child.ending.reason}; its stacks are in the artifact {name}.stall.txt"
    if child.ending.how != "returned":
        return ranks, child.ending.reason
    return ranks, None if all(rank.phase == "done" for rank in ranks) else "a rank exited before it was done"


def measure_all(params: Params, ctx: Context) -> None:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the CPU's peak comes from the profiler, which logs each start
    device = prepare_to_fork(params, ctx)
    if params.snapshot and device != "cuda":
        raise Failed("`snapshot` records the CUDA allocator, so it needs a GPU")
    if any(variant.parallel for variant in params.variants.values()):
        importlib.import_module(".ranks", __package__)  # once, for all variants
    complete, summary = {}, []
    for name in params.variants:
        ranks, fault = _measure(params, ctx, name, device)
        outcome = report.variant(params, ctx, name, ranks, fault)
        ctx.info(f"{name}.outcome", outcome)
        if not fault:
            complete[name] = ranks
            ctx.info("parameters", ranks[0].parameters)
        summary.append(f"{name} {outcome if fault else f'{report.bytes_per_param(ranks):.4g}'}")
        print(f"{summary[-1]}{f': {fault}' if fault else ' bytes per parameter'}")
        ctx.info("summary", f"bytes per parameter: {', '.join(summary)}")
    report.observer_effects(params, ctx, complete)
