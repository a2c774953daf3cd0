"""Each test's outcome, saved as it happens, and read back by --resume."""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from jobrunner.api import Context
from jobrunner.base import junit
from jobrunner.sdk.events import emit

from .messages import Collection, Outcome

_OUTCOMES = "outcomes.jsonl"
_COLLECTION = "collection.json"
# Tests that took less than this in all are run again by --resume, which keeps pytest's own order.
_WORTH_CARRYING_SECS = 2.0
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
        self._ctx = ctx
        self._total = 0
        self._failing: set[str] = set()

    def expect(self, collection: Collection) -> None:
        self._total = len(collection.names) + len(collection.uncollected)
        summary = {"digest": collection.digest, "tests": len(collection.names)}
        (self._ctx.out / _COLLECTION).write_text(json.dumps(summary))

    def record(self, outcome: Outcome) -> None:
        """An outcome that nothing has confirmed."""
        earlier = self.outcomes.get(outcome.name)
        if not (earlier and earlier.failed and earlier.confirmed):
            self._save(outcome)

    def confirm(self, outcome: Outcome) -> None:
        """An outcome in pytest's own order. It replaces any other, but a confirmed failure stands."""
        earlier = self.outcomes.get(outcome.name)
        if earlier and earlier.failed and earlier.confirmed:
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

    def secs(self) -> float:
        return sum(outcome.secs for outcome in self.outcomes.values())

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


@dataclass(frozen=True)
class Unfinished:
    """What an earlier attempt got through, of the collection with this `digest`."""

    digest: str
    outcomes: dict[str, Outcome]


def read_unfinished(folder: Path) -> Unfinished | None:
    """None if it is better to start again."""
    try:
        summary = json.loads((folder / _COLLECTION).read_bytes())
        lines = (folder / _OUTCOMES).read_bytes().splitlines()
    except (OSError, ValueError):
        return None
    outcomes = {}
    for line in lines:
        with suppress(ValueError):  # the last line may be cut
            outcome = Outcome(**json.loads(line))
            outcomes[outcome.name] = outcome
    tests = [outcome for outcome in outcomes.values() if "::" in outcome.name]
    # With no test left, it stopped in a rerun or at the session's end, and going on would skip just that.
    if len(tests) >= summary["tests"] or sum(outcome.secs for outcome in tests) < _WORTH_CARRYING_SECS:
        return None
    return Unfinished(summary["digest"], outcomes)
