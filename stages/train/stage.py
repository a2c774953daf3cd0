"""The `train` stage from top to bottom."""

import time

from jobrunner.api import Context, Failed

from ..shared.isolate import Link, run_isolated
from ..workload.forking import prepare_to_fork
from . import report, sweep
from .corpus import load_corpus
from .history import History
from .settings import Params


def _replay(params: Params, ctx: Context, vocab: int, device: str) -> None:
    from .replay import replay

    ending = run_isolated(lambda _: replay(params, vocab, device), patience=params.compile_patience)
    if ending.how != "returned":
        raise Failed(ending.reason)
    step, bad_tensor = ending.value
    ctx.check("replay.finite", not bad_tensor, f"{step}: {bad_tensor or 'every tensor is finite'}")
    ctx.note("this attempt replayed one saved step, and trained nothing")


def train(params: Params, ctx: Context) -> None:
    started = time.monotonic()
    corpus = load_corpus(params, ctx)  # first, so that bad data costs no import of torch
    device = prepare_to_fork(params, ctx)
    from . import arms
    from .worker import ArmWorker

    ctx.plan(*(["the replay"] if params.replay else params.arms))
    if params.replay:
        _replay(params, ctx, corpus.vocab, device)
        ctx.judged("the replay")
        return
    if device != "cuda" and any(each.cuda_graph for each in params.arms.values()):
        raise Failed("`cuda_graph: true` needs a CUDA GPU")

    def work(history: History, link: Link) -> None:
        ArmWorker(params, corpus, history, device, ctx, link).run()

    live = report.LiveReport(params, ctx)
    steps = params.steps
    # The first seed's share of the budget decides how far all seeds go.
    first_runs = len(sweep.next_runs(params, []))
    share = first_runs / (first_runs + (len(params.seeds) - 1) * len(params.arms))
    deadline = started + share * params.budget if params.budget else None
    runs: list[History] = []
    while of_seed := sweep.next_runs(params, runs):
        may_share = device == "cuda" and not runs  # later seeds have one rate for each arm
        for batch in [of_seed] if params.together else [[run] for run in of_seed]:
            steps = arms.run_in_turns(batch, work, params, ctx, live, steps, deadline, may_share)
        runs += of_seed
        deadline = None
    report.conclude(params, ctx, runs, steps, device)
