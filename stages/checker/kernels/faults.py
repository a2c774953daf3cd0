"""A cause in words: its title, and what it needs."""

import textwrap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ..core.results import Fault, Severity
from .causes import Cause, need_of
from .evidence import FROM_THE_SLOPE, CaseResult
from .inputs import GRAD_OUTPUT
from .layouts import LAYOUTS
from .outline import Outline
from .patterns import PATTERNS
from .point import AS_GIVEN, EVERY_INPUT, OTHER_MODE, TUNED, Change, Point
from .record import Entry

_CALLS = {
    "no_grad": "gradients are switched off",
    "poisoned": "fresh memory holds NaN",
    "repeat": "another call comes before the backward pass",
    "twice": "the backward pass runs a second time",
    OTHER_MODE: "the module is switched between train() and eval()",
    AS_GIVEN: "it gets the example's own values",
}
_LISTED_SIZES = 4


def _phrase(change: Change) -> str:
    target = {GRAD_OUTPUT: "the upstream gradient", EVERY_INPUT: "each input"}.get(change.target, change.target)
    match change.kind:
        case "layout":
            return f"{target} {LAYOUTS[change.value].phrase}"
        case "values":
            return f"{target} {PATTERNS[change.value].phrase}"
        case "option":
            return f"{target} is {change.value!r}"
        case "absent":
            return f"{change.value} is None"
        case "call":
            return _CALLS[change.value]
        case "after":
            return f"it follows a call with {target}={change.value!r}" if target else "it follows another call"
        case "only_grad":
            return f"only {change.value} needs a gradient"
        case "only_output":
            return f"only {change.value} gets a gradient"
    return "the autotuner tries its configs" if change.value == TUNED else f"autotune config {change.value} runs"


def _size_phrase(cause: Cause, name: str, outline: Outline, entries: Mapping[Point, Entry]) -> str:
    failing = sorted({point.sizes[name] for point in _points(cause.failures)} | {cause.sizes[name]})
    tried = sorted({point.sizes[name] for point, entry in entries.items() if entry.case.family == "sizes"})
    if len(failing) == 1:
        return f"{name} is {failing[0]:,}"
    if all(size in failing for size in tried if size >= failing[0]):
        return f"{name} is {failing[0]:,} or more"
    if all(size in failing for size in tried if size <= failing[-1]):
        return f"{name} is {failing[-1]:,} or less"
    shown = [str(size) for size in failing]
    if len(shown) > _LISTED_SIZES + 1:
        shown[_LISTED_SIZES:] = [f"one of {len(shown) - _LISTED_SIZES} other sizes"]
    last = shown.pop()
    return f"{name} is {', '.join(shown)} or {last}"


def _points(results: Iterable[CaseResult]) -> list[Point]:
    return [result.point for result in results]


def _spared(cause: Cause, name: str, entries: Mapping[Point, Entry]) -> list[int]:
    """The values of a size at which a fault that needs nothing unusual does not show."""
    if cause.changes or cause.sizes or cause.needs_first_call or cause.is_unsteady:
        return []
    example = cause.example
    passed = [point for point, entry in entries.items() if entry.outcome(example.aspect) == "passed"]
    sizes = (point.sizes[name] for point in passed if point == example.point.resized({name: point.sizes[name]}))
    return [size for size in sizes if size > 1]  # at 1, most mistakes vanish


def _spares_powers_of_two(cause: Cause, name: str, spared: list[int]) -> bool:
    """The mark of a kernel that counts the padding of its block."""
    failing = [point.sizes[name] for point in _points(cause.failures)]
    return all(size.bit_count() == 1 for size in spared) and not any(size.bit_count() == 1 for size in failing)


def _needed_changes(cause: Cause) -> list[Change]:
    flags = [name for name in cause.flags if all(failure.where[name] is True for failure in cause.failures)]
    return [*cause.changes, *(Change("option", True, name) for name in flags)]


def _needs(cause: Cause, outline: Outline, entries: Mapping[Point, Entry]) -> list[str]:
    if cause.needs_first_call:
        return ["it is called for the first time"]
    needs = [_phrase(change) for change in _needed_changes(cause)]
    needs += [_size_phrase(cause, name, outline, entries) for name in cause.sizes]
    if cause.needs_dtype:
        needs.append(f"the dtype is {' or '.join(sorted({point.dtype for point in _points(cause.failures)}))}")
    return needs


