"""One revision of a job, the folder that its results go to, and running it as `jobrunner run` does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..job.loader import Audit
from . import runner
from .kept import SayWhatIsKept
from .live import Live
from .plan import Selection
from .write_report import LeaveReport


@dataclass(frozen=True)
class Target:
    """One revision to audit. `command` reruns it."""

    audit: Audit
    folder: Path
    rev: str | None
    command: list[str]


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", text).strip(".-") or "default"


def results_folder(audit: Audit, out: str | None, *, one_of_many: bool) -> Path:
    """`out` is the folder that the user chose, which several revisions share."""
    pin = folder_name(audit.upstream.label if audit.upstream else "")
    if not out:
        return Path("runs", folder_name(audit.job.name), pin)
    return Path(out, pin) if one_of_many else Path(out)


def run_target(
    target: Target, selection: Selection, *, fail_on: str = "any", observers: Sequence[runner.Observer] = ()
) -> runner.Outcome:
    """`observers` hear of the job's end after its report.html is written."""
    return runner.run(
        target.audit,
        target.folder,
        selection,
        fail_on=fail_on,
        command=target.command,
        observers=[SayWhatIsKept(), Live(), LeaveReport(), *observers],
    )
