"""What a subject's cases add up to: whether enough was judged, and what was not covered. No torch here."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..core.results import FAILURES
from .judge import ABOUT_ZERO, EMPTY
from .outline import Outline
from .quotient import UNSETTLED
from .record import Entry

_JUDGED = ("passed", *FAILURES)
REMEDY = "give the inputs a `range`, or list the `sizes` and `dtypes` that apply"
_SHOWN = 4


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return "; ".join(items[:_SHOWN]) + more


def too_little_shown(outline: Outline, entries: Sequence[Entry]) -> str:
    """Refused and vacuous cases do not fail, so something must have been judged for the subject to pass."""
    return next(_shortfalls(outline, entries), "")


def _is_degenerate(outline: Outline, entry: Entry) -> bool:
    """A norm or a softmax over one or two elements is constant, through no fault of the job's."""
    is_tiny = any(size <= 2 for size in outline.resized_in(entry.case.point).values())
    return is_tiny and bool(entry.seen.blind)


def _shortfalls(outline: Outline, entries: Sequence[Entry]) -> Iterator[str]:
    ordinary = [entry for entry in entries if entry.case.family == "sizes" and not _is_degenerate(outline, entry)]
    for aspect in ("forward", "backward"):
        every = [result for entry in entries for result in entry.results if result.aspect == aspect]
        results = [result for entry in ordinary for result in entry.results if result.aspect == aspect]
        if outline.is_inferred:  # the sizes were our guesses
            results = [result for result in results if result.outcome not in ("refused", "not run")]
        shown = sum(result.outcome in _JUDGED for result in results)
        unjudged = [result for result in (*results, *every) if result.outcome not in _JUDGED]
        is_expected = aspect == "forward" or (outline.has_reference and not outline.guesses_gradients)
        if is_expected and unjudged and 2 * shown <= len(results):
            example = f"{unjudged[0].outcome}: {unjudged[0].detail}"
            yield f"only {shown} of {len(results)} ordinary cases show anything ({example})"
        elif aspect == "forward" and not shown:
            yield "no case could be made"

    for tensor, reasons in _blind(ordinary).items():
        reason = reasons.most_common(1)[0][0]
        seen = sum(tensor in entry.seen.judged for entry in ordinary)
        if reason not in (ABOUT_ZERO, EMPTY, UNSETTLED) and seen < reasons.total():
            yield f"{tensor} {reason} in {reasons.total()} of {seen + reasons.total()} ordinary cases"

    for dtype, trust in outline.dtypes.items():
        if trust == "listed":
            yield from _if_never_judged(dtype, [entry for entry in entries if entry.case.point.dtype == dtype])
    by_change = defaultdict(list)
    for entry in entries:
        for change in entry.case.point.of_kind("option"):
            if outline.options[change.target].trust == "listed":
                by_change[str(change)].append(entry)
    for label, tried in by_change.items():
        yield from _if_never_judged(label, tried)


def _if_never_judged(label: str, entries: Sequence[Entry]) -> Iterator[str]:
    results = [result for entry in entries for result in entry.results if result.aspect == "forward"]
    if results and not any(result.outcome in _JUDGED for result in results):
        yield f"nothing was judged with {label} ({results[0].outcome}: {results[0].detail})"


def _blind(entries: Sequence[Entry]) -> dict[str, Counter[str]]:
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        for tensor, reason in entry.seen.blind.items():
            reasons[tensor][reason] += 1
    return reasons


def not_covered(outline: Outline, entries: Sequence[Entry]) -> list[str]:
    gaps = list(outline.arguments.gaps)
    if not outline.has_reference:
        gaps.append("there is no reference, so a result that is wrong in the same way every time passes")
    gaps += [gap for entry in entries for gap in entry.seen.gaps]
    gaps += _skipped(outline, entries)
    ever_judged = {tensor for entry in entries if entry.case.family == "sizes" for tensor in entry.seen.judged}
    ordinary = [entry for entry in entries if entry.case.family == "sizes"]
    for tensor, reasons in _blind(ordinary).items():
        if tensor not in ever_judged:
            gaps.append(f"{tensor} was never judged: it {reasons.most_common(1)[0][0]}")
    if outline.backward and not any(entry.outcome("backward") in _JUDGED for entry in entries):
        gaps.append("no backward pass was checked")
    gaps += _paths(entries)
    if not outline.huge and any(entry.seen.launches for entry in entries):
        gaps.append("no input had over 2**31 elements; `huge: true` adds such cases")
    return list(dict.fromkeys(gaps))


def _skipped(outline: Outline, entries: Sequence[Entry]) -> Iterator[str]:
    """Cases that were refused or not run, by their reason."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        case = entry.case
        resized = ",".join(f"{name}={size}" for name, size in outline.resized_in(case.point).items())
        label = " ".join(filter(None, [resized, *map(str, case.point.changes)])) or case.point.dtype
        skipped = [result for result in entry.results if result.outcome in ("refused", "not run")]
        for result in skipped:
            verb = "refused" if result.outcome == "refused" else "not run"
            phase = "the backward pass of " if result.aspect == "backward" else ""
            by_reason[f"{verb} ({result.detail.partition(', got')[0][:100]})"].append(phase + label)
        if entry.seen.ruled_out and not skipped and case.family in ("cold", "options", "vocabulary"):
            by_reason[f"not run ({entry.seen.ruled_out[:100]})"].append(label)
    merged: dict[str, tuple[str, list[str]]] = {}
    for reason, labels in by_reason.items():
        kind = "".join(character for character in reason if not character.isdigit())[:60]
        merged.setdefault(kind, (reason, []))[1].extend(labels)
    for reason, labels in merged.values():
        yield f"{reason}: {_some(list(dict.fromkeys(labels)))}"


def _paths(entries: Sequence[Entry]) -> Iterator[str]:
    launches = {launch for entry in entries for launch in entry.seen.launches}
    nearby = {kernel for entry in entries for kernel in entry.seen.kernels_nearby}
    if unreached := sorted(nearby - {launch.kernel for launch in launches}):
        yield f"Triton kernels beside those that ran were never launched: {', '.join(unreached)}"
    switches = defaultdict(set)
    for launch in launches:
        for name, value in launch.constants:
            if isinstance(value, bool):
                switches[name].add(value)
    if stuck := [f"{name}={not values.pop()}" for name, values in sorted(switches.items()) if len(values) == 1]:
        yield f"these Triton paths were never reached: {', '.join(stuck)}"
