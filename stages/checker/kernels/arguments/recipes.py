"""How a tensor is made, in a form that can be both run and written into a reproducer."""

import ast
import inspect
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Recipe:
    """A call of a function that needs nothing but torch. Its arguments are literals or further recipes."""

    def __init__(self, function: Callable[..., Tensor], *args: Any) -> None:
        self.function = function
        self.args = args

    def make(self) -> Tensor:
        return self.function(*(arg.make() if isinstance(arg, Recipe) else arg for arg in self.args))

    def parts(self) -> Iterator["Recipe"]:
        yield self
        for arg in self.args:
            if isinstance(arg, Recipe):
                yield from arg.parts()

    def __repr__(self) -> str:
        return f"{self.function.__name__}({', '.join(map(repr, self.args))})"


class Cast(Recipe):
    def __init__(self, recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__(Tensor.to, recipe, dtype)

    def __repr__(self) -> str:
        return f"{self.args[0]!r}.to({self.args[1]})"


class Stored(Recipe):
    """A tensor that the user gave. A reproducer finds it in a file."""

    def __init__(self, name: str, tensor: Tensor) -> None:
        super().__init__(Tensor.clone, tensor)
        self.name = name

    def __repr__(self) -> str:
        return f"stored[{self.name!r}]"


@dataclass(frozen=True)
class Slot:
    """The place of a tensor among the arguments."""

    name: str

    def __repr__(self) -> str:
        return f"given[{self.name!r}]"


def seed_of(*purpose: Any) -> int:
    return zlib.crc32(repr(purpose).encode()) % 100_000


def source_of(function: Callable[..., Any]) -> list[str]:
    """Its lines without annotations and docstring, which a short script has no room for."""
    (definition,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(definition, ast.FunctionDef)
    if ast.get_docstring(definition):
        del definition.body[0]
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(definition).splitlines()
