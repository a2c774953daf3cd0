"""A run's faults in order and in words, the same for every format."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import UserError
from ..base.text import count, one_line, some
from ..records import grouping
from ..records.results import CHECKER_STAGES, Fault, Record, Results

_SEVERITY_WORDS = {"wrong": "wrong result", "crash": "crash", "contract": "broken contract"}
_WHY_NO_REPRODUCER: dict[str | None, str] = {
    **dict.fromkeys(CHECKER_STAGES, "no script could be written; the stage's notes may say why"),
    "pytest": "its failing tests show it",
    "diff": "it takes both sides to show it",
}
_REPRODUCER_BYTES = 64 << 10


@dataclass(frozen=True)
class Ranked:
    """`number` is the fault's place among all of its run's, and is the same in every format."""

    number: int
    stage: str
    record: Record
    fault: Fault
    #: The same exception of the job's code, or the same lack of memory, in later stages.
    repeats: list["Ranked"] = field(default_factory=list)

    @property
    def in_each_stage(self) -> list["Ranked"]:
        return [self, *self.repeats]

    @property
    def place(self) -> str:
        remarks = [f"found by attempt {self.fault.attempt}"] if self.fault.attempt else []
        remarks += ["stale"] if self.is_stale else []
        own = f"{self.stage} ({', '.join(remarks)})" if remarks else self.stage
        return " and ".join([own, *(each.place for each in self.repeats)])

    @property
    def is_stale(self) -> bool:
        return self.record.stale or self.fault.stale


def of_record(record: Record) -> list[Fault]:
    return [*grouping.faults(record), *record.earlier_faults]


def ranked(results: Results) -> list[Ranked]:
    """New ones before known ones, and the worst first in each."""
    every = [(name, record, fault) for name, record in results.stages.items() for fault in of_record(record)]
    every.sort(key=lambda each: (bool(each[2].known), each[2].rank))
    found: dict[object, Ranked] = {}
    for position, (stage, record, fault) in enumerate(every):
        identity = (fault.title, fault.location, bool(fault.known)) if fault.origin else position
        if first := found.get(identity):
            first.repeats.append(Ranked(first.number, stage, record, fault))
        else:
            found[identity] = Ranked(len(found) + 1, stage, record, fault)
    return list(found.values())


def numbered(results: Results, numbers: Sequence[int]) -> list[Ranked]:
    """The faults that `--fault` names."""
    every = ranked(results)
    for number in numbers:
        if not 1 <= number <= len(every):
            raise UserError(
                f"--fault {number}: the run has {count(len(every), 'fault')}; `jobrunner show` numbers them"
            )
    return [each for each in every if each.number in numbers]


def split(every: list[Ranked]) -> tuple[list[Ranked], list[Ranked]]:
    """The new ones, and the known ones."""
    return [each for each in every if not each.fault.known], [each for each in every if each.fault.known]


def tally(listed: Sequence[Fault]) -> str:
    """`4 new, 5 known faults`. Where none is known, none is called new."""
    known = sum(bool(fault.known) for fault in listed)
    new = len(listed) - known
    return f"{new:,} new, {known:,} known faults" if known else count(new, "fault")


def by_rare_cause(listed: Sequence[Ranked]) -> list[list[Ranked]]:
    """Those that one rare condition sets off are together, in the place of the first."""
    groups: dict[str | int, list[Ranked]] = {}
    for each in listed:
        groups.setdefault(each.fault.rare_condition or each.number, []).append(each)
    return list(groups.values())


def severity(fault: Fault) -> str:
    return _SEVERITY_WORDS[fault.severity] + rarity(fault)


def rarity(fault: Fault) -> str:
    return " (rare)" if fault.reach == "rare" else ""


def brief(fault: Fault, most: int = 400) -> str:
    """Its title and location, for a list that has no room for its particulars."""
    return one_line(fault.title, most) + (f" (at {one_line(fault.location)})" if fault.location else "")


def particulars(fault: Fault) -> dict[str, str]:
    """What its title leaves out, by heading."""
    found = {
        "Known": fault.known or "",
        "Location": fault.location or "",
        "Needs": "; ".join(fault.needs),
        "Regardless of": "; ".join(fault.regardless),
        "Smallest case": fault.smallest,
        **fault.evidence,
        "Detail": "" if _repeats_the_title(fault) else fault.detail.strip(),
    }
    return {heading: text for heading, text in found.items() if text}


def _repeats_the_title(fault: Fault) -> bool:
    return one_line(fault.detail, 4000) in one_line(fault.title, 4000)


def noun(fault: Fault) -> str:
    return "test" if fault.checks and all("::" in name for name in fault.checks) else "check"


def failing(fault: Fault) -> str:
    """`25 checks: a, b and 23 more`."""
    return f"{count(len(fault.checks), noun(fault))}: {some(fault.checks, 2)}"


def why_no_reproducer(each: Ranked) -> str:
    return each.fault.why_no_reproducer or _WHY_NO_REPRODUCER.get(each.record.uses, "this kind of stage writes none")


def reproducer_data(each: Ranked) -> list[str]:
    """The files that the reproducer reads, which have its name with another ending."""
    script = each.fault.reproducer
    if not script:
        return []
    stem = script.rpartition(".")[0]
    return [file for file in each.record.artifacts if file != script and file.rpartition(".")[0] == stem]


def reproducer_path(fault: Fault, folder: Path | None) -> Path | None:
    """None unless the file is in the results folder: results from elsewhere must not put other files into a report."""
    if folder is None or not fault.reproducer:
        return None
    try:
        path = (folder / fault.reproducer).resolve()
        return path if path.is_relative_to(folder.resolve()) and path.is_file() else None
    except (OSError, ValueError, RuntimeError):  # a null byte in the name; a loop of links
        return None


def reproducer_text(fault: Fault, folder: Path | None) -> str | None:
    path = reproducer_path(fault, folder)
    with suppress(OSError):
        if path and path.stat().st_size <= _REPRODUCER_BYTES:
            return path.read_text(encoding="utf-8", errors="replace")
    return None
