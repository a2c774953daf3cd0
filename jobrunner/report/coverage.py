"""What a stage checked and what it left out, the same for every format."""

from typing import Any, NamedTuple

from ..base.text import number, share
from ..records.results import Record

#: The keys of a record's `info` that are shown here, and so not again with the rest.
KEYS = ("coverage", "not_covered", "unreached", "sensitivity")
SENSITIVITY_COLUMNS = ("Passed", "Sensitivity")
_USES = ("equivalence", "scan")
_LISTED_SUBJECTS = 3


class Coverage(NamedTuple):
    """`gaps` pairs some subjects with what was not covered for them."""

    columns: list[str]
    rows: list[list[str]]
    gaps: list[tuple[str, list[str]]]
    unreached: list[str]
    sensitivity: list[list[str]]


def of(record: Record) -> Coverage | None:
    """A user's stage may keep anything under these keys, so only the checker's stages are read."""
    if record.uses not in _USES:
        return None
    table = [row for row in _as_list(record.info.get("coverage")) if isinstance(row, dict)]
    every_key = dict.fromkeys(key for row in table for key in row)
    keys = [key for key in every_key if any(_cell(row.get(key)) for row in table)]
    found = Coverage(
        columns=[key.replace("_", " ").capitalize() for key in keys],
        rows=[[_cell(row.get(key)) for key in keys] for row in table],
        gaps=_gaps(record.info.get("not_covered")),
        unreached=[str(name) for name in _as_list(record.info.get("unreached"))],
        sensitivity=_sensitivity(record),
    )
    return found if any(found) else None


def other_info(record: Record) -> dict[str, Any]:
    return {key: value for key, value in record.info.items() if key not in KEYS or record.uses not in _USES}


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


def _gaps(not_covered: Any) -> list[tuple[str, list[str]]]:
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
    return list(grouped.items())
