"""What one process keeps from case to case of a subject."""

from dataclasses import replace

from ...internals.compiler import Compiler
from .evidence import Aspect, CaseResult
from .expectation import Expectation
from .point import Case, Point, check_name
from .sample import Script
from .space import Space

_KEPT_EXPECTATIONS = 3
_OTHER_SEED = 1000


class Prober:
    def __init__(self, name: str, label: str, space: Space, *, takes_sketches: bool = True) -> None:
        self.name, self.label, self.space, self.takes_sketches = name, label, space, takes_sketches
        self.compiler = Compiler()
        self._expectations: dict[tuple[Point, bool, bool], Expectation] = {}

    def announcement(self, case: Case, aspect: Aspect) -> CaseResult:
        outline = self.space.outline
        return CaseResult(
            check_name(aspect, self.name, case),
            "running",
            case=" ".join(filter(None, [self.label, case.point.name])),
            where=outline.where(case.point),
            size=outline.arguments.elements(case.point.sizes),
            aspect=aspect,
            origin=case,
            is_private=self.space.privacy.is_private(case.point),
        )

    def script(self, point: Point, with_backward: bool) -> Script:
        space, before, between = self.space, None, None
        plain = point.without(*point.of_kind("after", "call"))
        for change in point.of_kind("after"):
            earlier = plain
            if change.target in point.sizes:
                earlier = plain.resized({change.target: change.value})
            elif change.target:
                earlier = plain.with_changes(replace(change, kind="option"))
            before = space.sample(earlier, space.seed + _OTHER_SEED)
        if point.value_of("call") == "repeat":
            between = space.sample(plain, space.seed + _OTHER_SEED)
        return Script(space.sample(point), before, between, with_backward)

    def baseline(self, point: Point) -> Point:
        """The point without the changes that must not alter its results."""
        silent = [change for change in point.of_kind("layout") if change.value not in ("expanded", "broadcast")]
        silent += point.of_kind("config")
        calls = ["poisoned", "twice"]
        if not self.space.outline.has_reference:
            silent += point.of_kind("only_grad")
            calls.append("no_grad")
            if not self.space.outline.is_module:  # a module may rightly remember its calls
                silent += point.of_kind("after")
                calls.append("repeat")
        return point.without(*silent, *(change for change in point.of_kind("call") if change.value in calls))

    def is_plain(self, point: Point) -> bool:
        """Whether nothing but the arguments' own values and sizes sets this case apart."""
        return self.baseline(point) == point and not point.of_kind("layout")

    def expectation(self, script: Script, against_fp32: bool) -> Expectation:
        baseline = self.baseline(script.sample.point)
        key = (baseline, script.with_backward, against_fp32)
        found = self._expectations.pop(key, None)
        if found is None:
            if baseline != script.sample.point:
                script = self.script(baseline, script.with_backward)
            found = Expectation(self.space, script, against_fp32=against_fp32)
        self._expectations[key] = found
        if len(self._expectations) > _KEPT_EXPECTATIONS:
            del self._expectations[next(iter(self._expectations))]
        return found

    def forget_expectations(self) -> None:
        self._expectations.clear()
