"""Running the variants. Each measures its memory at once, and then waits for its turn to be timed."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from jobrunner.api import Context

from ..shared import turns
from ..shared.isolate import Link
from . import report
from .measured import Measured, Phase
from .settings import Params

# Phases in which nothing compiles or starts up.
_STEADY_PHASES: tuple[Phase, ...] = ("a steady step", "the timed steps")


class VariantHandle(turns.TurnHandle):
    """The stage's end of one variant, with all its ranks."""

    def __init__(self, params: Params, ctx: Context, name: str, device: str) -> None:
        self.params, self.ctx, self.name, self.device = params, ctx, name, device
        self.variant = params.variants[name]
        self.ranks = [Measured() for _ in range(params.ranks_of(self.variant))]
        super().__init__(self._work)

    def _work(self, link: Link) -> None:
        from .worker import RankWorker

        shared_link = turns.SharedLink(link)

        def on_rank(rank: int) -> None:
            snapshot = self.ctx.out / f"{self.name}.rank{rank}.snapshot.pickle"
            RankWorker(self.params, self.variant, self.device, rank, snapshot, shared_link).run()

        if self.variant.parallel:
            from .ranks import launch

            launch(on_rank, len(self.ranks), self.device)
        else:
            on_rank(0)

    def patience(self) -> float:
        is_steady = all(rank.phase in _STEADY_PHASES and not rank.compiling for rank in self.ranks)
        return self.params.patience if is_steady else self.params.compile_patience

    def is_waiting(self) -> bool:
        return all(rank.phase == "ready" for rank in self.ranks)

    def absorb(self, message: Any) -> None:
        rank, news = message
        self.ranks[rank].absorb(news)

    def report(self) -> None:
        if not self.is_busy():  # now, so that they are kept if the stage is cut off while this variant waits
            report.metrics(self.ctx, self.name, self.ranks, self.device)
        first = self.ranks[0]
        self.ctx.progress(variant=self.name, doing="compiling" if first.compiling else first.phase)

    def start_timing(self) -> None:
        if self.child.ending:
            return
        for rank in self.ranks:
            rank.phase = "the timed steps"
            self.give_turn(None)

    def fault(self) -> str | None:
        """Why it did not get to its end."""
        ending = self.child.ending
        assert ending
        if ending.how == "stalled":
            (self.ctx.out / f"{self.name}.stall.txt").write_text(ending.trace)
            return f"{ending.reason}; its stacks are in the artifact {self.name}.stall.txt"
        if ending.how != "returned":
            return ending.reason
        if any(rank.phase != "done" for rank in self.ranks):
            return "a rank exited before it was done"
        return None


def run_all(params: Params, ctx: Context, device: str) -> Iterator[VariantHandle]:
    """Yields each variant as it ends."""
    batches = [list(params.variants)] if params.together else [[name] for name in params.variants]
    for names in batches:
        with ExitStack() as stack:
            handles = [stack.enter_context(closing(VariantHandle(params, ctx, name, device))) for name in names]
            turns.wait(handles)
            for handle in handles:
                handle.start_timing()
                turns.wait([handle])
                yield handle
