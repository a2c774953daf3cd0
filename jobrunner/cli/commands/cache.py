"""`jobrunner cache`: show the cache's size, or prune it."""

import argparse
import math
import time

from ...base import machine, quantities
from ...base.errors import UserError
from ...base.text import size
from ...report import terminal
from ...sources import cache

_CONTENTS = {
    "environments": "installed upstreams",
    "downloads": "archives, sdists and wheels",
    "compile": "Triton's and Inductor's kernels",
    "hub": "files from the Hugging Face Hub",
    "bytecode": "compiled Python modules",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["prune"], help="remove what no running job may need")
    parser.add_argument("--older-than", metavar="AGE", help="prune only what has not been used for so long: 30d, 12h")


def main(args: argparse.Namespace) -> int:
    if args.older_than is not None and args.action != "prune":
        raise UserError("--older-than goes with `jobrunner cache prune`")
    try:
        if args.action == "prune":
            _prune(_cutoff(args.older_than))
        _show()
    except OSError as error:
        raise UserError(f"cannot use the cache {machine.cache_folder()}: {error.strerror}") from None
    return 0


def _cutoff(age: str | None) -> float:
    if age is None:
        return math.inf
    if age.strip().replace(".", "").isdecimal():  # elsewhere that is seconds, but here it would be meant as days
        raise UserError(f"--older-than: '{age}' needs a unit, as in {age}d")
    try:
        return time.time() - quantities.seconds(age)
    except ValueError:
        raise UserError(f"--older-than: '{age}' is not an age; write 30d or 12h") from None


def _prune(cutoff: float) -> None:
    if not machine.cache_folder().exists():
        return
    pruned = cache.prune(cutoff)
    terminal.say(f"Removed {_entries(pruned.removed)}, which freed {size(pruned.freed_bytes)}.")
    if pruned.kept_for_running_jobs:
        terminal.say(f"Kept {_entries(pruned.kept_for_running_jobs)} that a running job may need.")


def _show() -> None:
    entries = cache.entries()
    if not entries:
        terminal.say(f"{machine.cache_folder()} is empty")
        return
    sizes = {entry: cache.size_of(entry.folder) for entry in entries}
    terminal.say(f"{machine.cache_folder()} holds {size(sum(sizes.values()))}")
    for area, contents in _CONTENTS.items():
        if in_area := [sizes[entry] for entry in entries if entry.area == area]:
            terminal.say(f"  {area:<12}  {size(sum(in_area)):>9}  {_entries(len(in_area)):<11}  {contents}")


def _entries(count: int) -> str:
    return "1 entry" if count == 1 else f"{count:,} entries"
