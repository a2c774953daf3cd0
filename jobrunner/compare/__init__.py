"""What changed between two runs, and whether it matters. Pure."""

from .model import Change, Comparison, Difference, Run
from .stages import compare

__all__ = ["Change", "Comparison", "Difference", "Run", "compare"]
