"""The least that a subject must get before it can be called ok. Any case beyond that is depth."""

from collections.abc import Iterable

from jobrunner.base.text import some

from .families import meaning


class Basics:
    """A goal, such as one relation, is met by any one case that serves it and runs to its end."""

    def __init__(self) -> None:
        self._met: set[str] = set()
        self._why_missed: dict[str, str] = {}

    def hear(self, goals: Iterable[str], why_not_run: str = "") -> None:
        for goal in goals:
            if why_not_run:
                self._why_missed.setdefault(goal, why_not_run)
            else:
                self._met.add(goal)

    def shortfalls(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for goal, why in self._why_missed.items():
            if goal not in self._met:
                by_reason.setdefault(why, []).append(meaning(goal))
        return [f"basic cases did not run ({some(goals)}), as {why}" for why, goals in by_reason.items()]
