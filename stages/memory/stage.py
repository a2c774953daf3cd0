"""The `memory` stage from top to bottom."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from jobrunner.api import Context, Failed

from ..shared.isolate import Child, Link, preload, wait_for_any
from ..workload.forking import prepare_to_fork
from . import report
from .report import Measured
from .settings import Params

# Phases in which nothing compiles or starts up.
_STEADY = ("a steady step", "the timed steps")


class _Trial:
    """The stage's end of one variant. It measures memory at once, then waits for its turn to be timed."""

    def __init__(self, params: Params, ctx: Context, name: str, device: str) -> None:
        self.params, self.ctx, self.name, self.device = params, ctx, name, device
        self.ranks = [Measured() for _ in range(params.ranks_of(params.variants[name]))]
        self._turn, self._give_turn = os.pipe()  # a byte for each rank
        self.child = Child(self._work, params.compile_patience)

    def _work(self, link: Link) -> None:
        from .probe import Probe

        variant = self.params.variants[self.name]

        def on_rank(rank: int) -> None:
            probe = Probe(self.params, variant, self.device, rank, self.ctx.out / self.name, link)
            probe.run(lambda: os.read(self._turn, 1))

        if variant.parallel:
            from .ranks import launch

            launch(on_rank, len(self.ranks), self.device)
        else:
            on_rank(0)

    @property
    def busy(self) -> bool:
        return not self.child.ending and not all(rank.phase == "ready" for rank in self.ranks)

    def listen(self) -> None:
        for rank, news in self.child.messages():
            self.ranks[rank].absorb(news)
            steady = all(rank.phase in _STEADY and not rank.compiling for rank in self.ranks)
            self.child.patience = self.params.patience if steady else self.params.compile_patience
        if not self.busy:  # kept, even if the stage is cut off while it waits
            report.metrics(self.ctx, self.name, self.ranks, self.device)
        self.ctx.progress(variant=self.name, doing="compiling" if self.ranks[0].compiling else self.ranks[0].phase)

    def start_timing(self) -> None:
        if not self.child.ending:
            for rank in self.ranks:
                rank.phase = "the timed steps"
            self.child.patience = None  # it has been silent while it waited; its first word sets this again
            os.write(self._give_turn, bytes(len(self.ranks)))

    def fault(self) -> str | None:
        """Why it did not get to its end."""
        ending = self.child.ending
        assert ending
        if ending.how == "stalled":
            (self.ctx.out / f"{self.name}.stall.txt").write_text(ending.trace)
            return f"{ending.reason}; its stacks are in the artifact {self.name}.stall.txt"
        if ending.how != "returned":
            return ending.reason
        return None if all(rank.phase == "done" for rank in self.ranks) else "a rank exited before it was done"

    def close(self) -> None:
        self.child.kill()
        os.close(self._turn)
        os.close(self._give_turn)


def _wait(trials: Sequence[_Trial]) -> None:
    while busy := [trial for trial in trials if trial.busy]:
        wait_for_any(trial.child for trial in busy)
        for trial in busy:
            trial.listen()


def _ended_trials(params: Params, ctx: Context, device: str) -> Iterator[_Trial]:
    for names in [list(params.variants)] if params.together else [[name] for name in params.variants]:
        with ExitStack() as stack:
            trials = [stack.enter_context(closing(_Trial(params, ctx, name, device))) for name in names]
            _wait(trials)
            for trial in trials:
                trial.start_timing()
                _wait([trial])
                yield trial


def measure_all(params: Params, ctx: Context) -> None:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the CPU's peak comes from the profiler, which logs each start
    device = prepare_to_fork(params, ctx)
    if params.snapshot and device != "cuda":
        raise Failed("`snapshot` records the CUDA allocator, so it needs a GPU")
    if any(variant.parallel for variant in params.variants.values()):
        preload(f"{__package__}.ranks")
    complete, summary = {}, []
    for trial in _ended_trials(params, ctx, device):
        name, ranks, fault = trial.name, trial.ranks, trial.fault()
        outcome = report.variant(params, ctx, name, ranks, fault)
        ctx.info(f"{name}.outcome", outcome)
        if not fault:
            complete[name] = ranks
            ctx.info("parameters", ranks[0].parameters)
        summary.append(f"{name} {outcome if fault else f'{report.bytes_per_param(ranks):.4g}'}")
        print(f"{summary[-1]}{f': {fault}' if fault else ' bytes per parameter'}")
        ctx.info("summary", f"bytes per parameter: {', '.join(summary)}")
    report.observer_effects(params, ctx, complete)
