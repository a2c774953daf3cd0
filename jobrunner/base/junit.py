"""The one writer of JUnit XML. Standard library only: stages use it too.

It writes only what both of the usual schemas allow: Ant's strict JUnit.xsd, and the junit-10.xsd of Jenkins.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from xml.etree.ElementTree import Element, indent, tostring

from .markup import tag
from .text import one_line

Result = Literal["passed", "failure", "error", "skipped"]


@dataclass(frozen=True)
class Case:
    """`kind` names a failure or an error more closely, as `crashed` does. A case that passed has no place for text."""

    classname: str
    name: str
    result: Result = "passed"
    message: str = ""
    body: str = ""
    kind: str = ""
    secs: float = 0.0


@dataclass(frozen=True)
class Suite:
    """`started` is a Unix time. Without `secs`, the suite took as long as its cases together."""

    name: str
    cases: Sequence[Case]
    package: str = ""
    started: float | None = None
    secs: float | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    stdout: str = ""
    stderr: str = ""


def document(suites: Sequence[Suite]) -> str:
    """To be saved as UTF-8."""
    root = tag("testsuites", (_suite(suite, index) for index, suite in enumerate(suites)))
    indent(root, " ")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(suite: Suite, index: int) -> Element:
    results = Counter(case.result for case in suite.cases)
    secs = sum(case.secs for case in suite.cases) if suite.secs is None else suite.secs
    name = suite.name.strip() or "unnamed"
    return tag(
        "testsuite",
        tag("properties", (tag("property", name=key, value=value) for key, value in suite.properties.items())),
        map(_case, suite.cases),
        tag("system-out", suite.stdout),
        tag("system-err", suite.stderr),
        name=name,
        package=suite.package or name,
        id=index,
        timestamp=time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(suite.started or 0)),
        hostname="localhost",
        tests=len(suite.cases),
        failures=results["failure"],
        errors=results["error"],
        skipped=results["skipped"],
        time=f"{secs:.3f}",
    )


def _case(case: Case) -> Element:
    outcome = None
    if case.result == "skipped":
        outcome = tag("skipped", case.body, message=one_line(case.message))
    elif case.result != "passed":
        outcome = tag(case.result, case.body, message=one_line(case.message), type=case.kind or case.result)
    return tag("testcase", outcome, classname=case.classname, name=case.name, time=f"{case.secs:.3f}")
