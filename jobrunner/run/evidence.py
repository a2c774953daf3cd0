"""What a stage has reported so far, gathered line by line and within bounds."""

import json
import math
import statistics
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from ..base import limits, quantities
from ..base.names import flattened
from ..base.redact import Redactor
from ..records.metrics import Chart, Metric
from ..records.results import FAILING_TESTS, Check, FailureKind, Fault
from .histories import Histories
from .parts import Parts

_DETAIL_CHARS = 4000
_SHORT_DETAIL_CHARS = 300
_KINDS_GRAVEST_FIRST: tuple[FailureKind, ...] = ("crashed", "hung", "wrong")
_NOT_FINITE = ("nan", "inf", "-nan", "-inf", "+inf", "infinity", "-infinity")


class Evidence:
    def __init__(self, redactor: Redactor, journal: Callable[[bytes], None] = lambda _: None) -> None:
        """`journal` gets each event that is kept, redacted, so that it outlives the runner."""
        self.checks: dict[str, Check] = {}
        #: For each figure that was ever not a finite number, how it first showed.
        self.not_finite: dict[str, str] = {}
        self.charts: dict[str, Chart] = {}
        self.tests: dict[str, str] = {}
        self.failing_tests: dict[str, Check] = {}
        self.faults: dict[str, Fault] = {}
        self.parts = Parts()
        self.sketches: dict[str, str] = {}
        self.info: dict[str, Any] = {}
        self.notes: list[str] = []
        self.progress: dict[str, Any] = {}
        self.end: tuple[str, str] | None = None
        #: Grows with each report of a failing check, a failing test or a fault.
        self.failures_heard = 0
        #: Why these reports cannot be trusted to be whole.
        self.refusal: str | None = None
        self._redactor, self._journal = redactor, journal
        self._sizes: dict[tuple[str, ...], int] = {}
        self._size = 0
        self._metrics: dict[str, Metric] = {}
        self._histories = Histories()
        self._unpacked: set[str] = set()

    @property
    def metrics(self) -> dict[str, Metric]:
        # Packing a history takes time, so it is done here and not at each report.
        while self._unpacked:
            name = self._unpacked.pop()
            self._metrics[name] = self._histories.attached_to(name, self._metrics[name])
        return self._metrics

    def take_event(self, line: bytes) -> None:
        if (fields := self._decode(line, "the stage's reports")) is not None:
            self._add(fields.pop("event", None), fields)

    def take_metrics(self, line: bytes, source: str) -> None:
        """One JSON object from a script. Nested keys are joined with dots; what is not a number becomes info."""
        for name, value in flattened(self._decode(line, source) or {}):
            if _is_number(value):
                self._add("metric", {"name": name, "value": _float(value)})
            elif isinstance(value, list) and value and all(map(_is_number, value)):
                samples = [_float(sample) for sample in value]
                middle = statistics.median(samples) if all(map(math.isfinite, samples)) else math.nan
                self._add("metric", {"name": name, "value": middle, "samples": samples})
            else:
                self._add("not_a_metric", {"name": name, "value": value})
            if _is_number(value) and (len(self.progress) < 8 or name in self.progress):
                self.progress[self._redactor.text(name)] = self._redactor.value(value)

    def _decode(self, line: bytes, source: str) -> dict[str, Any] | None:
        if len(line) > limits.REPORT_LINE_BYTES:
            self._refuse(f"a line of {source} is longer than {limits.REPORT_LINE_BYTES >> 20} MiB")
            return None
        try:
            fields = json.loads(line)
            if isinstance(fields, dict) and _depth(fields) <= limits.JOB_NESTING:
                return fields
        except (ValueError, RecursionError):
            pass
        shown = self._redactor.data(line)[:80].decode(errors="replace")
        self._refuse(f"a line of {source} is not one JSON object: {shown!r}")
        return None

    def _refuse(self, why: str) -> None:
        self.refusal = self.refusal or why

    def _add(self, event: Any, fields: dict[str, Any]) -> None:
        fields = {key: self._redactor.value(value) for key, value in fields.items()}
        if event == "progress":
            self.progress = fields["figures"]
            for name, value in self.progress.items():
                if isinstance(value, float) and math.isnan(value):
                    self._note_not_finite(name, value)
            return
        line = json.dumps({**fields, "event": event}).encode() + b"\n"
        if event not in ("test", "end"):
            key = (str(event), *(str(fields.get(part)) for part in ("name", "chart", "line", "text", "key")))
            grown = self._size + len(line) - self._sizes.get(key, 0)
            if grown > limits.REPORTED_BYTES or len(self._sizes) > 2 * (limits.METRICS + limits.CHECKS):
                return self._refuse(
                    f"the stage reported over {limits.REPORTED_BYTES >> 20} MiB; save it as an artifact"
                )
            self._size, self._sizes[key] = grown, len(line)
        try:
            getattr(self, f"_on_{event}")(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            return self._refuse(f"{event} {fields.get('name', '')!r} has a bad {first['loc'][0]}: {first['msg']}")
        except (AttributeError, TypeError, ValueError) as error:
            return self._refuse(f"{event} {fields.get('name', '')!r} was refused: {error}")
        self._journal(line)

    def _on_check(self, name: str, detail: str, **fields: Any) -> None:
        _room(self.checks, name, limits.CHECKS, "checks")
        check = Check(detail=detail[:_DETAIL_CHARS], **fields)
        if not check.ok:
            self.failures_heard += 1
            outcomes = {case.outcome for case in check.failing_cases()}
            check.kind = next(kind for kind in _KINDS_GRAVEST_FIRST if kind in outcomes)
        has_failed = str(name) in self.checks and not self.checks[str(name)].ok
        if not (check.ok and has_failed):
            self.checks[str(name)] = check

    def _on_metric(self, name: str, tolerance: Any = None, **fields: Any) -> None:
        _room(self._metrics, name, limits.METRICS, "metrics")
        if tolerance is not None:
            tolerance = quantities.tolerance(tolerance)
        metric = self._metrics[str(name)] = Metric(tolerance=tolerance, **fields)
        self._histories.add(str(name), metric.samples or [metric.value])
        self._unpacked.add(str(name))
        for value in (metric.value, *metric.samples):
            if not math.isfinite(value):
                self._note_not_finite(str(name), value)

    def _on_not_a_metric(self, name: str, value: Any) -> None:
        """A null, which is how some programs write NaN, must not leave an earlier value standing."""
        self._unpacked.discard(name)
        if self._metrics.pop(name, None) and value is None:
            self._histories.add(name, [math.nan])
            self.not_finite.setdefault(name, "null")
        self.info[name] = value

    def _note_not_finite(self, name: str, value: float) -> None:
        if len(self.not_finite) < limits.METRICS:
            self.not_finite.setdefault(name, "NaN" if math.isnan(value) else "infinite")

    def _on_curve(self, chart: str, line: str, points: Any, **labels: Any) -> None:
        earlier = self.charts[str(chart)].lines if str(chart) in self.charts else {}
        self.charts[str(chart)] = Chart(lines={**earlier, str(line): points}, **labels)

    def _on_test(self, name: str, outcome: str, message: str = "", kind: FailureKind | None = None) -> None:
        _room(self.tests, name, limits.TESTS, "tests")
        self.tests[name] = outcome
        self.failing_tests.pop(name, None)
        if outcome in FAILING_TESTS:
            self.failures_heard += 1
            are_few = len(self.failing_tests) < 10 * limits.LISTED_TEST_FAILURES
            detail = message[: _DETAIL_CHARS if are_few else _SHORT_DETAIL_CHARS]
            self.failing_tests[name] = Check(ok=False, detail=detail, kind=kind or "wrong")

    def _on_fault(self, title: str, key: str | None = None, **fields: Any) -> None:
        given = {name: value for name, value in fields.items() if value is not None and name != "known"}
        fault = Fault(title=title, key=key or title, **given)
        self.faults[fault.key] = fault
        self.failures_heard += 1

    def _on_part(self, name: str, state: str, why: str = "") -> None:
        self.parts.hear(str(name), state, why[:_SHORT_DETAIL_CHARS])

    def _on_sketch(self, name: str, packed: str) -> None:
        self.sketches[str(name)] = str(packed)

    def _on_info(self, name: str, value: Any) -> None:
        self.info[str(name)] = value

    def _on_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _on_end(self, outcome: str, reason: str) -> None:
        self.end = (outcome, reason[:_DETAIL_CHARS])


def _room(kept: dict[str, Any], name: str, limit: int, what: str) -> None:
    if len(kept) >= limit and name not in kept:
        raise ValueError(f"a stage can report at most {limit:,} {what}")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and value.lower() in _NOT_FINITE)


def _float(value: Any) -> float:
    return float(str(value))  # through text, where a huge integer becomes infinity instead of an error


def _depth(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 0
    return 1 + max(map(_depth, value), default=0)
