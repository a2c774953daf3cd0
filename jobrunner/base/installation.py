"""Whether this copy of jobrunner is whole."""

from importlib.util import find_spec
from pathlib import Path

from .errors import UserError


def require_stages() -> None:
    """Only an install puts `stages/` into the package. A Python that is started in a checkout finds the bare folder."""
    if not find_spec("jobrunner.stages"):
        checkout = Path(__file__).parents[2]
        raise UserError(
            f"jobrunner was imported from the checkout {checkout}, which is not installed; "
            "start Python in another folder, or run `pip install -e .` there"
        )
