"""Reading pytest's reports and exceptions."""

import traceback
from pathlib import Path
from typing import Any

from .messages import Outcome

_HEADLINE_CHARS = 500
_MESSAGE_CHARS = 3000


def of_test(name: str, reports: list[Any], statement: str) -> Outcome:
    secs = round(sum(report.duration for report in reports), 4)
    for report in reports:
        if report.failed and not hasattr(report, "wasxfail"):
            return Outcome(name, "failed" if report.when == "call" else "error", _message(report), secs, statement)
    decisive = [report for report in reports if report.when == "call" or report.skipped]
    if not decisive:
        return Outcome(name, "skipped", "pytest never called it", secs)
    last = decisive[-1]  # subtests report before their parent does, and a rerun after the try that failed
    if hasattr(last, "wasxfail"):
        return Outcome(name, "xpassed" if last.passed else "xfailed", secs=secs)
    return Outcome(name, "skipped" if last.skipped else "passed", secs=secs)


def of_collector(report: Any) -> Outcome:
    """For a file or a class that gave no tests. Its name has no `::`, so that no pattern for tests matches it."""
    name = report.nodeid.replace("::", ":") or "collection"
    if report.failed:
        return Outcome(name, "error", _message(report), confirmed=True)
    return Outcome(name, "skipped")


def _message(report: Any) -> str:
    text = report.longreprtext.strip()
    return f"{_headline(report, text)[:_HEADLINE_CHARS]}\n\n{text[-_MESSAGE_CHARS:]}"


def _headline(report: Any, text: str) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message)
    lines = text.splitlines() or ["it failed"]
    errors = [line[1:].strip() for line in lines if line.startswith("E  ")]
    if errors:
        return errors[-1]
    examples = [line.partition(">>> ")[2] for line in lines if ">>> " in line]
    if examples:
        return f"DocTestFailure: {examples[-1]}"
    return lines[0] if report.when == "collect" else lines[-1]


def failing_statement(error: BaseException, test_file: Path) -> str:
    """The last line of the test's own file on the way to this error."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == str(test_file)] or frames
    return (own[-1].line or "") if own else ""


def shared_fixtures_that_raised(error: BaseException) -> dict[str, BaseException]:
    """Fixtures wider than one test whose teardown raised. pytest blames the test that happened to run last."""
    found = {}
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "finish":
            fixture: Any = frame.f_locals.get("self")
            if type(fixture).__name__ == "FixtureDef" and fixture.scope != "function":
                found[fixture.argname] = error
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            found |= shared_fixtures_that_raised(member)
    return found
