"""The command that a record gives for running its stage again."""

import re
import shlex
from collections.abc import Sequence

from ..base import variables

_SETS_VARIABLES = re.compile(r"((?:[^=]+\.)?env(?:\.([^=.]+))?)=(.*)", re.DOTALL)


def command(words: Sequence[str], stage: str) -> str:
    """A value that `--set` gave to a variable is asked of the reader's shell, unless it is plainly harmless."""
    spelled = []
    for before, word in zip(["", *words], words, strict=False):
        assignment = _SETS_VARIABLES.fullmatch(word) if before == "--set" else None
        if assignment and not variables.is_harmless(assignment[2] or "", assignment[3]):
            name = assignment[2] if (assignment[2] or "").isidentifier() else "VALUE"
            spelled.append(f'{shlex.quote(f"{assignment[1]}=")}"${{{name}?}}"')
        else:
            spelled.append(shlex.quote(word))
    return " ".join([*spelled, "--only", shlex.quote(stage)])
