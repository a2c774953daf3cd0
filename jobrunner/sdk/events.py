"""The stage's end of its channel to the runner: JSON Lines, appended by any of its processes."""

import json
import os
from pathlib import PurePath
from typing import Any

VARIABLE = "JOBRUNNER_EVENTS"


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy and torch, scalars included
        return value.tolist()
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored in results.json")


def emit(event: str, /, **fields: Any) -> None:
    line = json.dumps({**fields, "event": event}, default=_plain).encode() + b"\n"
    # One unbuffered append, so that lines never interleave and a crash loses none.
    with open(os.environ[VARIABLE], "ab", buffering=0) as channel:
        if channel.write(line) != len(line):
            raise OSError("No space left on device for the stage's reports")
