"""Reads the two runs of a pair, and decides whether its bug was caught."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from jobrunner.records import reading
from jobrunner.records.results import Fault, Record

from .catalog import STAGES, Pair

#: `unfinished` is a run that was stopped or crashed. The last three are a scan's: the library is plain torch, which
#: it does not record; its `check_time` ran out before it had found the bug; or it could replay no call.
Verdict = Literal["caught", "missed", "not run", "unfinished", "no kernel seen", "cut short", "not checked"]
_SAW_NO_KERNEL = "nothing was seen: the workload made no call"


@dataclass(frozen=True)
class Outcome:
    """`new` are the failures that only the broken release has, and `remaining` those of the fixed one.

    The seconds are for both releases together.
    """

    verdict: Verdict
    new: list[str] = field(default_factory=list)
    remaining: list[str] = field(default_factory=list)
    secs: float = 0.0
    cpu_secs: float = 0.0
    #: The baseline's seconds inside each of torch's two functions.
    test_secs: dict[str, float] = field(default_factory=dict)


def finished(folder: Path) -> bool:
    if not (folder / reading.FILE_NAME).exists():
        return False
    return all(record.status in ("ok", "incomplete", "failed") for record in reading.read(folder).stages.values())


def outcome(pair: Pair, out: Path, method: str) -> Outcome:
    folders = [audit.folder(out / method) for audit in pair.audits]
    if not all((folder / reading.FILE_NAME).exists() for folder in folders):
        return Outcome("not run")
    broken, fixed = (reading.read(folder).stages[STAGES[method]] for folder in folders)
    if not all(map(finished, folders)):
        result = Outcome("unfinished")  # a fault that the fixed release never reached would look new
    elif method == "check":
        result = _by_faults(broken, fixed, pair.shows_as)
    elif method == "scan":
        result = _of_scan(broken, fixed, pair.scan_shows_as)
    else:
        result = _of_baseline(broken, fixed)
    secs = sum(record.secs or 0 for record in (broken, fixed))
    cpu_secs = sum(record.usage.cpu_secs for record in (broken, fixed) if record.usage)
    return replace(result, secs=secs, cpu_secs=cpu_secs)


def _describe(fault: Fault) -> str:
    return f"{fault.title} [needs: {'; '.join(fault.needs)}]"


def _by_faults(broken: Record, fixed: Record, shows_as: str) -> Outcome:
    remaining_keys = {fault.key for fault in fixed.faults}
    new = [_describe(fault) for fault in broken.faults if fault.key not in remaining_keys]
    is_caught = bool(shows_as) and any(re.search(shows_as, fault) for fault in new)
    return Outcome("caught" if is_caught else "missed", new, [_describe(fault) for fault in fixed.faults])


def _of_scan(broken: Record, fixed: Record, shows_as: str) -> Outcome:
    if (broken.reason or "").startswith(_SAW_NO_KERNEL):
        return Outcome("no kernel seen")
    if not all("functions_checked" in record.metrics for record in (broken, fixed)):
        return Outcome("not checked")
    result = _by_faults(broken, fixed, shows_as)
    if result.verdict == "missed" and broken.cases_cut:
        return replace(result, verdict="cut short")
    return result


def _of_baseline(broken: Record, fixed: Record) -> Outcome:
    """Any test that only the fixed release passes is a catch. In the baseline's favour, nobody asks why it fails."""
    passing = {name for name, check in fixed.checks.items() if check.ok}
    new = [f"{name}: {check.detail}" for name, check in broken.failures.items() if name in passing]
    remaining = [f"{name}: {check.detail}" for name, check in fixed.failures.items()]
    test_secs = {test: metric.value + fixed.metrics[test].value for test, metric in broken.metrics.items()}
    return Outcome("caught" if new else "missed", new, remaining, test_secs=test_secs)
