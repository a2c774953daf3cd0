"""Running arms in turns. They start up and compile side by side; after that each has the device to itself,
and none gets more than a turn ahead, so that a deadline can stop them all at one step.

On a GPU, the rates of a sweep take most turns at once, so that one launches kernels while another's run.
"""

import csv
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from jobrunner.api import Context

from ..shared import turns
from ..shared.isolate import Ending, Link
from .history import History, Phase, StepRow, Turn
from .report import LiveReport
from .settings import Params
from .worker import WARM_STEPS

_TURN_STEPS = 10
# One turn in so many is still taken alone, to be timed. A prime, so as not to keep time with an optimizer's period.
_TIMED_TURNS = 7
_SCORES = 10
_SLOW_PHASES: tuple[Phase, ...] = ("starting", "compiling", "saving")
Work = Callable[[History, Link], None]


def turn_ends(steps: int, checkpoint_every: int | None) -> Iterator[int]:
    for step in range(1, steps + 1):
        is_checkpoint = checkpoint_every and step % checkpoint_every == 0
        if step == steps or step % _TURN_STEPS == 0 or is_checkpoint:
            yield step


def scored_steps(params: Params) -> set[int]:
    """Where the held-out loss is taken on the way, to tell how soon an arm reaches the reference's."""
    if not any(arm.is_ranked for arm in params.arms.values()):
        return set()
    stride = _TURN_STEPS * math.ceil(params.steps / (_SCORES * _TURN_STEPS))
    return set(range(stride, params.steps, stride))


class ArmHandle(turns.TurnHandle):
    """The stage's end of one arm."""

    def __init__(self, history: History, work: Work, params: Params, ctx: Context, live: LiveReport) -> None:
        self.history, self._params, self._ctx, self._live = history, params, ctx, live
        self._append_to_csv([StepRow._fields])
        super().__init__(partial(work, history))

    def patience(self) -> float:
        return self._params.compile_patience if self.history.phase in _SLOW_PHASES else self._params.patience

    def is_waiting(self) -> bool:
        return self.history.phase == "idle"

    def absorb(self, message: Any) -> None:
        self.history.absorb(message)
        if "rows" in message:
            self._append_to_csv(message["rows"])

    def report(self) -> None:
        ending = self.child.ending
        if ending and ending.how != "returned":
            self._record_fault(ending)
        self._live.update(self.history)
        if ending:
            self._live.ended(self.history)

    def train(self, turn: Turn) -> None:
        if not self.child.ending and turn.until > self.history.step:
            self.history.phase = "training"
            self.give_turn(turn)

    def evaluate_and_end(self) -> None:
        if not self.child.ending:
            self.history.phase = "training"
            self.give_turn(None)

    def _append_to_csv(self, rows: Sequence[Sequence[object]]) -> None:
        with (self._ctx.out / f"{self.history.label}.csv").open("a", newline="") as file:
            csv.writer(file).writerows(rows)

    def _record_fault(self, ending: Ending) -> None:
        history = self.history
        where = f"at step {history.step}" if history.step else "before step 1"
        reason = f"{where}: {ending.reason}"
        has_company = len(self._params.arms) > 1 or self._params.has_sweep
        if ending.how == "stalled":
            figures = json.dumps({"allocator": history.allocator, "dynamo": history.dynamo}, indent=1)
            name = f"{history.label}.stall.txt"
            reason = f"{where}, while {history.phase}: {ending.reason}; its stacks are in the artifact {name}"
            (self._ctx.out / name).write_text(f"{reason}\n\n{ending.trace}\nAs last reported:\n{figures}\n")
        elif "out of memory" in ending.reason and self._params.together and has_company:
            reason += "; or set `together: false`, so that one arm at a time is in memory"
        history.stack = None if history.not_finite else history.stack or ""
        history.fault = f"{history.fault}; then, {reason}" if history.fault else reason


def _sharing(arms: Sequence[ArmHandle]) -> list[list[ArmHandle]]:
    """The rates of all sweeps together, and every other run by itself."""
    return [[arm for arm in arms if arm.history.rate], *([arm] for arm in arms if not arm.history.rate)]


def run_in_turns(
    runs: Sequence[History],
    work: Work,
    params: Params,
    ctx: Context,
    live: LiveReport,
    steps: int,
    deadline: float | None,
    may_share: bool,
) -> int:
    """Returns how many steps each run that survived has taken: `steps`, or fewer at the deadline."""
    with ExitStack() as stack:
        arms = [stack.enter_context(closing(ArmHandle(run, work, params, ctx, live))) for run in runs]
        turns.wait(arms)
        for arm in arms:
            arm.train(Turn(min(arm.history.step + WARM_STEPS, steps)))  # resumed arms start from their own steps
        turns.wait(arms)
        scored, apart = scored_steps(params), [[arm] for arm in arms]
        groups = _sharing(arms) if may_share else apart
        for index, reached in enumerate(turn_ends(steps, params.checkpoint_every)):
            for group in apart if index % _TIMED_TURNS == 1 else groups:
                for arm in group:
                    arm.train(Turn(reached, alone=len(group) == 1, scored=reached in scored))
                turns.wait(group)
            none_is_ahead = all(arm.history.step <= reached for arm in arms)
            if deadline and none_is_ahead and time.monotonic() > deadline:
                steps = reached
                break
        for group in groups:
            for arm in group:
                arm.evaluate_and_end()
            turns.wait(group)
    return steps
