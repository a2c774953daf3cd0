"""The strings and numbers that are a library's own, and so are not private when a workload passes them."""

import inspect
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import torch

_OF_TORCH = re.compile(r"none|batchmean|cpu|cuda(:\d+)?|(b?float|fp|bf|u?int)\d{1,2}")


def is_spelled(module: str, value: Any) -> bool:
    """Whether torch has an option or a function of this name, or the code that the module uses has it as a literal."""
    if not isinstance(value, str):
        return any(re.search(rf"(?<![\w.]){re.escape(str(value))}(?![\w.])", source) for source in _sources(module))
    if _OF_TORCH.fullmatch(value) or value in vars(torch.nn.functional) or hasattr(torch.Tensor, value):
        return True
    return any(f'"{value}"' in source or f"'{value}'" in source for source in _sources(module))


@cache
def _sources(module: str) -> list[str]:
    """Of the module and of what it takes from its package, but not of the whole package, where the workload may lie.

    Every worker must find the same, whichever other modules it has imported.
    """
    package, names = module.partition(".")[0], [module]
    for name in names:
        for value in list(vars(sys.modules[name]).values()):
            if inspect.isfunction(value) or inspect.isclass(value):
                used = str(value.__module__)
            elif inspect.ismodule(value) and not value.__name__.startswith(f"{name}."):
                used = value.__name__
            else:
                continue
            if used.partition(".")[0] == package and used in sys.modules and used not in names:
                names.append(used)
    files = (Path(vars(sys.modules[name]).get("__file__") or "") for name in names)
    return [file.read_text(errors="replace") for file in files if file.suffix == ".py" and file.is_file()]
