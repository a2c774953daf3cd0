"""Each test's outcome, saved as it happens."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from jobrunner.api import Context
from jobrunner.base import junit
from jobrunner.sdk.events import emit

from .messages import Collection, Outcome

_OUTCOMES = "outcomes.jsonl"
_UNCONFIRMED = "It has not been run in pytest's own order."
_JUNIT_RESULTS: dict[str, junit.Result] = {
    "failed": "failure",
    "error": "error",
    "skipped": "skipped",
    "xfailed": "skipped",
}


class Ledger:
    def __init__(self, ctx: Context) -> None:
        self.outcomes: dict[str, Outcome] = {}
        #: The time that tests have taken, with each repetition.
        self.secs = 0.0
        self._ctx = ctx
        self._total = 0
        self._failing: set[str] = set()

    def expect(self, collection: Collection) -> None:
        self._total = len(collection.names) + len(collection.uncollected)

    def record(self, outcome: Outcome) -> None:
        """An outcome that nothing has confirmed. Only a pass in pytest's own order clears a failure."""
        earlier = self.outcomes.get(outcome.name)
        if not (earlier and earlier.failed) or (outcome.failed and not earlier.confirmed):
            self._save(outcome)

    def confirm(self, outcome: Outcome) -> None:
        """An outcome in pytest's own order. It replaces any other, but only a crash replaces a confirmed failure."""
        earlier = self.outcomes.get(outcome.name)
        if earlier and earlier.failed and earlier.confirmed and not outcome.kind:
            return
        if earlier and earlier.failed and outcome.outcome == "passed":
            outcome = replace(earlier, outcome="flaky")
        if outcome.failed:
            print(f"\n{outcome.outcome.upper()} {outcome.name}\n{outcome.message}", file=sys.stderr)
        self._save(replace(outcome, confirmed=True))

    def forgive(self, name: str) -> None:
        self._save(replace(self.outcomes[name], outcome="xfailed"))

    def _save(self, outcome: Outcome) -> None:
        self.outcomes[outcome.name] = outcome
        self.secs += outcome.secs
        with (self._ctx.out / _OUTCOMES).open("a") as file:
            file.write(json.dumps(vars(outcome)) + "\n")
        if outcome.failed:
            self._failing.add(outcome.name)
            message = outcome.message if outcome.confirmed else f"{outcome.message}\n\n{_UNCONFIRMED}"
            emit("test", name=outcome.name, outcome=outcome.outcome, message=message, kind=outcome.kind)
        else:
            self._failing.discard(outcome.name)
            emit("test", name=outcome.name, outcome=outcome.outcome)
        self._ctx.progress(tests=f"{len(self.outcomes)}/{self._total}", failed=len(self._failing))

    def unconfirmed_failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes.values() if outcome.failed and not outcome.confirmed]

    def without_outcome(self, names: list[str]) -> list[str]:
        return [name for name in names if name not in self.outcomes]

    def write_junit(self, path: Path, started: float) -> None:
        flaky = [f"flaky: {outcome.name}" for outcome in self.outcomes.values() if outcome.outcome == "flaky"]
        cases = [_junit_case(outcome) for outcome in self.outcomes.values()]
        suite = junit.Suite("pytest", cases, started=started, stdout="\n".join(flaky))
        path.write_text(junit.document([suite]), encoding="utf-8")


def _junit_case(outcome: Outcome) -> junit.Case:
    file, _, name = outcome.name.partition("::")
    return junit.Case(
        classname=file.removesuffix(".py").replace("/", "."),
        name=name or file,
        result=_JUNIT_RESULTS.get(outcome.outcome, "passed"),
        message=outcome.headline,
        body=outcome.message,
        kind=outcome.kind or "",
        secs=outcome.secs,
    )
