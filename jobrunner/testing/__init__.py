"""Checking a kernel, a module or an optimizer from plain Python, in a test or a notebook."""

from .kernels import check
from .optimizers import check_optimizer
from .report import Report

__all__ = ["Report", "check", "check_optimizer"]
