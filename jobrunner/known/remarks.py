"""What a reader should hear about the `known` entries that met a failure. Pure."""

import math
from collections.abc import Sequence

from ..base.causes import first_line
from ..base.text import share
from .matching import Failure


def grown(failures: Sequence[Failure]) -> list[str]:
    remarks: dict[tuple[str, str], str] = {}
    for failure in failures:
        for tensor, error, allowed in failure.outgrown():
            now = f"{share(error)} off" if math.isfinite(error) else "off beyond measure"
            remarks.setdefault(
                (failure.case.fault or failure.name, tensor),
                f"a known fault has grown: in {failure.name}, {tensor} is {now}, and {share(allowed)} is accepted",
            )
    return list(remarks.values())


def unannounced_crashes(failures: Sequence[Failure]) -> list[str]:
    """An entry that names no outcome excuses a crash too, which its author may never have seen."""
    remarks: dict[tuple[str, str, str], str] = {}
    for failure in failures:
        for entry in failure.excuses:
            if entry.outcome is None and failure.case.outcome != "wrong":
                outcome, message = failure.case.outcome, first_line(failure.case.message)
                remarks.setdefault(
                    (entry.reason, outcome, message),
                    f"{failure.name} is known ({entry.reason}), and it {outcome}: {message or 'no message'}; "
                    f"if that is expected, give its entry `outcome: {outcome}`",
                )
    return list(remarks.values())


def unbounded(failures: Sequence[Failure]) -> list[str]:
    """`accept` leaves the error open only beside a tensor, where it is NaN or a matter of chance."""
    reasons = [
        entry.reason
        for failure in failures
        for entry in failure.excuses
        if entry.error is None and not entry.tensor and any(map(math.isfinite, failure.case.errors.values()))
    ]
    return [
        f"the known entry '{reason}' accepts an error of any size; delete it and use `jobrunner accept`"
        for reason in dict.fromkeys(reasons)
    ]
