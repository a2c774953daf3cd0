"""Starting the next built-in stages ahead of their turn, so that they import torch on idle cores.

Each is the process that it would have been anyway, under a supervisor of its own. It runs its module's `prepare`, which
only imports, and then waits. If anything that it started with may have changed, it is dropped and starts anew.
"""

import importlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ..base import machine
from ..base.redact import Redactor
from ..job.loader import Audit, Step
from ..job.spec import BUILTINS
from ..records.store import saving
from . import launch
from .environments import Environment
from .process import Supervisor

_MOST_WAITING = 4
_RAM_FOR_EACH = 4 << 30


def can_start_early(step: Step) -> bool:
    return step.is_builtin and hasattr(importlib.import_module(BUILTINS[str(step.uses)]), "prepare")


def room(steps: Sequence[Step]) -> int:
    """How many stages may wait at once."""
    wanted = sum(map(can_start_early, steps[1:]))
    return min(wanted, _MOST_WAITING, machine.cores() - 1, machine.memory_bytes() // _RAM_FOR_EACH)


@dataclass(frozen=True)
class Waiting:
    """`environment` is what the install stage reported, and `variables` what the process started with."""

    supervisor: Supervisor
    environment: dict[str, Any] | None
    variables: dict[str, str]

    @property
    def channels(self) -> launch.Channels:
        return launch.Channels.of(self.supervisor)

    def is_fit_for(self, environment: Environment | None) -> bool:
        if environment and (environment.changes or environment.facts != self.environment):
            return False
        return not self.supervisor.has_ended()

    def hand_over(self, variables: dict[str, str]) -> None:
        """Those of its attempt that it lacks, such as its folder and its deadline."""
        late = {name: value for name, value in variables.items() if self.variables.get(name) != value}
        with saving(self.channels.late_variables):
            self.channels.late_variables.write_text(json.dumps(late))


class HeadStarts:
    def __init__(self, audit: Audit, supervisors: Sequence[Supervisor], redactor: Redactor) -> None:
        self._audit, self._supervisors, self._redactor = audit, supervisors, redactor
        self._waiting: dict[str, Waiting] = {}

    def give(self, upcoming: Sequence[Step], install: str | None, environment: dict[str, Any] | None) -> None:
        """To the next stages that run in this environment, up to the first of another kind, which may do anything."""
        steps = takewhile(lambda step: step.install == install and can_start_early(step), upcoming)
        busy = [each.supervisor for each in self._waiting.values()]
        free = [supervisor for supervisor in self._supervisors if supervisor not in busy]
        for step, supervisor in zip((step for step in steps if step.name not in self._waiting), free, strict=False):
            channels = launch.Channels.of(supervisor)
            argv = launch.set_up(step, channels, environment, waits=True)
            variables = launch.variables(self._audit, step, channels, environment, self._redactor)
            supervisor.start_held(argv, self._audit.folder, variables)
            self._waiting[step.name] = Waiting(supervisor, environment, variables)

    def take(self, step: Step, environment: Environment | None) -> Waiting | None:
        """The stage's process, if it is still what a new one would be."""
        waiting = self._waiting.get(step.name)
        if waiting and waiting.is_fit_for(environment):
            return self._waiting.pop(step.name)
        self.drop(step)
        return None

    def drop(self, step: Step) -> None:
        if waiting := self._waiting.pop(step.name, None):
            waiting.supervisor.stop()
            while not waiting.supervisor.poll(1):
                pass
            shutil.rmtree(waiting.channels.folder, ignore_errors=True)
