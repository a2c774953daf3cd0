"""Which records no longer describe their stage, and why."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..base import digests
from ..base.errors import UserError
from ..job import fingerprint
from ..job.loader import Audit, Step
from ..records.results import Record, Results
from ..sources import environments
from .inputs import variables
from .inputs.signatures import Checker


def local_digest(audit: Audit) -> str | None:
    """Of the job's upstream, if that is a local folder or file."""
    if audit.upstream is None or audit.upstream.kind != "local":
        return None
    try:
        return digests.of_local(Path(audit.upstream.location))
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None


def stale_stages(audit: Audit, results: Results) -> dict[str, str]:
    """Why each stale record of these results is stale, as of now."""
    return reasons(audit, results.stages, fingerprint.fingerprints(audit, local_digest(audit)))


def reasons(audit: Audit, records: Mapping[str, Record], fingerprints: Mapping[str, str]) -> dict[str, str]:
    checker = Checker(os.path.realpath(audit.folder))
    stale: dict[str, str] = {}
    for step in audit.steps:
        record = records.get(step.name)
        if record is None or record.started is None:
            continue
        if record.fingerprint != fingerprints[step.name]:
            stale[step.name] = "its definition, the upstream or jobrunner has changed"
        elif why := changed_input(step, record, records, checker) or _stale_need(record, stale):
            stale[step.name] = why
    return stale


def changed_input(step: Step, record: Record, records: Mapping[str, Record], checker: Checker) -> str | None:
    """What differs from when the record was made, among the stages, files and variables that it used."""
    if record.inputs is None:
        return "what it read was not recorded"
    for need, seen in record.inputs.stages.items():
        now = records.get(need, Record())
        # Of a stage that only left something in the environment, the record has the fingerprint.
        if now.did_not_run or seen not in (version(now), now.fingerprint):
            return f"{need} has run again"
    if name := checker.first_change(record.inputs):
        return f"{name} has changed"
    overridden = record.settings.get("env", {})
    changed = variables.changes(record.inputs.variables, overridden, has_moved=checker.has_moved(record.inputs))
    if name := next(changed, None):
        return f"the variable {name} has changed"
    environment = record.info.get("environment") if step.uses == "install" else None
    if isinstance(environment, dict) and environments.has_changed_inputs(Path(environment["folder"])):
        return "something that it installed has changed"
    return None


def version(record: Record) -> str:
    """Changes with every attempt, but for an install of the very same things, as in a fresh container."""
    environment = record.info.get("environment") if record.uses == "install" else None
    if isinstance(environment, dict) and environment.get("identity"):
        return str(environment["identity"])
    return f"attempt {record.attempt}"


def _stale_need(record: Record, stale: Mapping[str, str]) -> str | None:
    needs = record.inputs.stages if record.inputs else {}
    return next((f"{need} is stale" for need in needs if need in stale), None)
