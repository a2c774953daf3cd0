"""Which of this machine's files go to a host."""

import os
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from ..base.digests import is_generated
from ..base.errors import UserError
from ..base.text import size

MOST_BYTES = 1 << 30
MOST_FILES = 50_000
_Rules = list[tuple[Path, GitIgnoreSpec]]


class Packing:
    """`entries` maps a name in the bundle to its file; `links` are those of them that stay symbolic links."""

    def __init__(self) -> None:
        self.entries: dict[str, Path] = {}
        self.sizes: dict[str, int] = {}
        self.links: set[str] = set()
        self.total = 0
        self.withheld: set[Path] = set()
        self.left_out: dict[Path, str] = {}

    def add(self, name: str, path: Path) -> None:
        """A file that is asked for by name goes even if it is hidden, ignored or a link."""
        self.links.discard(name)
        self._take(name, path, path.stat().st_size)

    def add_folder(self, name: str, root: Path, *, ignoring: bool = True) -> None:
        for path in self._walk(root, root, _inherited_rules(root) if ignoring else None):
            entry = f"{name}/{path.relative_to(root).as_posix()}"
            if entry not in self.entries:
                self._take(entry, path, path.lstat().st_size)
                if path.is_symlink():
                    self.links.add(entry)

    def _take(self, name: str, path: Path, length: int) -> None:
        try:
            name.encode()
        except UnicodeError:
            raise UserError(f"{path} cannot be sent, as its name is not UTF-8; rename it") from None
        self.total += length - self.sizes.get(name, 0)
        self.entries[name], self.sizes[name] = path, length
        if self.total > MOST_BYTES or len(self.entries) > MOST_FILES:
            largest = max(self.sizes, key=self.sizes.__getitem__)
            raise UserError(
                f"there is more to send than {size(MOST_BYTES)} or {MOST_FILES:,} files (the largest is "
                f"{self.entries[largest]}, {size(self.sizes[largest])}, and the last {path}); list what the job "
                "does not need in a .gitignore, and name large data as hf://datasets/…"
            )

    def _walk(self, root: Path, folder: Path, rules: _Rules | None) -> Iterator[Path]:
        """`rules` is None where no .gitignore counts."""
        if rules is not None:
            rules = rules + _rules_in(folder)
        for path in sorted(folder.iterdir()):
            if path.name == "__pycache__" or path.name.endswith(".egg-info"):
                continue
            why = "holds a secret" if path in self.withheld else _reason_to_leave(path, root, rules or [])
            if why:
                self.left_out[path] = why
            elif path.is_dir() and not path.is_symlink():
                yield from self._walk(root, path, rules)
            else:
                yield path


def _reason_to_leave(path: Path, root: Path, rules: _Rules) -> str | None:
    if path.name.startswith("."):
        return "hidden"
    if _is_ignored(path, rules):
        return "ignored"
    if path.is_symlink():
        inside = not path.readlink().is_absolute() and Path(os.path.realpath(path)).is_relative_to(root.resolve())
        return None if inside else "a link that leaves the folder"
    if not path.is_dir():
        return None if path.is_file() else "not a plain file"
    return "generated" if is_generated(path) else None


def _rules_in(folder: Path) -> _Rules:
    files = [path for path in (folder / ".git/info/exclude", folder / ".gitignore") if path.is_file()]
    try:
        return [(folder, GitIgnoreSpec.from_lines(path.read_text(errors="replace").splitlines())) for path in files]
    except ValueError as error:
        raise UserError(f"{folder / '.gitignore'}: {error}") from None


def _inherited_rules(root: Path) -> _Rules:
    """Those of the repository around `root`, unless they ignore `root` itself, which was asked for."""
    rules: _Rules = []
    for folder in (root, *root.parents):
        if folder != root:
            rules = _rules_in(folder) + rules
        if (folder / ".git").exists():
            return [] if _is_ignored(root, rules) else rules
    return []


def _is_ignored(path: Path, rules: _Rules) -> bool:
    ending = "/" if path.is_dir() and not path.is_symlink() else ""
    verdicts = [spec.check_file(path.relative_to(base).as_posix() + ending).include for base, spec in rules]
    return next((verdict for verdict in reversed(verdicts) if verdict is not None), False)
