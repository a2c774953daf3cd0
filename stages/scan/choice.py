"""From all that was recorded to what is checked: which functions, under which names, on which calls. Pure."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from jobrunner.base import patterns

from .recording.journal import COMPILED, NO_TENSOR, TOO_LARGE, Call, NotFinite, Seen, Target

LEFT_OUT = "left out by `only` or `skip`"
NOT_REPLAYED = "only functions and a module's `forward` that take and return tensors are replayed"
# Calls are compared as if each cost this much more: below it, a smaller one is no faster to check.
_FIXED_COST = 1 << 18
# A further call that costs more than this, and more than the first, is not worth its traits.
_AFFORDABLE_COST = 16 << 20
_LABELS = re.compile(r"label|target|mask|token|ids?$")
_ADDRESSES = re.compile(r"(?<!cu_seq)(?<!cu_seq_)len|table|slot|ptr|start|mapping")


@dataclass(frozen=True)
class Chosen:
    """One row of the coverage table. Without `calls` it is not checked, and `why_not` says why."""

    name: str
    target: Target
    calls_seen: int
    calls: list[Call] = field(default_factory=list)
    #: Every value that each option was seen with, also in calls that were not kept.
    options: dict[str, list[Any]] = field(default_factory=dict)
    #: False for a bare launcher, such as one half of a Function. Autograd sees only the torch code around its kernel.
    has_backward: bool = True
    why_not: str = ""
    #: The checked functions that stand for it.
    through: list[str] = field(default_factory=list)
    #: Why some of its calls could not be saved, although it is checked.
    unsaved: list[str] = field(default_factory=list)
    #: Whether the workload's own calls were watched for NaN, and the first that gave one.
    was_watched: bool = False
    not_finite: NotFinite | None = None

    @property
    def is_left_out(self) -> bool:
        return self.why_not in (LEFT_OUT, NOT_REPLAYED)

    @property
    def is_guarded(self) -> bool:
        """Whether a layout that it gets wrong may be one that its callers never pass."""
        return all(call.guarded for call in self.calls)


def is_named(name: str, target: Target, pattern: str) -> bool:
    """By its name in the results, by its full name, or by any end of that."""
    return patterns.matches(name, pattern) or patterns.matches(f".{target.name}", f"*.{pattern}")


def has_related_integers(call: Call) -> bool:
    """Whether its integers may have to agree with each other or with several sizes, as a page table's do.

    Others drawn at random could then point outside a tensor, and the kernel would be blamed for it.
    """
    names = [trait.removesuffix(":dtype") for trait, value in call.traits.items() if value in ("int32", "int64")]
    if any(_ADDRESSES.search(name) for name in names):
        return True
    return len(names) > 1 and not all(_LABELS.search(name) for name in names)


def short_names(targets: Iterable[Target]) -> dict[Target, str]:
    """A function's own name, with as much of its module's as tells it from the others."""
    lengths = {target: len(target.path.split(".")) for target in targets}
    while True:
        names = {target: ".".join(target.name.split(".")[-length:]) for target, length in lengths.items()}
        uses = Counter(names.values())
        clashing = [target for target, name in names.items() if uses[name] > 1 and name != target.name]
        if not clashing:
            return names
        for target in clashing:
            lengths[target] += 1


def choose(
    seen: dict[Target, Seen],
    *,
    device: str,
    most_calls: int,
    is_interpreted: bool = False,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    described: Sequence[str] = (),
) -> list[Chosen]:
    """`described` are patterns that the user has said something about: such a function is checked itself."""
    seen = _one_of_each_name(seen)
    names = short_names(seen)

    def matches_any(target: Target, wanted: Sequence[str]) -> bool:
        return any(is_named(names[target], target, pattern) for pattern in wanted)

    calls = {}
    for target in seen:
        kept = [call for call in seen[target].kept if not (is_interpreted and "bfloat16" in call.traits.values())]
        calls[target] = cover(_alike(kept, device), most_calls)
    left_out = {target for target in seen if matches_any(target, skip) or (only and not matches_any(target, only))}
    checkable = {target for target in seen if calls[target] and target not in left_out}
    stand_ins = _stand_ins(seen, checkable)
    chosen = []
    for target in sorted(seen, key=lambda target: names[target].lower()):
        name, count, unsaved = names[target], seen[target].count, seen[target].unsaved
        if target in left_out:
            chosen.append(Chosen(name, target, count, why_not=LEFT_OUT))
            continue
        if target.kind == "operator" and NO_TENSOR in unsaved:  # such as one that tells a version
            unsaved = [why for why in unsaved if why != NO_TENSOR]
            if not (unsaved or seen[target].calls):
                chosen.append(Chosen(name, target, count, why_not=NOT_REPLAYED))
                continue
        if not target.is_kernel:
            inside = [other for other in seen if other.name in seen[target].parts and other != target]
            if inside and not calls[target] and left_out.issuperset(inside) and not seen[target].not_finite:
                chosen.append(Chosen(name, target, count, why_not=LEFT_OUT))  # with all that stands for it
                continue
            parts = sorted(names[other] for other in inside if other not in left_out)
            row = _plain_row(Chosen(name, target, count, calls[target], unsaved=unsaved), seen[target], parts, device)
        elif target in stand_ins and not (calls[target] and matches_any(target, [*only, *described])):
            through = sorted(names[other] for other in stand_ins[target])
            traced = [why for why in unsaved if why == COMPILED]  # any other call was also a call of those
            row = Chosen(name, target, count, through=through, unsaved=traced)
        elif calls[target]:
            has_backward = target.kind != "function" or any(target.name in each.callers for each in seen.values())
            options = _options(seen[target].calls)
            row = Chosen(name, target, count, calls[target], options, has_backward, unsaved=unsaved)
        else:
            row = Chosen(name, target, count, why_not=_why_not(seen[target], device))
        chosen.append(replace(row, was_watched=seen[target].was_watched, not_finite=seen[target].not_finite))
    return chosen


def _one_of_each_name(seen: dict[Target, Seen]) -> dict[Target, Seen]:
    """A public function that launches a kernel is recorded as both. It is a kernel unless that has no call."""
    found = dict(seen)
    for plain in (target for target in seen if target.kind == "plain"):
        kernel = replace(plain, kind="function")
        if kernel in seen and seen[plain].kept and not seen[kernel].kept:
            del found[kernel]
        elif kernel in seen:
            watched = found.pop(plain)
            found[kernel] = replace(seen[kernel], was_finite=watched.was_finite, not_finite=watched.not_finite)
    return found


def _plain_row(row: Chosen, seen: Seen, parts: list[str], device: str) -> Chosen:
    """Its parts stand for a model that is too large to replay, and for a module that only calls a kernel."""
    unsaved = [why for why in row.unsaved if not (why == TOO_LARGE and parts)]
    if row.calls:
        return replace(row, options=_options(seen.calls), unsaved=unsaved)
    if unsaved or seen.calls:
        return replace(row, unsaved=[], why_not=unsaved[0] if unsaved else _why_not(seen, device))
    return replace(row, unsaved=[], through=parts, why_not="" if parts or seen.was_watched else NOT_REPLAYED)


def _stand_ins(seen: dict[Target, Seen], checkable: set[Target]) -> dict[Target, list[Target]]:
    """Of a Function and the plain function around it, one is checked: the one that the package's users call.

    A Function that is only ever reached through such wrappers may rely on what they ensure, such as a layout.
    """
    wrappers = {target.name: target for target in checkable if target.kind == "function"}
    found: dict[Target, list[Target]] = {}
    wrapped = defaultdict(list)
    for target in seen:
        callers = seen[target].callers
        is_always_wrapped = target.kind == "autograd" and bool(callers) and callers <= wrappers.keys()
        if is_always_wrapped and not _is_better_known(target, [wrappers[caller] for caller in callers], seen[target]):
            found[target] = [wrappers[caller] for caller in callers]
        for caller in callers & wrappers.keys():
            wrapped[wrappers[caller]].append(target)
    for wrapper, inner in wrapped.items():
        is_redundant = all(each.kind == "autograd" and each in checkable and each not in found for each in inner)
        if is_redundant and not seen[wrapper].launches:
            found[wrapper] = inner
    plain = {target.name: target for target in checkable if target.kind == "plain"}
    for target, each in seen.items():
        if target not in found and each.within and each.within <= plain.keys() and _is_a_detail(target, each):
            found[target] = [plain[name] for name in each.within]
    return found


def _is_a_detail(target: Target, seen: Seen) -> bool:
    """A Function that nobody else is meant to call, as its name or the objects that it is handed show."""
    # A module is checked at its recorded sizes only, so it does not stand for one that could be checked at any.
    is_in_a_module = any(name.endswith(".forward") for name in seen.within)
    is_private = target.path.startswith("_") and not (seen.launches or is_in_a_module)
    return target.kind == "autograd" and (is_private or any(call.has_objects for call in seen.kept))


def _is_better_known(function: Target, wrappers: list[Target], seen: Seen) -> bool:
    """A public Function is a better subject than private wrappers that ensure no layout."""
    are_private = all(wrapper.path.startswith("_") for wrapper in wrappers) and not function.path.startswith("_")
    return are_private and bool(seen.kept) and not any(call.guarded for call in seen.calls)


def _alike(calls: list[Call], device: str) -> list[Call]:
    """Those that can be replayed in one setting: on this device and without autocast, where there are such."""
    usable = [call for call in calls if call.device == device] or [call for call in calls if call.device == "cpu"]
    if not usable:
        return []
    autocast = min((call.autocast for call in usable), key=lambda dtype: dtype or "")
    return [call for call in usable if call.autocast == autocast]


def cover(calls: list[Call], most: int) -> list[Call]:
    """Cheap calls that between them have the most traits. The order does not depend on that of the recording."""
    waiting = sorted(calls, key=lambda call: (call.cost, sorted(call.traits.items())))
    covered: set[tuple[str, str]] = set()
    chosen: list[Call] = []

    def gain(call: Call) -> float:
        return len(call.traits.items() - covered) / (call.cost + _FIXED_COST) ** 0.5

    while waiting and len(chosen) < most:
        best = max(waiting, key=gain)
        if not gain(best):
            break
        waiting.remove(best)
        chosen.append(best)
        covered |= best.traits.items()
        waiting = [call for call in waiting if call.cost <= max(_AFFORDABLE_COST, chosen[0].cost)]
    return chosen


def _options(calls: list[Call]) -> dict[str, list[Any]]:
    """Not integers: one that another call had may be a size, and untrue of this call's tensors."""
    spellings = defaultdict(set)
    for call in calls:
        for trait, value in call.traits.items():
            if trait.isidentifier():
                spellings[trait].add(value)
    options = defaultdict(list)
    for name, values in spellings.items():
        for value in sorted(values):
            with suppress(ValueError, SyntaxError):  # a dtype or an object: only the kept calls have those
                literal = ast.literal_eval(value)
                if literal is None or type(literal) in (bool, float, str):
                    options[name].append(literal)
    return dict(options)


def _why_not(seen: Seen, device: str) -> str:
    if any(call.device in (device, "cpu") for call in seen.kept):
        return "it was only called in bf16, which Triton's interpreter computes wrongly"
    if seen.kept:
        return "it was called on another device than the scan's"
    if seen.unsaved:
        return seen.unsaved[0]
    if seen.count:
        return "no call of it was kept"
    return f"no call of it returned; one raised {seen.error}" if seen.error else "it was stopped before a call returned"
