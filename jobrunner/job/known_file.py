"""Reading a file of known faults: for each stage's name, what that stage's own `known` key could hold."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..base.errors import UserError
from . import yamlfile
from .problems import Problems
from .spec import Known, KnownEntries

ByStage = dict[str, dict[str, list[Known]]]


def read(path: Path) -> ByStage:
    """Raises UserError with every problem found."""
    shown = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    document, unreadable = yamlfile.read(path, shown)
    stages = {} if document is None else document
    if not isinstance(stages, dict) or not all(isinstance(each, dict | None) for each in stages.values()):
        raise UserError(f"{shown}: this is not a file of known faults, which lists `known` entries under stages' names")
    problems = Problems(shown, stages)
    for error in unreadable:
        problems.at(error.line or 1, str(error))
    by_stage: ByStage = {}
    for stage, known in stages.items():
        try:
            by_stage[stage] = TypeAdapter(dict[str, KnownEntries]).validate_python(known or {})
        except ValidationError as error:
            problems.add_invalid([stage], dict[str, list[Known]], error)
    problems.raise_any()
    return by_stage
