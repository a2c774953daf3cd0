"""Every patch of torch and Triton, and every private name of theirs, is in stages/internals."""

import ast
import re
from pathlib import Path

import pytest

STAGES = Path(__file__).parents[3] / "stages"
PRIVATE = re.compile(r"(torch|triton)(\.\w+)*\._(?!_)\w[\w.]*|triton\.(runtime|compiler|backends|knobs)\b[\w.]*")
OF_A_NAMED_TUPLE = ("_replace", "_fields", "_asdict")


def offences(source):
    nodes, found, has_torch = list(ast.walk(ast.parse(source))), [], "import torch" in source or "from torch" in source
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found += [name for alias in node.names if PRIVATE.fullmatch(name := prefix + alias.name)]
        elif isinstance(node, ast.Constant) and PRIVATE.fullmatch(str(node.value)):
            found.append(node.value)
        elif isinstance(node, ast.Attribute):
            name = ast.unparse(node)
            is_patch = isinstance(node.ctx, ast.Store) and re.match(r"(torch|triton)\.(?!backends)", name)
            is_private = re.match(r"_[^_]", node.attr) and node.attr not in OF_A_NAMED_TUPLE
            is_ours = ast.unparse(node.value) in ("self", "cls", "os", "sys")
            if PRIVATE.fullmatch(name) or is_patch or (has_torch and is_private and not is_ours):
                found.append(name)
    return found


def test_none_is_used_elsewhere():
    files = [file for file in STAGES.rglob("*.py") if file.relative_to(STAGES).parts[0] != "internals"]
    assert len(files) > 50
    assert {str(file): found for file in files if (found := offences(file.read_text()))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from torch.utils import _pytree",
        "import torch._dynamo",
        "from triton.runtime.autotuner import Autotuner",
        "torch._C.anything()",
        "torch.autograd.Function.apply = mine",
        "preload('torch._dynamo')",
        "import torch\noperator._schema",
    ],
)
def test_each_way_to_use_one_is_noticed(source):
    assert offences(source)
