"""A script that replays one failing case without jobrunner: the modules that judged it, joined into one file."""

import ast
import re
import sys
from dataclasses import asdict
from pathlib import Path
from pprint import pformat
from typing import Any

from .. import GRAD_OUTPUT, Kernel
from ..findings import Finding

_MODULES = ("../findings", "cases", "tensors", "judge", "calls", "autotune", "probe", "huge")
_HEAD = '''\
"""Replays one failing case, and exits 1 if it still fails. It needs torch and the library under test,
which the Python named in AUDITED_WITH has.

Usage: python <this file> [the job file's folder]
"""

from __future__ import annotations

CHECK = {check!r}
FOUND = {found!r}
JOB_FOLDER = {folder!r}
AUDITED_WITH = {python!r}
DEVICE = {device!r}
CASE = {case}
KERNEL = {kernel}
GRAD_OUTPUT = {grad_output!r}
'''
_TAIL = """
def main():
    import functools, importlib, types

    os.environ["TRITON_CACHE_AUTOTUNING"] = "0"
    os.chdir(sys.argv[1] if sys.argv[1:] else JOB_FOLDER)

    def load(ref):
        where, _, name = ref.rpartition(":")
        if where.endswith(".py"):
            sys.path.insert(0, os.path.dirname(os.path.abspath(where)))
            where = os.path.basename(where)[:-3]
        return functools.reduce(getattr, name.split("."), importlib.import_module(where))

    inputs = {name: types.SimpleNamespace(**given) for name, given in KERNEL["inputs"].items()}
    kernel, case = types.SimpleNamespace(**{**KERNEL, "inputs": inputs}), Case(**CASE)
    run, failed = probe_huge if case.family in HUGE else probe, False
    for finding in run(load(kernel.candidate), load(kernel.reference), kernel, case, DEVICE):
        if finding.outcome != "running":
            print(f"{finding.aspect}: {finding.outcome} {finding.detail}", flush=True)
            failed |= finding.outcome in FAILURES and CHECK.startswith(f"{finding.aspect}/")
    sys.exit(failed)


if __name__ == "__main__":
    main()
"""


def _without_own_imports(path: Path) -> str:
    source = path.read_text()
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and node.level:
            del lines[node.lineno - 1 : node.end_lineno]
    return "".join(lines)


def write(kernels: dict[str, Kernel], device: str, folder: Path, check: str, failure: Finding) -> dict[str, Any]:
    if "replay" not in failure.data:
        return {}
    name, case = failure.data["replay"]
    head = _HEAD.format(
        check=check,
        found=failure.detail,
        folder=str(Path.cwd()),
        python=sys.executable,
        device=device,
        case=pformat(case, width=110, sort_dicts=False),
        kernel=pformat(asdict(kernels[name]), width=110, sort_dicts=False),
        grad_output=GRAD_OUTPUT,
    )
    modules = [_without_own_imports(Path(__file__).parent / f"{module}.py") for module in _MODULES]
    script = folder / f"reproduce_{re.sub(r'[^A-Za-z0-9]+', '_', check)}.py"
    script.write_text("\n\n".join([head, *modules, _TAIL]))
    return {"script": script.name}
