"""The comparison that closes an audit of several revisions."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import UserError
from ..compare import Run, compare
from ..records import reading
from . import compared, terminal


def print_comparison(folders: Sequence[Path], page_folder: Path | None = None) -> int:
    """Returns the exit code that `compare` would have, and raises no UserError."""
    try:
        base, *later = (Run(folder.name, reading.read_whole(folder)) for folder in folders)
    except UserError as error:
        terminal.say(str(error), sys.stderr)
        return error.exit_code
    comparisons = [compare(base, new) for new in later]
    compared.print_table(comparisons)
    return int(any(comparison.regressed for comparison in comparisons))
