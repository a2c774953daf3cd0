"""Reading the log of a pip that failed. Its last lines say only that something did; the cause is further up."""

import json
import re
from itertools import takewhile

from packaging.utils import canonicalize_name

from jobrunner.base.text import one_line
from jobrunner.sources import web

from . import host, pip_main

_LISTED_RELEASES = 5
_LONGEST_CAUSE = 500
_DRAWING = "×│╰─> "  # noqa: RUF001
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_BUILD_OUTPUT = re.compile(r"\[\d+ lines? of output\]\n(.*?)\[end of output\]", re.DOTALL)
_PACKAGE = re.compile(r"^\s*(?:Collecting|Processing|Building wheel for) ([^\s<>=!~;]+)", re.MULTILINE)
#: The first match of the first of these that matches. What follows a tool's first error is mostly its consequence.
_TOOL_ERRORS = (
    r"^.*\S(?::\d+|\(\d+\)): (?:fatal |catastrophic )?error\b.*",  # gcc, clang, nvcc and meson
    r"^\S+\.(?:pyx|pxd|pxi):\d+:\d+: .*",  # Cython
    r"^error\[E\d+\]: .*",  # rustc
    r"^.*(?:undefined reference to|\bld: cannot find|nvcc fatal|ptxas (?:fatal|error)|: fatal error:).*",
    r"^\S*(?:cc|\+\+|cc1|cc1plus|clang): error: .*",
    r"^CMake Error.*(?:\n .*){0,3}",
)
# Its frames are indented, and the exception is not. pip cuts the head off its own.
_EXCEPTION = re.compile(r'^  File ".*\n(?: .*\n)*(\S.*(?:\n(?!During handling|The above|Traceback).*){0,3})', re.M)
_UNREACHABLE = re.compile(r"Retrying \(|NewConnectionError|Could not fetch URL")


def cause(log: str) -> str:
    log = _COLOUR.sub("", log)
    readers = (_full_disk, _other_hash, _conflict, _no_release, _failed_build, _git, _exception)
    found = next(filter(None, (read(log) for read in readers)), None) or _error_line(log)
    return one_line(web.without_credentials(found), _LONGEST_CAUSE)


def failed_in_a_build(log: str) -> bool:
    """For a reason that isolation might change."""
    return bool(_BUILD_OUTPUT.search(log)) and not found_no_version(log)


def found_no_version(log: str) -> bool:
    """Said by setuptools-scm, which hatch-vcs uses too."""
    return "unable to detect version" in log or "parse version from tag" in log


def lacking_build_requirements(log: str) -> list[str]:
    found = re.search(f"^ERROR: {pip_main.MARK}(.*)", log, re.MULTILINE)
    return list(json.loads(found[1])) if found else []


def _full_disk(log: str) -> str | None:
    return "no space left on the disk; free some, or set JOBRUNNER_CACHE" if "No space left" in log else None


def _other_hash(log: str) -> str | None:
    found = re.search(r"DO NOT MATCH THE HASHES.*\n\s*(\S+)(?s:.*?)Got\s+(\w+)", log)
    return other_file(*found.groups()) if found else None


def other_file(requirement: str, sha256: str) -> str:
    return f"{requirement} is not the file that the lock names: its sha256 is {sha256}"


def _conflict(log: str) -> str | None:
    found = re.search(r"The conflict is caused by:\n((?:.*\S.*\n)+)", log)
    if not found:
        return None
    demands = [line.strip() for line in found[1].splitlines()]
    for demand in demands:
        pinned = re.fullmatch(r"The user requested \(constraint\) ([\w.-]+).*", demand)
        if pinned and (module := host.shared_names().get(canonicalize_name(pinned[1]))):
            others = "; ".join(other for other in demands if "(constraint)" not in other)
            version = host.shared_modules()[module].version
            return f"it needs another {module} than this machine's {version}, which is never replaced: {others}"
    return f"the requirements conflict: {'; '.join(demands)}"


def _no_release(log: str) -> str | None:
    found = re.search(r"Could not find a version that satisfies the requirement (.*) \(from versions: (.*)\)", log)
    if not found:
        return None
    wanted, releases = found.groups()
    hints = []
    if releases != "none":
        hints.append(f"the newest that pip finds are {', '.join(releases.split(', ')[-_LISTED_RELEASES:])}")
    if "require a different python version" in log:
        hints.append("some releases need another version of Python")
    if _UNREACHABLE.search(log):
        hints.append("a package index could not be reached")
    hint = ", and ".join(hints) or "pip finds no file of that name for this machine"
    return f"no release satisfies {wanted}; {hint}"


def _failed_build(log: str) -> str | None:
    found = _BUILD_OUTPUT.search(log)
    if not found:
        return None
    # The closing line is indented as deeply as the output.
    output, _, indentation = found[1].rpartition("\n")
    output = "".join(f"{line.removeprefix(indentation)}\n" for line in output.splitlines())
    errors = (re.search(pattern, output, re.MULTILINE) for pattern in _TOOL_ERRORS)
    tool_error = next((error[0] for error in errors if error), None)
    # setuptools ends with `error: …` for what it expected, and may have shown a harmless traceback before that.
    ends_in_error = output.strip().rpartition("\n")[2].startswith("error")
    why = tool_error or (not ends_in_error and _exception(output)) or _error_line(output, last=True)
    packages = _PACKAGE.findall(log[: found.start()])
    return f"building {packages[-1].rpartition('/')[2]}: {why}" if packages else why


def _git(log: str) -> str | None:
    found = re.search(r"^\s*fatal: (.*)", log, re.MULTILINE)
    return f"git: {found[1]}" if found else None


def _exception(text: str) -> str | None:
    found = _EXCEPTION.findall(text)
    return found[-1] if found else None


def _error_line(text: str, last: bool = False) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()] or ["no output"]
    errors = [position for position, line in enumerate(lines) if re.match(r"(ERROR|error)\b", line)]
    if not errors:
        return lines[-1]
    position = errors[-1 if last else 0]
    # pip's newer errors have only a code on that line, and their sentence below it.
    if re.fullmatch(r"error: [a-z-]+", lines[position]):
        sentences = takewhile(lambda line: not line.startswith(("note:", "hint:")), lines[position + 1 :])
        return " ".join(line.lstrip(_DRAWING) for line in sentences) or lines[position]
    return lines[position].removeprefix("ERROR: ")
