"""The scripts that a stage seems to run, guessed without running it."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path

from .loader import Step
from .spec import WITH_A_COMMAND

_SCRIPT = re.compile(r"""["']([^"'\n]+\.(?:py|sh))["']|([^\s"'=;|&<>()]+\.(?:py|sh))\b""")
_MODULE = re.compile(r"\s-m\s+([\w.]+)")


def of_step(step: Step, folder: Path) -> set[Path]:
    """`folder` is the job's."""
    if step.uses in WITH_A_COMMAND:
        return _scripts_in(step.params.get("run") or "", folder / (step.params.get("directory") or "."))
    return _scripts_in(step.stage.run or "", folder)


def _scripts_in(command: str, folder: Path) -> set[Path]:
    names = {quoted or bare for quoted, bare in _SCRIPT.findall(command)}
    names |= {bare for quoted in names for _, bare in _SCRIPT.findall(quoted)}
    modules = {path for module in _MODULE.findall(command) for path in _module_files(folder, f"{module}.__main__")}
    return {folder / name for name in names if len(name) < 255 and (folder / name).is_file()} | modules


def _module_files(folder: Path, dotted: str) -> Iterable[Path]:
    for part in filter(None, dotted.split(".")):
        folder /= part
        yield from (path for path in (folder.with_suffix(".py"), folder / "__init__.py") if path.is_file())


def with_local_imports(files: Iterable[Path]) -> set[Path]:
    """These files and, read but never run, the modules beside them that they import."""
    seen: set[Path] = set()
    waiting = [(path.resolve(), path.resolve().parent) for path in files]
    while waiting:
        path, root = waiting.pop()
        if path in seen:
            continue
        seen.add(path)
        waiting += [(file, root) for file in _imported_files(path, root)]
    return seen


def _imported_files(path: Path, root: Path) -> Iterable[Path]:
    if path.suffix != ".py":
        return
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return  # the stage will say so
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(root, alias.name)
        elif isinstance(node, ast.ImportFrom):
            start = path.parents[min(node.level, len(path.parents)) - 1] if node.level else root
            for alias in node.names:
                yield from _module_files(start, f"{node.module or ''}.{alias.name}")
