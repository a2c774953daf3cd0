"""JUnit XML for a CI system."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, indent, tostring

from ..base.markup import tag
from ..base.text import one_line
from ..compare import Comparison, outcomes
from ..records.results import Check, Record, Results
from . import changes

_CHILDREN = {
    **dict.fromkeys(("ok", "passed", "flaky", "xpassed")),
    **dict.fromkeys(("skipped", "xfailed", "known", "unjudged"), "skipped"),
    "failed": "failure",
}


def of_run(results: Results) -> str:
    suites = [
        _totalled("testsuite", name, list(_cases(f"{results.job}.{name}", name, record)), time=record.secs)
        for name, record in results.stages.items()
    ]
    return _document(results.job, suites)


def _cases(group: str, stage: str, record: Record) -> Iterator[Element]:
    def case(name: str, state: str, message: str, body: str, secs: float | None = None) -> Element:
        child = _CHILDREN.get(state, "error")
        if child is None and record.stale:
            child, message, body = "skipped", "stale: the stage has changed since it ran", ""
        outcome = tag(child, body, message=one_line(message or state), type=state) if child else None
        return tag("testcase", outcome, classname=group, name=name, time=secs)

    def judged(name: str, state: str, check: Check | None) -> Element:
        detail = check.detail if check else ""
        return case(name, state, f"known: {check.known}" if check and check.known else detail, detail)

    rerun = f"rerun: {record.rerun}" if record.rerun else ""
    body = "\n\n".join(filter(None, (record.stderr, record.stacks, rerun)))
    yield case(f"stage {stage}", record.status, record.reason or "", body, record.secs)
    for name, state in outcomes.check_states(record).items():
        yield judged(name, state, record.checks[name])
    for name, state in outcomes.test_states(record).items():
        yield judged(name, state, record.tests.failures.get(name) if record.tests else None)


def of_comparisons(comparisons: Sequence[Comparison]) -> str:
    """A case for each stage and for each change that matters. Only regressions fail."""
    suites = []
    for comparison in comparisons:
        pair, cases = changes.pair(comparison), []
        listed = comparison.having("regression", "fixed", "better", "not compared")
        for change in listed:
            child = {"regression": "failure", "not compared": "skipped"}.get(change.effect)
            outcome = child and tag(child, change.detail, message=f"{change.before} → {change.after}")
            name = f"{change.kind} {change.name}"
            cases.append(tag("testcase", outcome, classname=f"{pair}.{change.stage}", name=name))
        touched = {change.stage for change in listed}
        cases += [
            tag("testcase", classname=f"{pair}.{stage}", name="no regression")
            for stage, record in comparison.new.results.stages.items()
            if stage not in touched and record.secs is not None
        ]
        suite = _totalled("testsuite", pair, cases)
        differences = ("  ".join(row) for row in changes.difference_rows(comparison))
        suite.append(tag("system-out", "\n".join([changes.verdict(comparison), *differences])))
        suites.append(suite)
    return _document("compare", suites)


def _totalled(kind: str, name: str, children: Sequence[Element], **attributes: object) -> Element:
    element = tag(kind, children, name=name, **attributes)
    for total, counted in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(total, str(sum(1 for _ in element.iter(counted))))
    return element


def _document(name: str, suites: Sequence[Element]) -> str:
    root = _totalled("testsuites", name, suites)
    indent(root, " ")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
