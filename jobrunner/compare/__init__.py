"""What changed between runs, and whether it matters. Pure."""

from .model import Change, Comparison, Difference, Run
from .series import Series, compare_all
from .stages import compare

__all__ = ["Change", "Comparison", "Difference", "Run", "Series", "compare", "compare_all"]
