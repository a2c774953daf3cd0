"""Running arms in turns. They start up and compile side by side; after that each has the device to itself,
and none gets more than a turn ahead, so that a deadline can stop them all at one step."""

import csv
import json
import time
from collections.abc import Callable, Iterator, Sequence

from jobrunner.api import Context

from ..shared.isolate import Child, Ending, Link, wait_for_any
from .arm import WARM_STEPS
from .report import Live
from .runs import Row, Run
from .settings import Params

_TURN_STEPS = 10


def turn_ends(steps: int, checkpoint_every: int | None) -> Iterator[int]:
    for step in range(1, steps + 1):
        if step == steps or step % _TURN_STEPS == 0 or (checkpoint_every and step % checkpoint_every == 0):
            yield step


class _Player:
    """The stage's end of one arm."""

    def __init__(self, run: Run, work: Callable[[Run, Link], None], params: Params, ctx: Context) -> None:
        self.run, self._params, self._ctx = run, params, ctx
        self._write([Row._fields])
        self.child = Child(lambda link: work(run, link), params.compile_patience)

    def _write(self, rows: Sequence[Sequence[object]]) -> None:
        with (self._ctx.out / f"{self.run.label}.csv").open("a", newline="") as file:
            csv.writer(file).writerows(rows)

    @property
    def busy(self) -> bool:
        return not self.child.ending and self.run.phase != "idle"

    def go(self, until: int | None) -> None:
        """None tells it to evaluate and end."""
        if not self.child.ending and (until is None or until > self.run.step):
            self.run.phase = "training"
            self.child.patience = self._params.patience
            self.child.send(until)

    def listen(self) -> None:
        for news in self.child.messages():
            self.run.absorb(news)
            if "rows" in news:
                self._write(news["rows"])
        slow = self.run.phase in ("starting", "compiling", "saving")
        self.child.patience = self._params.compile_patience if slow else self._params.patience
        if (ending := self.child.ending) and ending.how != "returned":
            self._record(ending)

    def _record(self, ending: Ending) -> None:
        run = self.run
        where = f"at step {run.step}" if run.step else "before step 1"
        reason = f"{where}: {ending.reason}"
        if ending.how == "stalled":
            figures = json.dumps({"allocator": run.allocator, "dynamo": run.dynamo}, indent=1)
            name = f"{run.label}.stall.txt"
            reason = f"{where}, while {run.phase}: {ending.reason}; its stacks are in the artifact {name}"
            (self._ctx.out / name).write_text(f"{reason}\n\n{ending.trace}\nAs last reported:\n{figures}\n")
        elif "out of memory" in ending.reason and self._params.together and len(self._params.arms) > 1:
            reason += "; or set `together: false`, so that one arm at a time is in memory"
        run.fault = f"{run.fault}; then, {reason}" if run.fault else reason


def _wait(players: Sequence[_Player], live: Live) -> None:
    while busy := [player for player in players if player.busy]:
        wait_for_any(player.child for player in busy)
        for player in busy:
            player.listen()
            live.update(player.run)
            if player.child.ending:
                live.ended(player.run)


def play(
    runs: Sequence[Run],
    work: Callable[[Run, Link], None],
    params: Params,
    ctx: Context,
    live: Live,
    steps: int,
    deadline: float | None,
) -> int:
    """Returns how many steps each run that survived has taken: `steps`, or fewer at the deadline."""
    players: list[_Player] = []
    try:
        players.extend(_Player(run, work, params, ctx) for run in runs)
        _wait(players, live)
        for player in players:
            player.go(min(player.run.step + WARM_STEPS, steps))  # resumed arms start from their own steps
        _wait(players, live)
        for reached in turn_ends(steps, params.checkpoint_every):
            for player in players:
                player.go(reached)
                _wait([player], live)
            level = all(player.run.step <= reached for player in players)
            if deadline and level and time.monotonic() > deadline:
                steps = reached
                break
        for player in players:
            player.go(None)
            _wait([player], live)
    finally:
        for player in players:
            player.child.kill()
    return steps
