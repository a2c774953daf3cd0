"""A run as JUnit XML, for a CI system."""

from collections.abc import Iterator
from dataclasses import replace

from ..base.junit import Case, Result, Suite, document
from ..compare import outcomes
from ..records.results import Record, Results
from . import faults, unchecked
from .faults import Ranked

# Any other state, such as `crashed`, `timeout` or `blocked`, is an error.
_RESULTS: dict[str, Result] = {
    **dict.fromkeys(("ok", *outcomes.PASSING), "passed"),
    **dict.fromkeys(("skipped", "xfailed", "known", "unjudged"), "skipped"),
    "failed": "failure",
}


def of_run(results: Results) -> str:
    """A suite of the faults and one of the verdict's limits, if there are any, and then one for each stage."""
    suites = []
    if ranked := faults.ranked(results):
        cases = [_fault_case(f"{results.job}.faults", each) for each in ranked]
        suites.append(Suite("faults", cases, package=results.job, started=results.started))
    if caveats := unchecked.caveats(results):
        cases = [
            Case(f"{results.job}.limits", f"{heading}: {text}", "skipped", text) for heading, text in caveats.items()
        ]
        suites.append(Suite("limits", cases, package=results.job, started=results.started))
    for name, record in results.stages.items():
        cases = list(_stage_cases(f"{results.job}.{name}", name, record))
        if record.stale:
            cases = list(map(_as_stale, cases))
        started = record.started or results.started
        suites.append(Suite(name, cases, results.job, started, record.secs, properties=record.machine))
    return document(suites)


def _fault_case(classname: str, each: Ranked) -> Case:
    fault = each.fault
    lines = [f"{heading}: {text}" for heading, text in faults.particulars(fault).items()]
    lines.append(f"Fails in {each.place}, {faults.failing(fault)}")
    if fault.reproducer:
        lines.append(f"Reproducer: {fault.reproducer}")
    body = "\n\n".join(filter(None, ("\n".join(lines), fault.traceback.rstrip())))
    name = f"{each.stage}: {fault.title}"
    if fault.known:
        return Case(classname, name, "skipped", f"known: {fault.known}", body)
    return Case(classname, name, "failure", fault.title + faults.rarity(fault), body, kind=fault.severity)


def _stage_cases(classname: str, stage: str, record: Record) -> Iterator[Case]:
    rerun = f"rerun: {record.rerun}" if record.rerun else ""
    body = "\n\n".join(filter(None, (record.stderr, record.stacks, rerun)))
    result = _RESULTS.get(record.status, "error")
    yield Case(
        classname, f"stage {stage}", result, record.reason or record.status, body, record.status, record.secs or 0
    )
    for judged in (outcomes.checks(record), outcomes.tests(record)):
        for name, state in judged.states.items():
            check = judged.explained.get(name)
            detail = check.detail if check else ""
            message = f"known: {check.known}" if check and check.known else detail
            yield Case(classname, name, _RESULTS.get(state, "error"), message or state, detail, state)


def _as_stale(case: Case) -> Case:
    if case.result != "passed":
        return case
    return replace(case, result="skipped", message="stale: the stage has changed since it ran", body="")
