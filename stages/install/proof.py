"""Showing that `import` gives the pinned code, and nothing else of that name."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from jobrunner.api import Context
from jobrunner.base import causes, digests
from jobrunner.base.text import count

from .environment import Environment

_STRAYS = {"test", "tests", "doc", "docs", "example", "examples", "benchmark", "benchmarks", "scripts"}
# Builds write the version in: into a file of its own, or into one line of another.
_VERSION_FILE = re.compile(r"(.*_)?version(_.*)?\.py")
_VERSION_LINE = re.compile(rb"""__version(_tuple)?__\s*(:[^=]*)?=\s*("[^"]*"|'[^']*'|\([^()]*\))\s*(#.*)?""")
_LOCATE = """
import gc, importlib, json, os, sys
gc.disable()
module = importlib.import_module(sys.argv[1])
origin = getattr(module, "__file__", None) or next(iter(module.__path__))
print("\\n" + json.dumps([origin]), flush=True)
os._exit(0)
"""


def top_level_modules(distribution: metadata.Distribution) -> list[str]:
    names = {file.parts[0].partition(".")[0] for file in distribution.files or [] if file.suffix in (".py", ".so")}
    return sorted(name for name in names if name.isidentifier() and name not in _STRAYS)


def main_modules(name: str, modules: list[str]) -> list[str]:
    return [module for module in modules if canonicalize_name(module) == canonicalize_name(name)] or modules


def check_imports(environment: Environment, modules: list[str], ctx: Context) -> None:
    if not modules:
        ctx.check("import", False, "the upstream installed no module; if it has one, name it under `imports`")
    for module in modules:
        command = [str(environment.python), "-P", "-c", _LOCATE, module]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        sys.stderr.write(done.stderr)
        last_line = done.stdout.strip().rpartition("\n")[2]
        if done.returncode or not last_line.startswith('["'):
            why = causes.explain(done.stderr) or done.stderr.strip().rpartition("\n")[2]
            ctx.check(f"import/{module}", False, why or f"the import ended its process with code {done.returncode}")
            continue
        (origin,) = json.loads(last_line)
        is_pinned = Path(origin).resolve().is_relative_to(environment.packages.resolve())
        detail = origin if is_pinned else f"it comes from {origin}, not from the pinned code; check PYTHONPATH"
        ctx.check(f"import/{module}", is_pinned, detail)
    ctx.judged("import")


def check_files(environment: Environment, name: str, ctx: Context) -> None:
    """A release's wheel need not have been built from its sdist, whose digest the results carry."""
    by_name = defaultdict(list)
    for path in digests.source_files(environment.source):
        if (environment.source / path).is_file():  # not a link that leads nowhere
            by_name[path.name].append(path)
    modules = [file for file in environment.distribution(name).files or [] if file.suffix == ".py"]
    compared = 0
    differing: list[str] = []
    only_installed: list[str] = []
    for file in modules:
        if _VERSION_FILE.fullmatch(file.name):
            continue
        installed = _code(environment.packages / file)
        twins = [path for path in by_name[file.name] if path.parts[-len(file.parts) :] == file.parts]
        # `package_dir` may install a folder under another name.
        if any(_code(environment.source / path) == installed for path in twins or by_name[file.name]):
            compared += 1
        else:
            (differing if twins else only_installed).append(str(file))
    if only_installed:
        files = count(len(only_installed), "installed Python file")
        ctx.note(f"the source tree lacks {files}, which could not be compared: {', '.join(only_installed[:5])}")
    if not (compared or differing):
        return
    ctx.plan("matches_source")
    if differing:
        examples = ", ".join(differing[:5])
        ctx.check("matches_source", False, f"{len(differing)} installed files differ from the source tree: {examples}")
    else:
        ctx.check("matches_source", True, f"{compared} installed Python files equal the source tree's")
    ctx.judged("matches_source")


def _code(path: Path) -> list[bytes]:
    return [line for line in path.read_bytes().splitlines() if not _VERSION_LINE.fullmatch(line)]
