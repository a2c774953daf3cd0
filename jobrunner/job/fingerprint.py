"""What a record depends on: its stage's definition, its code and the upstream."""

import ast
import importlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from ..base import digests
from .loader import Audit, Step
from .spec import BUILTINS

_SCRIPT = re.compile(r"""["']([^"'\n]+\.(?:py|sh))["']|([^\s"'=;|&<>()]+\.(?:py|sh))\b""")
_BOUNDS = ("timeout", "stall_timeout", "retries", "required")
_MODULE = re.compile(r"\s-m\s+([\w.]+)")


def settings(audit: Audit, step: Step) -> dict[str, Any]:
    """The stage's definition as its record shows it."""
    defined = step.stage.model_dump(exclude_defaults=True, exclude={"name", "uses", "params", "env"})
    return {
        **defined,
        **{key: value for key, value in (("with", step.params), ("env", audit.job.env | step.stage.env)) if value},
    }


def fingerprints(audit: Audit, local_digest: str | None) -> dict[str, str]:
    """`local_digest` stands for a local upstream, so that its records survive a move to another machine."""
    upstream = local_digest or (audit.upstream and re.sub(r"://[^/]*@", "://", audit.upstream.spec))
    found: dict[str, str] = {}
    hashed: dict[frozenset[Path], list[str]] = {}
    for step in audit.steps:
        files = frozenset(step.mentions.code | scripts_in(step.stage.run or "", audit.folder))
        if files not in hashed:
            hashed[files] = sorted(digests.of_file(path) for path in with_local_imports(files))
        builtin = _builtin_code(step.uses) if step.uses in BUILTINS else None
        typed = None if builtin else step.stage.params  # 3.1 and 3.10 differ to a field that is text
        installed = found[step.install].partition("-")[0] if step.install else None
        defined = settings(audit, step)
        bounds = [defined.pop(key, None) for key in _BOUNDS]
        work = digests.of_value([step.uses, defined, typed, hashed[files], builtin, upstream, installed])
        found[step.name] = f"{work}-{digests.of_value(bounds)[:4]}"
    return found


def same_work(one: str, other: str) -> bool:
    """True also when only the bounds differ, so that a stage that timed out can go on with a longer timeout."""
    return one.partition("-")[0] == other.partition("-")[0]


def scripts_in(command: str, folder: Path) -> set[Path]:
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
        try:
            nodes = ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else iter(())
        except (SyntaxError, ValueError):
            continue  # the stage will say so
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                start = path.parents[min(level, len(path.parents)) - 1] if level else root
                waiting += [
                    (file, root) for name in node.names for file in _module_files(start, f"{package}.{name.name}")
                ]
    return seen


@cache
def _builtin_code(name: str) -> list[str]:
    """All of stages/ but the other stages' own packages."""
    root = Path(importlib.import_module("jobrunner.stages").__path__[0])
    others = {module.rpartition(".")[2] for other, module in BUILTINS.items() if other != name}
    return [
        digests.of_file(path) for path in sorted(root.rglob("*.py")) if path.relative_to(root).parts[0] not in others
    ]
