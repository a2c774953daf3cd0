"""Grouping failed cases by their cause, over all variants of all the optimizers of one library."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.results import Fault, Result
from . import reproducer
from .audit import Audit
from .cases import ACCURACY_QUESTIONS, ORDINARY, Case, Habits
from .verdicts import NOT_FINITE

# An optimizer that is off at ordinary settings is off by up to this many times as much at harder ones.
_LIKE_ORDINARY = 10
_ALWAYS_LIKE_ORDINARY = 0.05
# Beside an option that is plainly wrong, an error that is this much smaller is taken for a trace of that.
_TRACE = 0.02
_LISTED = 5


@dataclass
class Failure:
    audit: Audit
    habits: Habits
    case: Case
    result: Result
    #: A smaller case with the same fault, and its result.
    shrunk: tuple[Case, Result] | None = None

    @property
    def error(self) -> float:
        return self.result.data.get("error", 0.0)


def is_like_ordinary(case: Case, result: Result, ordinary_error: float) -> bool:
    """Whether this wrong update needs no other cause than the one that makes ordinary updates wrong."""
    if result.outcome != "wrong" or case.question not in ACCURACY_QUESTIONS:
        return False
    return result.data["error"] <= max(_LIKE_ORDINARY * ordinary_error, _ALWAYS_LIKE_ORDINARY)


def _library(audit: Audit) -> str:
    where = (audit.refs["candidate"] or audit.name).rpartition(":")[0]
    return Path(where).stem if where.endswith(".py") else where.partition(".")[0] or audit.name


def _simpler_failure(failure: Failure, others: Sequence[Failure]) -> Failure | None:
    """Another wrong case of the same variant whose cause would make this one fail too."""
    case = failure.case
    is_about_accuracy = case.question in ACCURACY_QUESTIONS
    for other in others:
        if other.case.cause != ORDINARY:
            continue
        # A slip in one term is slight at ordinary settings, and plain where that term dominates.
        if (is_about_accuracy and "option" in case.where) or is_like_ordinary(case, failure.result, other.error):
            return other
    for other in others:
        if other.case.cause.key in case.explained_by:
            return other
    for other in others:
        is_a_trace_of_it = is_about_accuracy and failure.error < _TRACE * min(other.error, 1)
        if other.case.check.startswith("option/") and is_a_trace_of_it:
            return other
    return None


def _cause_key(failure: Failure, of_variant: Sequence[Failure]) -> str:
    case, result = failure.case, failure.result
    if result.outcome != "wrong":
        return f"{result.outcome} {re.sub(r'0x[0-9a-f]+|[0-9]+', 'N', result.detail)[:80]}"
    others = [other for other in of_variant if other is not failure and other.result.outcome == "wrong"]
    simpler = _simpler_failure(failure, others) if case.cause != ORDINARY else None
    return _cause_key(simpler, others) if simpler else case.cause.key


def assign_keys(of_variant: Sequence[Failure]) -> None:
    for failure in of_variant:
        cause, audit = _cause_key(failure, of_variant), failure.audit
        # Two optimizers' formulas have little in common, but a library shares the code around them.
        owner = audit.name if cause in (ORDINARY.key, "trajectory", "steps") else _library(audit)
        failure.result.fault = f"{owner}: {cause}"


def most_telling(failures: Iterable[Failure]) -> Failure:
    """Of a crash, the plainest case. Of wrong numbers, the worst among the plain cases that no other explains."""

    def rank(failure: Failure) -> tuple[Any, ...]:
        case, result = failure.case, failure.result
        if result.outcome != "wrong":
            intricacy = len(case.scenario.events), len(case.where)
            return case.cause != ORDINARY, intricacy, failure.audit.label, case.title
        is_root = (result.fault or "").endswith((case.cause.key, ORDINARY.key))
        axes = len(case.where) if case.question == "same" else 0
        return not is_root, case.question == "simulated steps", axes, -failure.error, failure.audit.label, case.title

    return min(failures, key=rank)


def _listed(words: Iterable[str]) -> str:
    distinct = sorted(set(words))
    more = f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + more


def _amount(error: float) -> str:
    if error >= 10:
        return f"{error:,.0f} times"
    if error >= 2:
        return f"{error:.1f} times"
    return f"{100 * error:.0f} %" if error >= 0.1 else f"{100 * error:.2g} %"


def _when(failure: Failure) -> str:
    if failure.case.cause.key == "sizes" and "shape" in failure.result.where:
        return f"in a parameter of shape {failure.result.where['shape']}"
    return failure.case.cause.when


def _title(failure: Failure) -> str:
    result, cause = failure.result, failure.case.cause
    if result.outcome != "wrong":
        verb = "hangs" if result.outcome == "hung" else "crashes"
        return f"it {verb} {_when(failure)}: {result.detail}".replace(" :", ":")
    if cause.title:
        has_size = failure.case.question == "same" and 0 < failure.error < math.inf
        return f"{cause.title} (the update is {_amount(failure.error)} off)" if has_size else cause.title
    if not math.isfinite(failure.error):
        return f"{NOT_FINITE} {_when(failure)}"
    return f"updates are {_amount(failure.error)} off {_when(failure)}"


def _smallest(audit: Audit, case: Case) -> str:
    scenario = case.scenario
    shapes = " and ".join(str(list(shape)) for shape in scenario.shapes)
    steps = f"{scenario.steps} step{'' if scenario.steps == 1 else 's'}"
    options = {**audit.options, **audit.candidate_options, **scenario.options, **scenario.candidate_options}
    settings = ", ".join(f"{key}={value}" for key, value in options.items())
    return ", ".join(filter(None, [f"{case.title} ({audit.label}): {steps} on {audit.dtype} {shapes}", settings]))


class Book:
    """The failures of every variant that has finished. Each fault is written anew as more is learnt of it."""

    def __init__(self) -> None:
        self._failures: dict[str, list[Failure]] = defaultdict(list)
        self._labels: dict[str, set[str]] = defaultdict(set)

    def add(self, audit: Audit, failures: Sequence[Failure]) -> list[Fault]:
        """Returns the faults that these failures belong to."""
        self._labels[audit.name].add(audit.label)
        keys = []
        for failure in failures:
            assert failure.result.fault
            self._failures[failure.result.fault].append(failure)
            keys.append(failure.result.fault)
        return [self._fault(key) for key in dict.fromkeys(keys)]

    def _fault(self, key: str) -> Fault:
        failures = self._failures[key]
        telling = most_telling(failures)
        names = {failure.audit.name for failure in failures}
        failing = {failure.audit.label for failure in failures}
        tried = {label for name in names for label in self._labels[name]}

        needs = [_when(telling).removeprefix("when ")] if telling.case.cause != ORDINARY else []
        regardless = ["which optimizer it is"] if len(names) > 1 else []
        if failing != tried:
            needs.append(f"the variant {_listed(failing)}")
        elif len(tried) > len(names):
            regardless.append("the variant")

        title = _title(telling)
        case, result = telling.shrunk or (telling.case, telling.result)
        detail = telling.result.detail
        if len({failure.case.title for failure in failures}) > 1:
            detail += f". Cases: {_listed(failure.case.title for failure in failures)}"
        return Fault(
            key=key,
            title=f"{_listed(names)}: {title}",
            severity=telling.case.cause.severity if result.outcome == "wrong" else "crash",
            checks=sorted({failure.result.check for failure in failures}),
            needs=[need for need in needs if need],
            regardless=regardless,
            smallest=_smallest(telling.audit, case),
            detail=detail,
            traceback=result.traceback,
            axes=list(dict.fromkeys(axis for failure in failures for axis in failure.result.where)),
            reproducer=reproducer.write(title, telling.audit, telling.habits, case, result),
        )
