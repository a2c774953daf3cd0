"""Each test's outcome, saved as it happens."""

import json
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from jobrunner.api import Context
from jobrunner.base.text import inert
from jobrunner.sdk.events import emit

FILE_NAME = "outcomes.jsonl"


@dataclass(frozen=True)
class Outcome:
    """A failure `under_load` does not count until the test has run again alone."""

    name: str
    outcome: str
    message: str = ""
    secs: float = 0.0
    under_load: bool = False

    @property
    def failed(self) -> bool:
        return self.outcome in ("failed", "error")


class Ledger:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.outcomes: dict[str, Outcome] = {}
        self.total = 0
        self._failing: set[str] = set()
        if ctx.previous and (ctx.previous / FILE_NAME).exists():
            for line in (ctx.previous / FILE_NAME).read_bytes().splitlines():
                with suppress(ValueError):  # the last line may be cut
                    self._save(Outcome(**json.loads(line)))
            ctx.note(f"{len(self.outcomes):,} outcomes are carried over from the attempt before")

    def record(self, outcome: Outcome) -> None:
        earlier = self.outcomes.get(outcome.name)
        if earlier and earlier.under_load and not outcome.failed:
            # Only a pass clears a failure; a skip shows nothing.
            cleared = outcome.outcome in ("passed", "xpassed")
            outcome = replace(earlier, outcome="flaky" if cleared else earlier.outcome, under_load=False)
        if outcome.failed and not outcome.under_load:
            print(f"\n{outcome.outcome.upper()} {outcome.name}\n{outcome.message}", file=sys.stderr)
        self._save(outcome)
        self.ctx.progress(tests=f"{len(self.outcomes)}/{self.total}", failed=len(self._failing))

    def _save(self, outcome: Outcome) -> None:
        self.outcomes[outcome.name] = outcome
        (self._failing.add if outcome.failed else self._failing.discard)(outcome.name)
        with (self.ctx.out / FILE_NAME).open("a") as file:
            file.write(json.dumps(asdict(outcome)) + "\n")
        message = f"under load, and not yet rerun alone: {outcome.message}" if outcome.under_load else outcome.message
        emit("test", name=outcome.name, outcome=outcome.outcome, message=message)

    def counts(self) -> Counter[str]:
        return Counter(outcome.outcome for outcome in self.outcomes.values())

    def write_junit(self, path: Path) -> None:
        counts = self.counts()
        totals = {
            "tests": len(self.outcomes),
            "failures": counts["failed"],
            "errors": counts["error"],
            "skipped": counts["skipped"] + counts["xfailed"],
        }
        suites = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(suites, "testsuite", {key: str(n) for key, n in totals.items()}, name="pytest")
        tags = {
            "failed": "failure",
            "error": "error",
            "skipped": "skipped",
            "xfailed": "skipped",
            "flaky": "flakyFailure",
        }
        for outcome in self.outcomes.values():
            file, _, name = inert(outcome.name).partition("::")
            module = file.removesuffix(".py").replace("/", ".")
            case = ElementTree.SubElement(
                suite, "testcase", classname=module, name=name or file, time=str(outcome.secs)
            )
            if tag := tags.get(outcome.outcome):
                text = inert(outcome.message)
                ElementTree.SubElement(case, tag, message=text.partition("\n")[0]).text = text
        ElementTree.ElementTree(suites).write(path, encoding="utf-8", xml_declaration=True)
