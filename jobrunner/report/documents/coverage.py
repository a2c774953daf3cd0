"""What a stage of the checker covered, and what it left out."""

from collections.abc import Iterator
from typing import Any

from ...base.text import count, number, share
from ...records.results import CHECKER_STAGES, Record
from ..blocks import Block, Fold, Level, Table

#: The keys of a record's `info` that are shown here, and so not again with the rest.
_KEYS = ("coverage", "not_covered", "unreached", "sensitivity")
_COLUMNS = {"relations_held": "Checks passed", "unjudged": "No answer"}
_LISTED_SUBJECTS = 3
_UNFOLDED_ROWS = 15


def of_stage(name: str, record: Record) -> Iterator[Block]:
    """A user's stage may keep anything under these keys, so only the checker's stages are read."""
    if record.uses not in CHECKER_STAGES:
        return
    listed = [row for row in _as_list(record.info.get("coverage")) if isinstance(row, dict)]
    keys = list(dict.fromkeys(key for row in listed for key in row))
    columns = [_COLUMNS.get(key) or key.replace("_", " ").capitalize() for key in keys]
    rows = [[_cell(row.get(key)) for key in keys] for row in listed]
    yield _folded(f"Covered by {name}", Table(columns, rows, "coverage", needs_labels=True))
    gaps = _gaps(record.info.get("not_covered"))
    yield _folded(f"Not covered by {name}", Table(("Subjects", "Not covered"), gaps, "gaps"))
    if unreached := [str(each) for each in _as_list(record.info.get("unreached"))]:
        yield Fold(f"Never called in {name} ({len(unreached):,})", [Table(("Name",), [[", ".join(unreached)]])])
    passed = Table(("Passed", "Sensitivity"), _sensitivity(record), "gaps")
    yield _folded(f"Sensitivity of {name}", passed, Level.SUMMARY)


def _folded(title: str, table: Table, level: Level = Level.CONTEXT) -> Fold:
    return Fold(
        f"{title} ({count(len(table.rows), 'row')})", [table], level=level, is_open=len(table.rows) <= _UNFOLDED_ROWS
    )


def other_info(record: Record) -> dict[str, Any]:
    return {key: value for key, value in record.info.items() if key not in _KEYS or record.uses not in CHECKER_STAGES}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, dict):
        return ", ".join(f"{key} {_cell(item)}" for key, item in value.items())
    return number(value, 3) if isinstance(value, int | float) else str(value)


def _sensitivity(record: Record) -> list[list[str]]:
    """Of the subjects that passed. A kernel's check is `aspect/subject/…`."""
    by_subject = record.info.get("sensitivity")
    if not isinstance(by_subject, dict):
        return []
    failing = [name.partition("/")[2] + "/" for name in record.failures]
    rows = []
    for subject, errors in by_subject.items():
        has_passed = subject not in record.unjudged and not any(name.startswith(f"{subject}/") for name in failing)
        if has_passed and isinstance(errors, dict):
            seen = [f"{share(error)} in {dtype}" for dtype, error in errors.items() if isinstance(error, int | float)]
            rows += [[subject, f"would have seen an error of {', '.join(seen)}"]] if seen else []
    return rows


def _gaps(not_covered: Any) -> list[list[str]]:
    """Each phrase stands once, with all the subjects that share it: most are true of every subject."""
    if not isinstance(not_covered, dict):
        return []
    subjects_by_phrase: dict[str, list[str]] = {}
    for subject, phrases in not_covered.items():
        for phrase in dict.fromkeys(map(str, _as_list(phrases))):
            subjects_by_phrase.setdefault(phrase, []).append(subject)
    grouped: dict[str, list[str]] = {}
    for phrase, subjects in sorted(subjects_by_phrase.items(), key=lambda item: -len(item[1])):
        is_everyone = len(subjects) == len(not_covered) > _LISTED_SUBJECTS
        grouped.setdefault(f"all {len(subjects)}" if is_everyone else ", ".join(subjects), []).append(phrase)
    return [[subjects, "; ".join(phrases)] for subjects, phrases in grouped.items()]
