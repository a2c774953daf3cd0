"""Numbers and users' text, made fit for one line of a terminal or a page. Standard library only."""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def inert(text: str) -> str:
    """Without anything that a terminal would obey. Keeps newlines and tabs."""
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, most: int = 400) -> str:
    line = " ".join(inert(text).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def duration(seconds: float) -> str:
    if seconds < 60:
        decimals = 2 if seconds < 1 else 1
        return f"{round(seconds, decimals):g}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def size_unit(byte_count: float) -> tuple[str, int]:
    """The unit in which this many bytes read best, and its size."""
    for power, unit in enumerate(("B", "KiB", "MiB")):
        if abs(byte_count) < 1024 ** (power + 1):
            return unit, 1024**power
    return "GiB", 1024**3


def size(byte_count: float) -> str:
    """To three digits: `1.30 MiB`."""
    unit, unit_bytes = size_unit(byte_count)
    amount = byte_count / unit_bytes
    if unit == "B" or abs(amount) >= 99.95:
        return f"{amount:.0f} {unit}"
    return f"{amount:#.3g} {unit}"


def share(ratio: float) -> str:
    """To two digits: `61%`, `0.0032%`, or `780 times` for a large one."""
    if ratio >= 10:
        return f"{number(float(f'{ratio:.2g}'))} times"
    return f"{number(float(f'{100 * ratio:.2g}'))}%"


def number(value: float, digits: int = 5) -> str:
    is_whole = value % 1 == 0 and abs(value) < 1e15
    return f"{value:,.0f}" if is_whole else f"{value:.{digits}g}"


def quantity(value: float, unit: str | None, digits: int = 5) -> str:
    return "NaN" if math.isnan(value) else f"{number(value, digits)} {unit or ''}".strip()


def figures(reported: dict[str, Any]) -> str:
    shown = {name: number(value) if isinstance(value, float) else value for name, value in reported.items()}
    return one_line(", ".join(f"{name} {value}" for name, value in shown.items()))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    listed = ", ".join(names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def ranges(numbers: Sequence[int]) -> str:
    """`3, 4, 7-12`, of ascending numbers."""
    runs = [[each for _, each in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
