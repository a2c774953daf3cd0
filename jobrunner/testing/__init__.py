"""Checking a kernel, a module or an optimizer from plain Python, in a test or a notebook."""

from ..base.installation import require_stages

require_stages()

from .kernels import check  # noqa: E402
from .optimizers import check_optimizer  # noqa: E402
from .report import Report  # noqa: E402

__all__ = ["Report", "check", "check_optimizer"]
