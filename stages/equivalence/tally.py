"""From the findings of many cases to a few checks with stable names."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from jobrunner.api import Context

from .findings import FAILURES, Finding
from .lanes import Task

_LISTED_CASES = 20
_SHOWN = ("worst", "error", "allowed", "stack")


class Tally:
    """A finding's data may hold `case` (its own name), `size`, and `shrunk` (a smaller try at a known failure)."""

    def __init__(self, ctx: Context, attach: Callable[[str, Finding], dict[str, Any]]) -> None:
        """`attach` saves what helps with a check's smallest failure, and returns data that names it."""
        self.ctx, self.attach = ctx, attach
        self.found: dict[str, list[tuple[str, Finding]]] = defaultdict(list)
        self._unreported: dict[str, Task] = {}
        self.cases = 0

    def add(self, task: Task, finding: Finding) -> None:
        check, case = task.check(finding.aspect), finding.data.get("case", task.name)
        if finding.data.get("shrunk") and finding.outcome not in FAILURES:
            return
        self.found[check].append((case, finding))
        self._unreported[check] = task
        with (self.ctx.out / "cases.jsonl").open("a") as file:
            row = {"check": check, "case": case, "outcome": finding.outcome, "detail": finding.detail}
            file.write(json.dumps(row) + "\n")
        self.cases += 1
        self.ctx.progress(findings=self.cases, at=check)
        if finding.outcome in FAILURES:
            self._report(check)  # at once: the stage may not live to the end of the lane

    def flush(self, tasks: Sequence[Task]) -> None:
        """Report the checks to which these tasks added."""
        for check in [check for check, task in self._unreported.items() if task in tasks]:
            self._report(check)

    def _report(self, check: str) -> None:
        del self._unreported[check]
        found = self.found[check]
        counted = [(case, finding) for case, finding in found if not finding.data.get("shrunk")]
        counts = Counter(finding.outcome for _, finding in counted)
        totals = ", ".join(f"{amount} {outcome}" for outcome, amount in counts.items())
        if failures := [(case, finding) for case, finding in found if finding.outcome in FAILURES]:
            case, smallest = min(failures, key=lambda failure: failure[1].data.get("size", math.inf))
            detail = f"{smallest.outcome}{f' at {case}' if case else ''}: {smallest.detail}"
            shown = {key: value for key, value in smallest.data.items() if key in _SHOWN}
            failing = [case for case, finding in counted if finding.outcome in FAILURES][:_LISTED_CASES]
            data: dict[str, Any] = {
                "outcome": smallest.outcome,
                "case": case,
                "failing": failing,
                **shown,
                **self.attach(check, smallest),
            }
            self.ctx.check(check, False, f"{detail} (cases: {totals})" if len(counted) > 1 else detail, **data)
            return
        # What was not judged is what a reader most needs to hear about.
        case, example = next((pair for pair in counted if pair[1].outcome != "passed"), counted[0])
        if len(counted) == 1:
            detail = example.detail if example.outcome == "passed" else f"{example.outcome}: {example.detail}"
        else:
            detail = f"cases: {totals}" + ("" if example.outcome == "passed" else f"; {case}: {example.detail}")
        self.ctx.check(check, True, detail, **({} if counts["passed"] else {"unjudged": example.outcome}))

    def findings(self, prefix: str) -> list[Finding]:
        return [finding for check, found in self.found.items() if check.startswith(prefix) for _, finding in found]
