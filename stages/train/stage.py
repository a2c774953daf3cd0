"""The `train` stage from top to bottom."""

import time

from jobrunner.api import Context, Failed

from ..shared.isolate import Link, run_isolated
from ..workload.forking import prepare_to_fork
from . import corpus as corpora
from . import report
from .runs import Run
from .settings import Params


def _replay(params: Params, ctx: Context, vocab: int, device: str) -> None:
    from .arm import replay

    ending = run_isolated(lambda _: replay(params, vocab, device), patience=params.compile_patience)
    if ending.how != "returned":
        raise Failed(ending.reason)
    step, bad_tensor = ending.value
    ctx.check("replay.finite", not bad_tensor, f"{step}: {bad_tensor or 'every tensor is finite'}")
    ctx.note("this attempt replayed one saved step, and trained nothing")


def train(params: Params, ctx: Context) -> None:
    started = time.monotonic()
    corpus = corpora.load(params, ctx)  # first, so that bad data costs no import of torch
    device = prepare_to_fork(params, ctx)
    from . import arm, turns

    if params.replay:
        return _replay(params, ctx, corpus.vocab, device)
    if device != "cuda" and any(each.cuda_graph for each in params.arms.values()):
        raise Failed("`cuda_graph: true` needs a CUDA GPU")

    def work(run: Run, link: Link) -> None:
        arm.Trainee(params, corpus, run, device, ctx, link).live()

    # The first seed's share of the budget decides how far all seeds go.
    deadline = started + params.budget / len(params.seeds) if params.budget else None
    steps, live, runs = params.steps, report.Live(params, ctx), []
    for seed in params.seeds:
        fresh = [Run(name, seed, f"{name}.seed{seed}" if len(params.seeds) > 1 else name) for name in params.arms]
        for group in [fresh] if params.together else [[run] for run in fresh]:
            steps = turns.play(group, work, params, ctx, live, steps, deadline)
        runs += fresh
        deadline = None
    report.conclude(params, ctx, runs, steps, device)
