"""Reads the two runs of a pair, decides whether its bug was caught, and prints the table."""

import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from jobrunner.records import reading
from jobrunner.records.results import Fault

from .catalog import Pair


@dataclass(frozen=True)
class Outcome:
    """`verdict` is caught, missed, not run, or unfinished. `new` are the faults that only the broken release has."""

    verdict: str
    new: list[Fault] = field(default_factory=list)
    remaining: list[Fault] = field(default_factory=list)
    secs: float = 0.0


def describe(fault: Fault) -> str:
    return f"{fault.title} [needs: {'; '.join(fault.needs)}]"


def finished(folder: Path) -> bool:
    if not (folder / reading.FILE_NAME).exists():
        return False
    return all(record.status in ("ok", "failed") for record in reading.read(folder).stages.values())


def outcome(pair: Pair, out: Path, stage: str) -> Outcome:
    folders = [audit.folder(out) for audit in pair.audits]
    if not all((folder / reading.FILE_NAME).exists() for folder in folders):
        return Outcome("not run")
    if not all(map(finished, folders)):
        return Outcome("unfinished")  # a fault that the fixed release never reached would look new
    broken, fixed = (reading.read(folder).stages[stage] for folder in folders)
    remaining_keys = {fault.key for fault in fixed.faults}
    new = [fault for fault in broken.faults if fault.key not in remaining_keys]
    sign = pair.scan_shows_as if stage == "scan" else pair.shows_as
    caught = bool(sign) and any(re.search(sign, describe(fault)) for fault in new)
    return Outcome("caught" if caught else "missed", new, fixed.faults, (broken.secs or 0) + (fixed.secs or 0))


def print_table(pairs: list[Pair], checked: dict[str, Outcome], scanned: dict[str, Outcome]) -> None:
    print("| Library | Broken → fixed | Bug | First try | Now | New faults | Remaining | Seconds | `scan` |")
    print("|---|---|---|---|---|---|---|---|---|")
    for pair in pairs:
        result = checked[pair.name]
        figures = ["", "", ""]
        if result.verdict in ("caught", "missed"):
            figures = [str(len(result.new)), str(len(result.remaining)), f"{result.secs:.0f}"]
        cells = [
            pair.library,
            f"{pair.broken} → {pair.fixed}",
            pair.bug + " (known)" * pair.known + " (GPU)" * pair.gpu,
            pair.first_try or "not run",
            result.verdict,
            *figures,
            scanned[pair.name].verdict if pair.kind == "kernels" else "",
        ]
        print(f"| {' | '.join(cells)} |")


def _rate(verdicts: list[str]) -> str:
    tried = [verdict for verdict in verdicts if verdict not in ("", "not run")]
    return f"{tried.count('caught')} of {len(tried)}"


def print_totals(pairs: list[Pair], checked: dict[str, Outcome], scanned: dict[str, Outcome]) -> None:
    print("\n| Pairs | Listed | First try | Now | `scan` |\n|---|---|---|---|---|")
    for kind in ("kernels", "optimizers"):
        for known, label in ((False, "unknown beforehand"), (True, "known")):
            group = [pair for pair in pairs if (pair.kind, pair.known) == (kind, known)]
            first_try = _rate([pair.first_try for pair in group])
            now = _rate([checked[pair.name].verdict for pair in group])
            scan = _rate([scanned[pair.name].verdict for pair in group]) if kind == "kernels" else ""
            print(f"| {kind}, {label} | {len(group)} | {first_try} | {now} | {scan} |")
    if counts := [len(result.new) for result in checked.values() if result.verdict == "caught"]:
        print(f"\nNew faults of a caught pair: median {statistics.median(counts):g}, most {max(counts)}.")


def print_faults(pair: Pair, result: Outcome, stage: str) -> None:
    print(f"\n{pair.name}, {stage}: {result.verdict}")
    for label, faults in (("new", result.new), ("remaining", result.remaining)):
        for fault in faults:
            print(f"  {label}: {describe(fault)}")
