"""Files that are too many to name one by one: an installed package's modules, or a data set.

A group's key is `FOLDER/*SUFFIX`, `FOLDER/**/*SUFFIX`, or the path of one file. Its signature has digests of the
names that match, and of the sizes and the times of those that were read. Then it has a bit for each match, which
says whether it was read, so that an edit to any other does not count.
"""

import base64
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Container, Iterable
from contextlib import suppress

from ...base import digests
from . import paths

_LARGEST_UNGROUPED = 20
_LONGEST_SELECTION = 4_000
_ALL = "all"
_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,11}")


def key(folder: str, path: str, *, deep: bool) -> str:
    """Of the group in this folder to which the file belongs."""
    suffix = _SUFFIX.fullmatch(path, path.rfind("."))
    return f"{folder}/{'**/' if deep else ''}*{suffix[0] if suffix else ''}"


def _parts(group: str) -> tuple[str, str, bool]:
    folder, _, suffix = group.rpartition("/*")
    return folder.removesuffix("/**"), suffix, folder.endswith("/**")


def folder_of(group: str) -> str:
    return _parts(group)[0]


def covers(group: str, path: str) -> bool:
    if "/*" not in group:
        return group == path
    folder, suffix, deep = _parts(group)
    is_there = paths.is_within(path, [folder]) if deep else os.path.dirname(path) == folder
    return is_there and path.endswith(suffix)


def gather(files: Collection[str], most: int) -> dict[str, list[str]]:
    """The files by group, where they are more than `most`. One that stays single is its own key."""
    found = {path: [path] for path in files}
    if len(found) > most:
        found = _merged(found, deep=False)
    if len(found) > most:
        found = _merged(found, deep=True)
    return found


def _merged(entries: dict[str, list[str]], *, deep: bool) -> dict[str, list[str]]:
    """From the deepest folders up, joins the entries of one suffix wherever there are many."""
    found: dict[str, list[str]] = {}
    by_depth: dict[int, dict[str, dict[str, list[str]]]] = defaultdict(lambda: defaultdict(dict))
    for name, members in entries.items():
        folder = os.path.dirname(members[0])
        by_depth[folder.count("/")][key(folder, members[0], deep=deep)][name] = members
    for depth in range(max(by_depth), 0, -1):
        for group, held in by_depth[depth].items():
            folder = folder_of(group)
            if len(held) > _LARGEST_UNGROUPED and not (deep and paths.is_shared_as_a_whole(folder)):
                held = {group: [path for members in held.values() for path in members]}
            if deep and depth > 1:
                by_depth[depth - 1][key(os.path.dirname(folder), group, deep=True)] |= held
            else:
                found |= held
    return found


class Signer:
    """Walks each folder once. So it is for one moment only."""

    def __init__(self) -> None:
        self._trees: dict[tuple[str, bool], list[str]] = {}

    def sign(self, group: str, read: Container[str]) -> str:
        matches = self.matches(group)
        selection = base64.b64encode(zlib.compress(_bits(path in read for path in matches), 9)).decode()
        return self._signature(group, selection if len(selection) <= _LONGEST_SELECTION else _ALL)

    def sign_all(self, group: str) -> str:
        return self._signature(group, _ALL)

    def is_empty(self, group: str) -> bool:
        return not self.matches(group)

    def is_same(self, group: str, signature: str, *, with_times: bool) -> bool:
        then = signature.split(" ")
        try:
            now = self._signature(group, then[-1]).split(" ")
        except (ValueError, zlib.error):
            return False
        return now == then if with_times else now[:2] == then[:2]

    def _signature(self, group: str, selection: str) -> str:
        read = matches = self.matches(group)
        if selection != _ALL:
            bits = zlib.decompress(base64.b64decode(selection)).ljust(len(matches) // 8 + 1, b"\0")
            read = [path for index, path in enumerate(matches) if bits[index // 8] >> index % 8 & 1]
        sizes, times = [], []
        for path in read:
            with suppress(OSError):
                status = os.stat(path)
                sizes.append(status.st_size)
                times.append(status.st_mtime_ns)  # the ctime moves when an installer makes one more hard link
        folder = folder_of(group)
        names = [path.removeprefix(folder) for path in matches]
        return " ".join([*(digests.of_value(part)[:12] for part in (names, sizes, times)), selection])

    def matches(self, group: str) -> list[str]:
        if "/*" not in group:
            return [group] if os.path.exists(group) else []
        folder, suffix, deep = _parts(group)
        if (folder, deep) not in self._trees:
            self._trees[folder, deep] = sorted(paths.files_in(folder, deep=deep))
        return [path for path in self._trees[folder, deep] if path.endswith(suffix)]


def _bits(flags: Iterable[bool]) -> bytes:
    packed = bytearray()
    for index, flag in enumerate(flags):
        if index % 8 == 0:
            packed.append(0)
        packed[-1] |= flag << index % 8
    return bytes(packed)
