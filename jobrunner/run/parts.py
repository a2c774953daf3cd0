"""What a stage set out to judge, and how much of that it did. Pure."""

from ..records.results import Scope

_LISTED_PARTS = 200
_NEVER_REACHED = "the stage ended before it got that far"


class Parts:
    """A part counts as judged only once the stage says so. Work that is lost on the way therefore shows."""

    def __init__(self) -> None:
        self._planned: dict[str, None] = {}
        self._judged: set[str] = set()
        self._why_unjudged: dict[str, str] = {}

    def hear(self, name: str, state: str, why: str) -> None:
        self._planned[name] = None
        if state == "judged":
            self._judged.add(name)
        elif state == "unjudged":
            self._why_unjudged.setdefault(name, why or "no reason was given")

    def scope(self) -> Scope | None:
        if not self._planned:
            return None
        unreached = (name for name in self._planned if name not in self._judged and name not in self._why_unjudged)
        unjudged = self._why_unjudged | dict.fromkeys(unreached, _NEVER_REACHED)
        return Scope(
            planned=len(self._planned),
            judged=len(self._planned) - len(unjudged),
            unjudged=dict(list(unjudged.items())[:_LISTED_PARTS]),
        )
