"""Which cases must run for the checks that a user has selected."""

from typing import get_args

from ..core.selection import Selection
from .evidence import Aspect
from .layouts import LAYOUTS
from .patterns import PATTERNS
from .point import HUGE_FAMILIES, Case, check_name

_FAMILIES = {
    *(layout.family for layout in LAYOUTS.values()),
    *(pattern.family for pattern in PATTERNS.values()),
    *("cold", "sizes", "vocabulary", "options", "absent", "autotune", "sequence", "combined", *HUGE_FAMILIES),
    *("twice", "one_grad", "one_output", "no_grad", "repeat", "poisoned", "mode", "given"),
}


def is_needed(subject: str, case: Case, selection: Selection) -> bool:
    """Later cases are planned from what earlier ones showed, so those run too, and are not reported."""
    if not selection.names:
        return True
    families = {case.family, "combined"}
    if case.family in ("cold", "sizes"):
        families = _FAMILIES
    elif case.family == "options":
        families.add("sequence")
    elif case.family == "vocabulary":
        families.add("masked")
    alike = (Case(family, case.point) for family in families)
    return any(selection.has(check_name(aspect, subject, each)) for each in alike for aspect in get_args(Aspect))
