"""The results that a run starts from: new ones, or those in its folder, fitted to the job as it is now."""

from .. import __version__
from ..base.errors import UserError
from ..records.results import Record, Results, UpstreamRecord
from .attempt import recover
from .context import RunContext


def open_results(context: RunContext, local_digest: str | None) -> Results:
    """Raises UserError if the folder holds another job's or another upstream's."""
    audit, redactor = context.audit, context.redactor
    name = redactor.text(audit.job.name)
    spec = redactor.text(audit.upstream.spec) if audit.upstream else None
    results = context.store.load() or Results(job=name, upstream=UpstreamRecord(spec=spec) if spec else None)

    held = results.upstream.spec if results.upstream else None
    has_only_moved = results.upstream and local_digest and results.upstream.local_digest == local_digest
    if results.job != name or (held != spec and not has_only_moved):
        raise UserError(
            f"{context.store.folder} holds the results of {results.job} on {held or 'no upstream'}, "
            f"not of {name} on {spec or 'no upstream'}; choose another folder with --out"
        )
    if results.upstream and spec and audit.upstream:
        results.upstream.spec, results.upstream.local_digest = spec, local_digest
        if audit.upstream.kind == "git":
            results.sha = audit.upstream.pin
        elif audit.upstream.kind == "index":
            results.upstream.version = results.upstream.version or audit.upstream.pin
    results.description = audit.job.description and redactor.text(audit.job.description)
    results.jobrunner = __version__
    _fit_records(context, results)
    return results


def _fit_records(context: RunContext, results: Results) -> None:
    steps = {step.name: step for step in context.audit.steps}
    records = results.removed_stages | results.stages
    for name, record in records.items():
        if record.status == "running":
            records[name] = recover(context, name, steps.get(name), record)
    results.stages = {name: records.pop(name, Record()) for name in steps}
    results.removed_stages = {name: record for name, record in records.items() if record.attempt}
