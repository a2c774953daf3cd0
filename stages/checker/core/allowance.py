"""When no more tasks are begun: at the end of a time budget, or at the first fault."""

import math
from collections.abc import Callable
from time import monotonic

OUT_OF_TIME = "the time budget ran out"
STOPPED = "it stopped at the first fault"
#: The tier of a task that finds the cause of a failure. Tier 0 is what must come first, such as a kernel's first calls.
EXPLAINING = -1
#: The tier of the basic cases, and the last one that every subject gets before any gets more.
BASIC, FOR_EVERY_SUBJECT = 1, 2
# The last ordinary task may only just have shown a failure, which still needs explaining.
_GRACE_SHARE = 0.1
_SECONDS_TO_FINISH = 2


class Allowance:
    """`budget` is in seconds, from now."""

    def __init__(self, budget: float | None = None, has_seen_enough: Callable[[], bool] | None = None) -> None:
        self.is_limited = budget is not None
        self.may_end_early = self.is_limited or has_seen_enough is not None
        self._has_seen_enough = has_seen_enough
        seconds, now = math.inf if budget is None else budget, monotonic()
        self._deadline, self._last_deadline = now + seconds, now + seconds * (1 + _GRACE_SHARE)

    def cutoff(self, tier: int) -> float:
        """When a task of this tier is given up, if it can be. One slow compilation would else outlast the budget."""
        return self._deadline + _SECONDS_TO_FINISH if tier > 0 else math.inf

    def obstacle(self, tier: int) -> str:
        """Why a task of this tier is not begun now, or nothing."""
        if tier > EXPLAINING and self._has_seen_enough and self._has_seen_enough():
            return STOPPED
        return OUT_OF_TIME if monotonic() > (self._deadline if tier > 0 else self._last_deadline) else ""
