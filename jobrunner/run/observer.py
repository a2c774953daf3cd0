"""How a terminal, a report or a host hears what a run does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..records.results import Record, Results


class Observer:
    """Each method is called after results.json has been saved."""

    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None:
        """`names` are the stages that are planned. Others may join them, if they go stale during the run."""

    def stage_started(self, name: str, record: Record) -> None: ...

    def stage_progressed(self, name: str, figures: dict[str, Any]) -> None: ...

    def stage_ended(self, name: str, record: Record) -> None: ...

    def job_ended(self, results: Results, folder: Path) -> None: ...
