"""What a pytest process tells the stage."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Outcome:
    """How one test ended, or one file that could not be collected.

    `statement` is the test's line that failed, and `kind` is set if the test took its process down. A failure is
    `confirmed` when it needs no rerun in pytest's own order.
    """

    name: str
    outcome: str
    message: str = ""
    secs: float = 0.0
    statement: str = ""
    kind: Literal["crashed", "hung"] | None = None
    confirmed: bool = False

    @property
    def failed(self) -> bool:
        return self.outcome in ("failed", "error")

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]


@dataclass(frozen=True)
class Collection:
    """The tests in pytest's own order. Two processes with the same `digest` mean the same test by each name.

    `loop_hooks` are the plug-ins that run the tests themselves or wrap their run, as coverage does. `end_hooks` are
    those that get a say on the session as a whole.
    """

    names: list[str]
    uncollected: list[Outcome]
    digest: str
    loop_hooks: list[str]
    end_hooks: list[str]
    deselected: int


@dataclass(frozen=True)
class StackFile:
    """Where the process will write its Python stack if it dies on a signal."""

    path: Path


@dataclass(frozen=True)
class Started:
    name: str


@dataclass(frozen=True)
class Finished:
    """After an outcome with a `kind`, the process's exit status says nothing about the suite."""

    outcome: Outcome
    strays: list[str]


@dataclass(frozen=True)
class Trouble:
    """Something wrong that is no one test's failure. It fails the check of this name."""

    check: str
    detail: str


@dataclass(frozen=True)
class Tally:
    """Sent as the session ends. `expected_exit` is the status that the tests alone would give it.

    `has_other_failures` means that a plug-in counted a failure of its own, which that status could hide.
    """

    expected_exit: int
    has_other_failures: bool = False
    is_cut_short: bool = False