def _regardless(cause: Cause, outline: Outline, spared: Collection[str]) -> list[str]:
    """The axes on which the fault was seen at more than one value."""
    points = _points([*cause.failures, cause.smallest])
    idle = [name for name in outline.arguments.sizes if name not in cause.sizes and name not in spared]
    axes = [name for name in idle if len({point.sizes[name] for point in points}) > 1]
    if len(outline.dtypes) > 1 and {point.dtype for point in points} == outline.dtypes.keys():
        axes.append("dtype")
    return axes


def _effect(result: CaseResult) -> str:
    phase = f"the {result.aspect} pass"
    if result.outcome == "hung":
        return f"{phase} hangs"
    if result.failure.flaw == "died":
        return f"{phase} ends the process ({result.detail.partition(';')[0]})"
    if result.failure.flaw == "raised":
        return f"{phase} raises {textwrap.shorten(result.detail, 120, placeholder=' …')}"
    tensor = result.failure.defects[0].tensor
    if tensor.startswith(f"{GRAD_OUTPUT} of "):
        tensor = "the upstream gradient"
    elif result.aspect == "inputs_unchanged":
        tensor = f"the caller's {tensor}"
    elif tensor == "output" or tensor.startswith(("gradient", "buffer")):
        tensor = f"the {tensor}"
    return f"{tensor} {result.failure.defects[0].effect}"


def severity_of(result: CaseResult) -> Severity:
    if result.outcome != "wrong":
        return "crash"
    return "contract" if result.failure.flaw in ("changed", "dtype", "idle output") else "wrong"


def _spares_a_dtype(cause: Cause, outline: Outline, entries: Mapping[Point, Entry]) -> bool:
    """A dtype that was not reached is not spared: a later run may reach it."""
    example, failing = cause.example, {point.dtype for point in _points(cause.failures)}
    others = (entries.get(replace(example.point, dtype=dtype)) for dtype in outline.dtypes if dtype not in failing)
    return any(entry and entry.outcome(example.aspect) == "passed" for entry in others)


def _needed_axes(cause: Cause, outline: Outline, entries: Mapping[Point, Entry]) -> list[str]:
    needed = [*cause.sizes, *(axis for change in _needed_changes(cause) for axis in change.axes())]
    return [*needed, "dtype"] if _spares_a_dtype(cause, outline, entries) else needed


def describe(name: str, cause: Cause, outline: Outline, entries: Mapping[Point, Entry]) -> Fault:
    spared = {size: values for size in outline.arguments.sizes if (values := _spared(cause, size, entries))}
    needs = _needs(cause, outline, entries)
    needs += [f"{size} is no power of two" for size in spared if _spares_powers_of_two(cause, size, spared[size])]
    title = _effect(cause.example) + (f" when {' and '.join(needs)}" if needs else "")
    title += ", but not every time" if cause.is_unsteady else ""
    # One mistake may show in several ways, of which the title names the simplest.
    kinds = {need_of(change) for change in cause.changes}
    alike = [change for point in _points(cause.failures) for change in point.changes if need_of(change) in kinds]
    others = [phrase for phrase in dict.fromkeys(map(_phrase, alike)) if phrase not in needs]
    smallest = cause.smallest
    return Fault(
        key="/".join([name, *cause.key]),
        title=f"{name}: {title}",
        severity=severity_of(cause.example),
        checks=sorted({failure.check for failure in cause.failures}),
        needs=needs,
        regardless=_regardless(cause, outline, spared),
        smallest=f"{smallest.where['dtype']} {smallest.case}".strip(),
        detail=smallest.detail + (f". It also shows when {'; when '.join(others[:6])}" if others else ""),
        traceback=smallest.traceback,
        axes=_needed_axes(cause, outline, entries),
        patterns=sorted({f"{failure.aspect}/{name}/*" for failure in cause.failures}),
        words=FROM_THE_SLOPE if cause.example.failure.flaw == "quotient" else "",
    )
