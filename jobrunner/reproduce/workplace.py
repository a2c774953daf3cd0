"""A temporary folder in which the job's files lie as they did, each under the whole of its old path."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from ..run.inputs import groups, paths
from ..sources import fetching

# Smaller files are copied, so that a stage that writes to one leaves the user's as it is.
_LARGEST_COPY = 64 << 20
# A whole path, or the start of a pattern.
_WHOLE_PATH = r"(?<![\w.~-])(?<![^/]/)({})(?=/?(?![\w./-])|/[\w./-]*[*?\[])"


class Workplace:
    """An `address` is an old absolute path without `..`. Nothing is written through a link, so none leads out."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def path(self, address: str) -> Path:
        return self.root / address.lstrip("/")

    def make_folder(self, address: str) -> None:
        if not self.path(address).resolve().is_relative_to(self.root):
            raise ValueError(f"{address} leads through a link")
        self.path(address).mkdir(parents=True, exist_ok=True)

    def _cleared(self, address: str) -> Path:
        self.make_folder(os.path.dirname(address))
        self.path(address).unlink(missing_ok=True)
        return self.path(address)

    def write(self, address: str, content: bytes, *, is_executable: bool = False) -> Path:
        path = self._cleared(address)
        path.write_bytes(content)
        path.chmod(0o755 if is_executable else 0o644)
        return path

    def link(self, address: str, source: Path) -> None:
        self._cleared(address).symlink_to(source.resolve())

    def bring_file(self, address: str, source: Path) -> None:
        if source.stat().st_size > _LARGEST_COPY:
            self.link(address, source)
        else:
            shutil.copy(source, self._cleared(address))

    def bring_group(self, pattern: str, folder: Path) -> None:
        start = groups.folder_of(pattern)
        for member in groups.Signer().matches(f"{folder}{pattern.removeprefix(start)}"):
            address = start + member.removeprefix(str(folder))
            if not self.path(address).exists():
                self.link(address, Path(member))

    def bring_project(self, address: str, folder: Path) -> None:
        self.make_folder(address)
        fetching.copy_source(folder, self.path(address))

    def mover(self, addresses: Iterable[str]) -> Callable[[str], str]:
        """A function that makes a text name these files and their folders here, where it had their old paths."""
        folders = {str(parent) for address in addresses for parent in Path(address).parents}
        known = {*addresses, *(folder for folder in folders if not paths.is_shared_as_a_whole(folder))}

        def moved(text: str) -> str:
            named = sorted((address for address in known if address in text), key=len, reverse=True)
            if not named:
                return text  # with what it remembers of how it was typed
            pattern = _WHOLE_PATH.format("|".join(map(re.escape, named)))
            return re.sub(pattern, lambda found: str(self.path(found[1])), text)

        return moved
