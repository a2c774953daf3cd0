"""Running only the checks that a user names."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from jobrunner.base import patterns

NO_SUCH_CHECK = "no check of that name was run"


@dataclass(frozen=True)
class Selection:
    """With no pattern, everything is selected."""

    names: tuple[str, ...] = ()

    def has(self, check: str) -> bool:
        return not self.names or any(patterns.matches(check, name) for name in self.names)

    def may_concern(self, subject: str) -> bool:
        """False only where that is plain without loading the subject, whose name is a part of each of its checks'."""
        return not self.names or any(_has_wildcard(name) or _names(name, subject) for name in self.names)

    def is_only_about(self, subjects: Collection[str]) -> bool:
        return bool(self.names) and all(any(_names(name, subject) for subject in subjects) for name in self.names)

    def unmatched(self, checks: Iterable[str]) -> list[str]:
        listed = list(checks)
        return [name for name in self.names if not patterns.select(listed, name)]


def _names(name: str, subject: str) -> bool:
    return f"/{subject}/" in f"/{name}/"


def _has_wildcard(name: str) -> bool:
    return "*" in name or "?" in name
