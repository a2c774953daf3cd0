"""Saying what is about to run, before any of it does."""

import os
from collections.abc import Iterator

from ..base import machine
from ..base.redact import Redactor
from ..base.text import count, some
from ..job.loader import Step
from ..records.recipe import JOB_FILE
from ..records.results import Record
from ..report import facts, terminal
from ..run.inputs import variables
from . import finding
from .preparing import Prepared
from .received import Received

_LISTED_FILES = 30


def announce(received: Received, prepared: Prepared, redactor: Redactor) -> None:
    results, audit = received.results, prepared.audit
    steps = [step for step in audit.steps if step.name in prepared.stages]
    terminal.say(f"Reproducing {results.job}, as it ran on {facts.date(results.started)}.")
    code = [["job", str(received.folder / JOB_FILE)]]
    code += [["upstream", audit.upstream.spec]] if audit.upstream else []
    code += [[step.name, _what_it_runs(step, received)] for step in steps]
    code += [["", path] for path in _code_files(received, prepared)]
    sections = {
        "This code will run, with your rights:": code,
        "Files from this machine:": [[os.path.basename(name), str(path)] for name, path in prepared.found.items()],
        "This machine differs from the record:": list(_machine(received, prepared)),
        "Take note:": [[note] for note in dict.fromkeys((*prepared.notes, *_notes(received, steps)))],
    }
    for title, rows in sections.items():
        if rows:
            more = [[*[""] * (len(rows[0]) - 1), f"and {len(rows) - _LISTED_FILES:,} more"]]
            terminal.say(f"\n{title}")
            is_cut = len(rows) > _LISTED_FILES and rows is not code
            terminal.table(redactor.value(rows[:_LISTED_FILES] + more if is_cut else rows))
    terminal.say()


def _what_it_runs(step: Step, received: Received) -> str:
    command = step.stage.run or (step.params.get("run") if step.is_builtin else None)
    if command:
        return f"$ {command}"
    if locks := received.of_stage(step.name).locks:
        return f"the packages in {' and '.join(str(received.folder / name) for name in reversed(locks))}"
    return f"jobrunner's own `{step.uses}` stage" if step.is_builtin else str(step.uses)


def _code_files(received: Received, prepared: Prepared) -> list[str]:
    files = [used for stage in prepared.stages for used in received.of_stage(stage).files.values()]
    kept = sorted({used.kept_as for used in files if used.kind == "code"})
    listed = [str(received.folder / name) for name in kept[:_LISTED_FILES]]
    return listed + ([f"and {count(len(kept) - len(listed), 'more file')} there"] if kept[_LISTED_FILES:] else [])


def _machine(received: Received, prepared: Prepared) -> Iterator[list[str]]:
    then, now = facts.machine(received.results), machine.describe()
    for what in {**then, **now}:
        if then.get(what) != now.get(what):
            yield [what, f"{then.get(what, 'none')} → {now.get(what, 'none')}"]
    for name, version in facts.packages([received.results.stages[stage] for stage in prepared.stages]).items():
        if (here := finding.version_of(name)) != version:
            yield [name, f"{version} → {here}"]


def _notes(received: Received, steps: list[Step]) -> Iterator[str]:
    records: list[Record] = [received.results.stages[step.name] for step in steps]
    changed: set[str] = set()
    inherited: dict[str, str] = {}
    for step, record in zip(steps, records, strict=True):
        inherited |= received.of_stage(step.name).variables
        given = {*step.stage.env, *received.recipe.secrets}
        changed |= (
            set(variables.changes(record.inputs.variables if record.inputs else {}, given, has_moved=True)) - given
        )
        if record.environment_change in ("altered", "added packages"):
            yield f"{step.name} changed its environment itself, and what it installed is not locked"
    if inherited:
        yield f"as in that run: {' '.join(f'{name}={value}' for name, value in inherited.items())}"
    if changed:
        yield f"these variables are not as that run had them: {some(sorted(changed), 12)}"
