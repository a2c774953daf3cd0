"""Running cases in worker processes. A crash or a hang costs one case; its lane goes on in a new process."""

import traceback
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch

from ..shared import devices
from ..shared.isolate import Child, Ending, Link, describe, wait_for_any
from .findings import Finding

# A candidate that hangs on every case would otherwise hold the GPU for the sum of their timeouts.
_MOST_HANGS = 3


@dataclass(frozen=True)
class Task:
    """One case. `check` gives the name of the check to which a finding of some aspect belongs."""

    name: str
    aspect: str
    check: Callable[[str], str]
    run: Callable[[], Iterable[Finding]]


@dataclass
class Lane:
    """Tasks that run in order in one process. `prepare` runs first in each new process."""

    name: str
    tasks: Sequence[Task]
    prepare: Callable[[], None]
    alone: bool = False
    position: int = 0
    hangs: int = 0
    running: Finding | None = field(default=None, repr=False)


Report = Callable[[Task, Finding], None]


def _work(lane: Lane, threads: int, link: Link) -> None:
    torch.set_num_threads(threads)
    lane.prepare()
    for position, task in list(enumerate(lane.tasks))[lane.position :]:
        running = Finding(task.aspect, "running")
        link.send((position, running))
        try:
            for finding in task.run():
                running = finding if finding.outcome == "running" else running
                link.send((position, finding))
        except Exception as error:
            traceback.print_exc()
            link.send((position, Finding(running.aspect, "crashed", describe(error), running.data)))
        link.send((position + 1, None))
        if devices.is_cuda_broken():
            return


def run(
    lanes: Sequence[Lane], workers: int, patience: float, report: Report, on_end: Callable[[Lane, str], None]
) -> None:
    """`on_end` gets the reason why a lane was given up, or an empty one."""
    waiting = deque(lanes)
    active: dict[Child, tuple[Lane, int]] = {}
    threads = 1 if workers > 1 else torch.get_num_threads()
    while waiting or active:
        while waiting and len(active) < workers:
            lane = waiting.popleft()
            active[Child(partial(_work, lane, threads), patience)] = (lane, lane.position)
        wait_for_any(active)
        for child, (lane, began_at) in list(active.items()):
            for lane.position, finding in child.messages():
                if finding is None or finding.outcome == "running":
                    lane.running = finding
                else:
                    report(lane.tasks[lane.position], finding)
            if not child.ending:
                continue
            del active[child]
            if lane.running:
                _blame(lane, lane.running, child.ending, report)
            if lane.position == len(lane.tasks):
                on_end(lane, "")
            elif lane.position == began_at:
                on_end(lane, f"could not start: {child.ending.reason}")
            elif lane.hangs >= _MOST_HANGS:
                on_end(lane, f"{len(lane.tasks) - lane.position} cases were not run, after {lane.hangs} had hung")
            else:
                waiting.appendleft(lane)


def _blame(lane: Lane, running: Finding, ending: Ending, report: Report) -> None:
    hung = ending.how == "stalled"
    data = {**running.data, "stack": ending.trace[:4000]} if ending.trace else running.data
    report(lane.tasks[lane.position], Finding(running.aspect, "hung" if hung else "crashed", ending.reason, data))
    lane.position, lane.hangs, lane.running = lane.position + 1, lane.hangs + hung, None
