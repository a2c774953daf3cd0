"""Durations and tolerances, as people type them."""

import math
import re
from typing import Any

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*([dhms])\s*"


def seconds(value: Any) -> float:
    text = str(value).strip()
    if re.fullmatch(f"({_AMOUNT})+", text):
        total = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))
    else:
        try:
            total = float(text)
        except ValueError:
            total = math.nan
    if not 0 < total < math.inf:
        raise ValueError(f"'{text}' is not a duration; write seconds, or 90s, 15m, 1h30m")
    return total


def tolerance(value: Any) -> float | str:
    """An absolute amount as a float, or a relative one as text such as "5%"."""
    text = str(value).strip()
    try:
        amount = float(text.removesuffix("%"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise ValueError(f"'{text}' is not a tolerance; write an amount such as 0.01, or a share such as 5%")
    return f"{amount:g}%" if text.endswith("%") else amount
