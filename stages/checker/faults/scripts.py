"""The opening lines that every reproducer shares."""

import os
import sys
import textwrap
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

MOST_LINES = 60
#: In a reproducer, the file that holds `Reproducer.tensors`.
TENSORS_FILE = 'os.path.splitext(__file__)[0] + ".pt"'
_EXIT_2_ON_AN_EXCEPTION = "sys.excepthook = lambda *error: (traceback.print_exception(*error), sys.exit(2))"
#: A script that dies or hangs cannot choose its exit code, so it runs itself as a child and judges that.
IN_A_CHILD = [
    "if 'REPRODUCER_CHILD' not in os.environ:",
    "    command = ['timeout', '120', sys.executable, *sys.argv]",
    "    code = __import__('subprocess').run(command, env={**os.environ, 'REPRODUCER_CHILD': '1'}).returncode",
    "    sys.exit(code if code in (0, 2) else 1)",
]


def expecting(exception: str | None, statement: str) -> list[str]:
    """An exception of this type is the fault again, and any other leaves it unjudged."""
    if not exception:
        return [statement]
    exit_code = f"1 if type(error).__name__ == {exception!r} else 2"
    return [
        "try:",
        f"    {statement}",
        "except Exception as error:",
        f"    traceback.print_exc(); sys.exit({exit_code})",
    ]


def opening(title: str, refs: Mapping[str, str], env: Mapping[str, str] | None = None) -> list[str]:
    """Imports os, sys and torch, and each `file.py:name` or `module:name` in `refs` under its key.

    From then on, an uncaught exception ends the script with code 2.
    """
    lines = [f"# {line}" for line in textwrap.wrap(" ".join(title.split()), 116, max_lines=2)]
    lines += [
        "# Exits 1 while the fault remains, 0 once it is fixed, and 2 if it could not judge.",
        "import os, sys, traceback",
        _EXIT_2_ON_AN_EXCEPTION,
        *setting(env or {}),
    ]
    places = {alias: ref.rpartition(":") for alias, ref in refs.items()}
    folders = [str(Path(where).resolve().parent) for where, _, _ in places.values() if where.endswith(".py")]
    if folders:
        lines.append(f"sys.path += sys.argv[1:] or {list(dict.fromkeys(folders))!r}  # where the callables' files are")
    lines.append("import torch")
    for file in dict.fromkeys(Path(where) for where, _, _ in places.values() if where.endswith(".py")):
        lines += _loading_beside_a_namesake(file)
    return lines + [_import(alias, where, name) for alias, (where, _, name) in places.items()]


def setting(env: Mapping[str, str]) -> list[str]:
    lines, variables = [], dict(env)
    if python_path := variables.pop("PYTHONPATH", ""):  # too late for the variable to work
        lines.append(f"sys.path[:0] = {[os.path.abspath(folder) for folder in python_path.split(os.pathsep)]!r}")
    if variables:
        lines.append(f"os.environ.update({variables!r})")
    return lines


def with_first(lines: list[str], script: str) -> str:
    """The script, with lines that run before all that its opening sets or imports."""
    return script.replace(_EXIT_2_ON_AN_EXCEPTION, "\n".join([_EXIT_2_ON_AN_EXCEPTION, *lines]), 1)


def _name_of(file: Path) -> str:
    """An installed package may have taken a file's own name, as `kernels` does wherever transformers is."""
    found = PathFinder.find_spec(file.stem) if file.stem.isidentifier() else None
    is_taken = found and found.origin and Path(found.origin).resolve() != file.resolve()
    return f"own_{file.stem}" if is_taken else file.stem


def _loading_beside_a_namesake(file: Path) -> list[str]:
    if (name := _name_of(file)) == file.stem:
        return []
    path = f"os.path.join(*sys.argv[1:2] or [{str(file.resolve().parent)!r}], {file.name!r})"
    return [
        f"import importlib.util as util; spec = util.spec_from_file_location({name!r}, {path})",
        "spec.loader.exec_module(sys.modules.setdefault(spec.name, util.module_from_spec(spec)))",
    ]


def _import(alias: str, where: str, name: str) -> str:
    module = _name_of(Path(where)) if where.endswith(".py") else where
    if name.isidentifier() and all(part.isidentifier() for part in module.split(".")):
        return f"from {module} import {name} as {alias}"
    return f"import importlib; {alias} = importlib.import_module({module!r}).{name}"


def ref_of(thing: Any) -> str | None:
    """How a script could import this function or class, unless it is a lambda, a closure or an instance."""
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    name = getattr(thing, "__name__", "")
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not thing:
        return None
    file = getattr(module, "__file__", None)
    is_loose_file = file and not module.__package__ and "-packages" not in os.path.dirname(file)
    return f"{file if is_loose_file else module.__name__}:{name}"
