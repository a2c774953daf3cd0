"""What became of a stage's faults, read off their failing cases. It presents a comparison, and decides nothing."""

from collections.abc import Iterator, Mapping, Sequence

from ..records import grouping
from ..records.results import Fault
from .model import Case, CaseFate, Fate, FaultFate
from .outcomes import Moves


def fates(stage: str, every: Sequence[Moves], renamed: Mapping[str, str]) -> Iterator[FaultFate]:
    """`every` has the moves of the stage's checks and of its tests. `renamed` gives the base's tests' new names."""
    earlier, later = grouping.faults(every[0].base.record), grouping.faults(every[0].new.record)
    earlier_keys, later_keys = {fault.key for fault in earlier}, {fault.key for fault in later}
    for fault in later:
        own = [
            fate
            for moves in every
            for name in fault.checks
            for fate in moves.fates.get(name, [])
            if _belongs(fate.case, fault, later_keys)
        ]
        if own:
            yield _of_later(stage, fault, own, has_old_key=fault.key in earlier_keys)
        else:
            yield FaultFate("still there" if fault.key in earlier_keys else "newly judged", stage, fault)

    for fault in earlier:
        cases = [
            (moves, name, case)
            for moves in every
            for name in (renamed.get(name, name) for name in fault.checks)
            for case in moves.base.failing.get(name, [])
            if _belongs(case, fault, earlier_keys)
        ]
        # One that goes on is shown as the fault of the new run that has its cases.
        goes_on = any(
            fate.old is case and (not fate.is_regression or (fate.standing == "grown" and fault.key in later_keys))
            for moves, name, case in cases
            for fate in moves.fates.get(name, [])
        )
        if not goes_on and (cases or fault.key not in later_keys):
            is_fixed = bool(cases) and all(moves.is_mended(name, case) for moves, name, case in cases)
            yield FaultFate("fixed" if is_fixed else "not checked again", stage, fault)


def _belongs(case: Case, fault: Fault, keys: set[str]) -> bool:
    return case.fault == fault.key or case.fault not in keys


def _of_later(stage: str, fault: Fault, own: Sequence[CaseFate], *, has_old_key: bool) -> FaultFate:
    standings = {each.standing for each in own}
    is_old = bool(standings - {"new", "grown", "newly judged"}) or ("grown" in standings and has_old_key)
    worse = [each for each in own if each.is_regression]
    if worse and is_old:
        more = f"{len(worse):,} cases are new or worse, such as " if worse[1:] else ""
        return FaultFate("grown", stage, fault, f"{more}{worse[0].described}")
    fate: Fate = "new" if worse else "still there" if is_old else "newly judged"
    return FaultFate(fate, stage, fault)
