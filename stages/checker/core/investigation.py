"""How the checking of one subject is cut into tasks, so that it can run in this process or in workers that may die."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from . import errors
from .allowance import Allowance
from .results import Findings, Result


@dataclass(frozen=True, eq=False)
class Task:
    """`request` is picklable, and goes to `Investigation.perform`.

    Tasks of one `lane` prefer one process, and lower tiers go first. But where all will run, those of most `weight`
    go first, so that the round does not end on a slow one. A `fresh` task gets a process that has run nothing, and
    one that is `alone` gets the whole device as well. An `essential` task runs after the deadline too.
    A `spare` one only gets a worker ready: it runs where one would otherwise idle, and its reply stays empty.
    """

    request: Any
    lane: str = ""
    tier: int = 0
    weight: int = 0
    fresh: bool = False
    alone: bool = False
    essential: bool = False
    spare: bool = False


@dataclass(frozen=True)
class Death:
    """Why a task did not reach its end."""

    how: Literal["could not start", "raised", "died", "stalled"]
    reason: str
    trace: str = ""
    #: The type of what was raised.
    exception: str = ""


@dataclass
class Reply:
    """What a task sent. If it was never run, `cut` says why."""

    messages: list[Any] = field(default_factory=list)
    death: Death | None = None
    cut: str = ""

    @property
    def why_unfinished(self) -> str:
        return self.cut or (self.death.reason if self.death else "")

    @property
    def why_not_started(self) -> str:
        """Of a subject's first task."""
        return f"could not start: {self.death.reason}" if self.death else self.cut

    def results(self) -> list[Result]:
        """The results among the messages. A death becomes the failure of the last one that was `running`."""
        sent = [message for message in self.messages if isinstance(message, Result)]
        ended = [result for result in sent if result.outcome != "running"]
        announced = [result for result in sent if result.outcome == "running"]
        if self.death and announced:
            outcome: Literal["hung", "crashed"] = "hung" if self.death.how == "stalled" else "crashed"
            ended.append(replace(announced[-1], outcome=outcome, detail=self.death.reason, traceback=self.death.trace))
        return ended


Rounds = Generator[list[Task], list[Reply], None]


class Investigation(ABC):
    """`rounds` and `hear` run in the parent, which must run no tensor operation and none of the user's code, because it
    forks. `prepare` and `perform` run in a worker, on that process's own copy of this object."""

    def __init__(self, name: str, label: str = "") -> None:
        #: `label` tells apart investigations that share a name.
        self.name, self.label = name, label
        #: Under a time budget, its tasks wait as if their tiers were this much higher.
        self.delay = 0
        #: It only adds depth to a namesake, so it has no basic cases.
        self.is_further = False
        #: Whether its first tasks are still begun just after the deadline.
        self.has_grace = True
        self.findings = Findings()

    @abstractmethod
    def rounds(self) -> Rounds:
        """Yields tasks that may run side by side, and is sent their replies in the same order."""

    @abstractmethod
    def prepare(self) -> None:
        """Load the user's code. Called once in each process, before its first task of this subject."""

    @abstractmethod
    def perform(self, request: Any) -> Iterator[Any]:
        """Yields plain data, never a tensor. Each message resets the clock that tells a hang."""

    def fall_short(self, why: str) -> None:
        """Its basic cases were not all judged."""
        if not self.is_further:
            self.findings.leave_unjudged(why)

    def give_up(self, check: str, reply: Reply) -> None:
        """Its first task gave nothing. That is a crash if the user's code could not even be loaded."""
        why = reply.why_not_started
        stack = {"stack": reply.death.trace} if reply.death and reply.death.how == "could not start" else {}
        self.findings.add_unfinished(check, "crashed" if reply.death else "not run", why, data=stack)
        self.findings.leave_unjudged(why)

    def why_unusable(self) -> str:
        """Why this process can run no more cases, after a task that ended fatally."""
        return ""

    def set_aside(self) -> None:  # noqa: B027 - most have nothing to free
        """The worker turns to another subject for now. Free the tensors that were kept only to save time."""

    def hear(self, task: Task, reply: Reply) -> None:
        """Called as each reply arrives, so that a failure is on record before the round ends."""
        for result in reply.results():
            self.findings.add(result)


def run_here(investigation: Investigation, allowance: Allowance | None = None) -> None:
    """Every task in this process. A segfault or a hang is then the caller's too."""
    allowance = allowance or Allowance()
    investigation.prepare()
    rounds = investigation.rounds()
    tasks = next(rounds, None)
    broken = ""
    while tasks is not None:
        replies = {task: Reply() for task in tasks}
        for task in sorted((task for task in tasks if not task.spare), key=lambda task: task.tier):
            obstacle = "" if task.essential else broken or allowance.obstacle(task.tier)
            replies[task] = Reply(cut=obstacle) if obstacle else _perform(investigation, task)
            if replies[task].death or any(result.exception == "fatal" for result in replies[task].results()):
                broken = investigation.why_unusable()
            investigation.hear(task, replies[task])
        tasks = advance(rounds, list(replies.values()))


def advance(rounds: Rounds, replies: list[Reply]) -> list[Task] | None:
    """The next round, or None after the last."""
    try:
        return rounds.send(replies)
    except StopIteration:
        return None


def _perform(investigation: Investigation, task: Task) -> Reply:
    reply = Reply()
    try:
        for message in investigation.perform(task.request):
            reply.messages.append(message)
    except Exception as error:
        reply.death = Death("raised", errors.describe(error), errors.trace(error), type(error).__name__)
    return reply
