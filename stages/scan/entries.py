"""An `equivalence` job for the scanned functions, complete but for the body of each reference."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checker.kernels.arguments import draws
from ..checker.kernels.investigation import KernelInvestigation
from ..checker.kernels.outline import Outline
from ..checker.kernels.privacy import made_up
from .checking import Plan
from .choice import Chosen
from .recording.journal import Call, Target
from .subjects import Setting

JOB_FILE = "equivalence.yaml"
_CODE_FILE = "equivalence_pairs.py"
# A smaller integer is more likely an axis or a count that equals a size by chance.
_LEAST_SIZE = 4


@dataclass(frozen=True)
class _Entry:
    name: str
    settings: dict[str, Any]
    code: str


def write(plans: Sequence[Plan], setting: Setting, folder: Path) -> int:
    """Returns how many functions have an entry."""
    entries = [entry for entry in map(_first_entry, plans) if entry]
    if entries:
        (folder / JOB_FILE).write_text(_job_file(entries, setting))
        (folder / _CODE_FILE).write_text(_code_file(entries, setting))
    return len(entries)


def _first_entry(plan: Plan) -> _Entry | None:
    outlines = [each.outline for each in plan.investigations if isinstance(each, KernelInvestigation)]
    for call, outline in zip(plan.chosen.calls, outlines, strict=False):  # an optimizer has none
        if outline and _is_describable(call, outline):
            return _entry(plan.chosen, call, outline)
    return None


def _is_describable(call: Call, outline: Outline) -> bool:
    """`inputs` cannot say that a tensor holds log-probabilities, say, or a rotary table."""
    for leaf in outline.shapes.leaves.values():
        described = outline.inputs.get(leaf.name)
        has_range = isinstance(described, dict) and "range" in described
        if described is None or leaf.role == "kept" or (leaf.role == "data" and not (leaf.free or has_range)):
            return False
        if leaf.role != "data" and (leaf.dtype is None or "float" in leaf.dtype):  # indices that are kept as floats
            return False
    passed = [*call.names, *call.keywords]
    if call.autocast or call.has_module:
        return False
    return all(name in outline.inputs or _is_code(outline.scalars.get(name)) for name in passed)


def _is_code(spelling: str | None) -> bool:
    if spelling is None:
        return False
    try:
        ast.literal_eval(spelling)
    except (ValueError, SyntaxError):
        return bool(re.fullmatch(r"torch\.\w+", spelling))
    return True


def _size_in(call: Call, spelling: str) -> str | None:
    """An integer argument that is one of the tensors' sizes must follow it."""
    if spelling.isdecimal() and int(spelling) >= _LEAST_SIZE:
        for name, shape in call.shapes.items():
            if int(spelling) in shape:
                return f"{name}.shape[{shape.index(int(spelling))}]"
    return None


def _with_a_coarse_bound(described: Any, call: Call) -> Any:
    """A `below` that is no size comes from the largest recorded value."""
    if not (isinstance(described, dict) and described.get("below", "").isdecimal()):
        return described
    sizes = {size for shape in call.shapes.values() for size in shape}
    _, below = made_up.coarse_args(draws.integers, (0, int(described["below"])), sizes)
    return described | {"below": str(below)}


def _callable(target: Target) -> str:
    if target.kind == "operator":
        return f"torch.ops.{target.path}"
    return f"_kernels.{target.path}" + (".apply" if target.kind == "autograd" else "")


def _entry(row: Chosen, call: Call, outline: Outline) -> _Entry:
    """A job passes tensors by position and options by keyword, which `apply` does not take. Hence the wrapper."""
    function = re.sub(r"\W", "_", row.name)
    scalars = {name: outline.scalars[name] for name in [*call.names, *call.keywords] if name not in outline.inputs}
    sizes = {name: size for name, spelling in scalars.items() if (size := _size_in(call, spelling))}
    options = [f"{name}={spelling}" for name, spelling in scalars.items() if name not in sizes]
    parameters = ", ".join([*outline.inputs, *options])
    passed = [sizes.get(name, name) for name in call.names]
    passed += [f"{name}={sizes.get(name, name)}" for name in call.keywords]
    code = (
        f"def fused_{function}({parameters}):\n"
        f"    import {row.target.module} as _kernels\n\n"
        f"    return {_callable(row.target)}({', '.join(passed)})\n\n\n"
        f"def plain_{function}({parameters}):\n"
        f'    raise NotImplementedError("write {row.name} in plain torch")\n'
    )
    settings: dict[str, Any] = {
        "candidate": f"{_CODE_FILE}:fused_{function}",
        "reference": f"{_CODE_FILE}:plain_{function}",
        "inputs": {name: _with_a_coarse_bound(given, call) for name, given in outline.inputs.items()},
    }
    if outline.in_place:
        settings["in_place"] = list(outline.in_place)
    if not outline.backward:
        settings["backward"] = False
    return _Entry(function, settings, code)


def _job_file(entries: list[_Entry], setting: Setting) -> str:
    lines = [
        f"# Copy this file and {_CODE_FILE} out of the results, and write the `plain_` functions there.",
        "# To audit a pinned release, add its `upstream` and an `install` stage.",
        "name: references",
        *([f"env: {json.dumps(setting.variables)}"] if setting.variables else []),
        "stages:",
        "  - name: equivalence",
        "    with:",
        "      kernels:",
    ]
    for entry in entries:
        lines.append(f"        {entry.name}:")
        for key, value in entry.settings.items():
            if isinstance(value, dict):
                lines.append(f"          {key}:")
                lines += [f"            {name}: {json.dumps(item)}" for name, item in value.items()]
            else:
                lines.append(f"          {key}: {json.dumps(value)}")
    return "\n".join(lines) + "\n"


def _code_file(entries: list[_Entry], setting: Setting) -> str:
    head = f'"""Each scanned kernel, and the place for its reference. {JOB_FILE} holds one against the other."""\n\n'
    folders = setting.own_folders
    if folders:
        head += f"import sys\n\nimport torch\n\nsys.path += {folders!r}  # where the workload found the kernels\n"
    else:
        head += "import torch\n"
    return "\n\n".join([head, *(entry.code for entry in entries)])
