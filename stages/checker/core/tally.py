"""From the results of many cases to a few checks with stable names."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from jobrunner.base import digests

from .results import Result

_LISTED_CASES = 20
_MESSAGE_CHARS = 200


@dataclass(frozen=True)
class Check:
    ok: bool
    detail: str
    data: dict[str, Any] = field(default_factory=dict)


def checks(results: Iterable[Result]) -> dict[str, Check]:
    by_check = defaultdict(list)
    for result in results:
        by_check[result.check].append(result)
    return {name: summarise(found) for name, found in sorted(by_check.items())}


def summarise(results: list[Result]) -> Check:
    """The results of one check. It lists the cases that passed, so that `compare` knows them from those never run."""
    check = _summarise(results)
    if "unjudged" not in check.data and any(result.case or result.where for result in results):
        check.data["passed"] = " ".join(sorted({_id(result) for result in results if result.outcome == "passed"}))
    return check


def _id(result: Result) -> str:
    return digests.of_value(result.case)[:6]


def _summarise(results: list[Result]) -> Check:
    counts = Counter(result.outcome for result in results)
    totals = ", ".join(f"{amount} {outcome}" for outcome, amount in sorted(counts.items()))
    failures = sorted((result for result in results if result.failed), key=lambda result: (result.size, result.case))
    if failures:
        return _failed(failures, f" (cases: {totals})" if len(results) > 1 else "")

    # What was not judged is what a reader most needs to hear about.
    example = next((result for result in results if result.outcome != "passed"), results[0])
    if len(results) == 1:
        detail = example.detail if example.outcome == "passed" else f"{example.outcome}: {example.detail}"
    elif example.outcome == "passed":
        detail = f"cases: {totals}"
    else:
        detail = f"cases: {totals}; {example.case}: {example.detail}"
    if not counts["passed"]:
        return Check(True, detail, {"unjudged": example.outcome})
    return Check(True, detail, {"not_run": counts["not run"]} if counts["not run"] else {})


def _failed(failures: list[Result], totals: str) -> Check:
    smallest = failures[0]
    place = f" at {smallest.case}" if smallest.case else ""
    data: dict[str, Any] = {"outcome": smallest.outcome}
    if smallest.case:
        data |= {"case": smallest.case, "failing": [failure.case for failure in failures[:_LISTED_CASES]]}
    data |= {**smallest.data, "failures": [_as_failure(failure) for failure in failures]}
    return Check(False, f"{smallest.outcome}{place}: {smallest.detail}{totals}", data)


def _as_failure(result: Result) -> dict[str, Any]:
    message = result.detail[:_MESSAGE_CHARS]
    failure: dict[str, Any] = {
        "outcome": result.outcome,
        "where": result.where,
        "message": message,
        "fault": result.fault,
    }
    failure["id"] = _id(result)
    failure |= {key: value for key, value in (("exception", result.exception), ("erratic", result.is_erratic)) if value}
    errors = {
        tensor: float(f"{error:.3g}") if math.isfinite(error) else math.inf for tensor, error in result.errors.items()
    }
    return failure | ({"errors": errors} if errors and result.outcome == "wrong" else {})
