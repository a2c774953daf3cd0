"""A run's faults in order and in words, the same for every format."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..base.text import count, one_line, some
from ..records import grouping
from ..records.results import SEVERITIES, Fault, Record, Results

SEVERITY_WORDS = {"wrong": "wrong result", "crash": "crash", "contract": "broken contract"}
_REPRODUCER_BYTES = 64 << 10
_YAML_WORDS = ("true", "false", "null", "none", "yes", "no", "on", "off", "nan", "inf", "infinity")


@dataclass(frozen=True)
class Ranked:
    """`number` is the fault's place among all of its run's, and is the same in every format."""

    number: int
    stage: str
    record: Record
    fault: Fault

    @property
    def place(self) -> str:
        return f"{self.stage} (stale)" if self.record.stale else self.stage


def ranked(results: Results) -> list[Ranked]:
    """New ones before known ones, and the worst first in each."""
    every = [(name, record, fault) for name, record in results.stages.items() for fault in grouping.faults(record)]
    every.sort(key=lambda each: (bool(each[2].known), SEVERITIES.index(each[2].severity)))
    return [Ranked(number, *each) for number, each in enumerate(every, 1)]


def split(every: list[Ranked]) -> tuple[list[Ranked], list[Ranked]]:
    """The new ones, and the known ones."""
    return [each for each in every if not each.fault.known], [each for each in every if each.fault.known]


def particulars(fault: Fault) -> dict[str, str]:
    """What its title leaves out, by heading."""
    found = {
        "Known": fault.known or "",
        "Needs": "; ".join(fault.needs),
        "Regardless of": "; ".join(fault.regardless),
        "Smallest case": fault.smallest,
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


def known_entries(each: Ranked) -> str:
    """The `known:` block that would accept the fault and nothing else, to paste into its stage. May be empty."""
    if each.fault.known or not each.fault.accept:
        return ""
    taken = {pattern for other in each.record.faults if other is not each.fault for pattern in other.accept}
    if isinstance(given := each.record.settings.get("known"), dict):
        taken.update(given)
    lines = ["known:"]
    for pattern, entry in each.fault.accept.items():
        key = json.dumps(pattern, ensure_ascii=False)
        if pattern in taken:
            lines += [f"  {key}:  # entries that share a pattern go in one list", f"    - {_flow(entry)}"]
        else:
            lines.append(f"  {key}: {_flow(entry)}")
    return "\n".join(lines)


def _flow(value: Any) -> str:
    """One line of YAML. It is JSON, which YAML includes, without the quotes that a plain word does not need."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and value.isascii() and value.isidentifier() and value.lower() not in _YAML_WORDS:
        return value
    return json.dumps(value, ensure_ascii=False)


def reproducer_data(each: Ranked) -> list[str]:
    """The files that the reproducer reads, which have its name with another ending."""
    script = each.fault.reproducer
    if not script:
        return []
    stem = script.rpartition(".")[0]
    return [file for file in each.record.artifacts if file != script and file.rpartition(".")[0] == stem]


def reproducer_text(fault: Fault, folder: Path | None) -> str | None:
    """None unless the file is in the results folder: results from elsewhere must not put other files into a report."""
    if folder is None or not fault.reproducer:
        return None
    try:
        path = (folder / fault.reproducer).resolve()
        if not path.is_relative_to(folder.resolve()) or not path.is_file() or path.stat().st_size > _REPRODUCER_BYTES:
            return None
        return path.read_text(encoding="utf-8", errors="replace")
    except (OSError, ValueError, RuntimeError):  # a null byte in the name; a loop of links
        return None
