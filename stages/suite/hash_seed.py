"""One hash seed for all of a suite's processes, so that parameters drawn from a set get the same ids in each."""

import os
import sys

_SET_BY_US = "JOBRUNNER_FIXED_HASH_SEED"


def restart_with_fixed_seed() -> None:
    """Returns only if the seed is fixed already. Python reads it when it starts."""
    if os.environ.get("PYTHONHASHSEED", "").isdigit():
        return
    os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "1", _SET_BY_US: "1"})


def hide_from_tests() -> None:
    """A test may start processes to show that its results do not depend on the seed."""
    if os.environ.pop(_SET_BY_US, None):
        del os.environ["PYTHONHASHSEED"]
