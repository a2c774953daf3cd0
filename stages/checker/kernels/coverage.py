"""What a subject's cases add up to: whether enough was judged, and what was not covered."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from jobrunner.base.text import some

from ..core.families import meaning
from ..core.results import FAILURES
from ..numerics.compare import Blind
from .entries import Entry
from .execution.tensors import TensorId
from .outline import Outline
from .relations.options import Option

_JUDGED = ("passed", *FAILURES)
REMEDY = "give the inputs a `range`, or list the `sizes` and `dtypes` that apply"
NOTHING_RAN = "no case could be judged"
_SHOWN = 4
# Beyond this a size is large. Its largest value, and those within this factor of it, stand for the large ones.
_LARGE, _NEAR_THE_LARGEST = 256, 2.5


def too_little_shown(outline: Outline, entries: Sequence[Entry]) -> str:
    """Refused and vacuous cases do not fail, so something must have been judged for the subject to pass."""
    return next(_shortfalls(outline, entries), "")


def _ordinary(outline: Outline, entries: Sequence[Entry]) -> list[Entry]:
    """A norm or a softmax over one or two elements is constant, through no fault of the job's."""
    sized = [entry for entry in entries if entry.case.family == "sizes"]
    return [
        each for each in sized if not (each.facts.blind and min(outline.resized_in(each.case).values(), default=3) <= 2)
    ]


def _shortfalls(outline: Outline, entries: Sequence[Entry]) -> Iterator[str]:
    ordinary = _ordinary(outline, entries)
    for aspect in ("forward", "backward"):
        every = [result for entry in entries for result in entry.results if result.aspect == aspect]
        results = [result for entry in ordinary for result in entry.results if result.aspect == aspect]
        if outline.is_inferred:  # the sizes were our guesses
            results = [result for result in results if result.outcome not in ("refused", "not run")]
        shown = sum(result.outcome in _JUDGED for result in results)
        unjudged = [result for result in (*results, *every) if result.outcome not in _JUDGED]
        is_expected = aspect == "forward" or (outline.has_reference and not outline.guesses_gradients)
        if is_expected and unjudged and not results and unjudged[0].outcome == "not run":
            yield f"{NOTHING_RAN}: {unjudged[0].detail}"
        elif is_expected and unjudged and 2 * shown <= len(results):
            example = f"{unjudged[0].outcome}: {unjudged[0].detail}"
            yield f"only {shown} of {len(results)} ordinary cases show anything ({example})"
        elif aspect == "forward" and not shown:
            yield "no case could be made"

    for words, group in _groups(outline, ordinary).items():
        for tensor, reasons in _blind(group).items():
            reason, judged = reasons.most_common(1)[0][0], sum(tensor in entry.facts.judged for entry in group)
            if reason not in (Blind.ABOUT_ZERO, Blind.EMPTY, Blind.UNSETTLED) and judged <= reasons.total():
                yield f"{tensor} {reason} in {reasons.total()} of {judged + reasons.total()} ordinary cases {words}"

    listed: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        options = [str(option) for option in entry.case.each(Option) if option.is_owed(outline)]
        for label in [entry.case.dtype] * (outline.dtypes[entry.case.dtype] == "listed") + options:
            listed[label].append(entry)
    for label, tried in listed.items():
        results = [result for entry in tried for result in entry.results if result.aspect == "forward"]
        if results and not any(result.outcome in _JUDGED for result in results):
            yield f"nothing was judged with {label} ({results[0].outcome}: {results[0].detail})"


def _groups(outline: Outline, ordinary: Sequence[Entry]) -> dict[str, list[Entry]]:
    """In each dtype: the cases at small sizes, and those at the largest values of each size."""
    groups = {}
    for dtype in outline.dtypes:
        own = [entry for entry in ordinary if entry.case.dtype == dtype and (entry.facts.judged or entry.facts.blind)]
        groups[f"in {dtype}"] = [entry for entry in own if max(entry.case.sizes.values(), default=0) <= _LARGE]
        for name in outline.shapes.sizes:
            least = max([_LARGE, *(entry.case.sizes[name] / _NEAR_THE_LARGEST for entry in own)])
            groups[f"in {dtype} at a large {name}"] = [entry for entry in own if entry.case.sizes[name] > least]
    return groups


def _blind(entries: Sequence[Entry]) -> dict[TensorId, Counter[Blind]]:
    reasons: dict[TensorId, Counter[Blind]] = defaultdict(Counter)
    for entry in entries:
        for tensor, reason in entry.facts.blind.items():
            reasons[tensor][reason] += 1
    return reasons


def not_covered(outline: Outline, entries: Sequence[Entry]) -> list[str]:
    gaps = list(outline.shapes.gaps)
    if not outline.has_reference:
        gaps.insert(0, "there is no reference, so a result that is wrong in the same way every time passes")
    gaps += [gap for entry in entries for gap in entry.facts.gaps]
    gaps += _skipped(outline, entries)
    ordinary = [entry for entry in entries if entry.case.family == "sizes"]
    ever_judged = {tensor for entry in ordinary for tensor in entry.facts.judged}
    for tensor, reasons in _blind(ordinary).items():
        if tensor not in ever_judged:
            gaps.append(f"{tensor} was never judged: it {reasons.most_common(1)[0][0]}")
    if outline.backward and not any(entry.outcome("backward") in _JUDGED for entry in entries):
        gaps.append("no backward pass was checked")
    gaps += _paths(outline, entries)
    return list(dict.fromkeys(gaps))


def _skipped(outline: Outline, entries: Sequence[Entry]) -> Iterator[str]:
    """Cases that were refused, not run or not judged, by their reason."""
    by_kind: dict[str, tuple[str, list[str]]] = {}

    def add(verb: str, why: str, label: str) -> None:
        kind = verb + "".join(character for character in why if not character.isdigit())[:50]
        by_kind.setdefault(kind, (f"{verb} ({why[:100]})", []))[1].append(label)

    for entry in entries:
        case = entry.case
        resized = ",".join(f"{name}={size}" for name, size in outline.resized_in(case).items())
        label = " ".join(filter(None, [resized, *(meaning(str(each)) for each in case.variations)])) or case.dtype
        skipped = [result for result in entry.results if result.outcome in ("refused", "not run")]
        for result in skipped:
            add(result.outcome, result.detail, "the backward pass of " * (result.aspect == "backward") + label)
        if entry.facts.ruled_out and not skipped:
            add("not run", entry.facts.ruled_out, label)
        if Blind.TOO_WIDE in entry.facts.blind.values() and not (resized and case.variations):
            add("not judged", "a limit is too wide to show a gross error", f"{label} in {case.dtype}")
    for reason, labels in by_kind.values():
        yield f"{reason}: {some(list(dict.fromkeys(labels)), _SHOWN)}"


def _paths(outline: Outline, entries: Sequence[Entry]) -> Iterator[str]:
    launches = {launch for entry in entries for launch in entry.facts.launches}
    if not launches:
        return
    nearby = {kernel for entry in entries for kernel in entry.facts.kernels_nearby}
    if unreached := sorted(nearby - {launch.kernel for launch in launches}):
        yield f"Triton kernels beside those that ran were never launched: {', '.join(unreached)}"
    switches = defaultdict(set)
    for launch in launches:
        for name, value in launch.constants:
            if isinstance(value, bool):
                switches[name].add(value)
    if stuck := [f"{name}={not values.pop()}" for name, values in sorted(switches.items()) if len(values) == 1]:
        yield f"these Triton paths were never reached: {', '.join(stuck)}"
    if not outline.huge:
        yield "no input had over 2**31 elements; `huge: true` adds such cases"
