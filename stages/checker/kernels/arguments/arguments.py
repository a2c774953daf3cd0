"""One case's arguments, ready to be passed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ...core.cases import Case
from ..privacy import stand_ins
from ..privacy.stand_ins import StandIn
from . import draws, trees
from .recipes import DTYPES, Recipe, Slot


@dataclass
class Arguments:
    """`args` and `kwargs` hold a Slot for each tensor. A case's variations edit these fields before they are used."""

    case: Case
    seed: int
    args: list[Any]
    kwargs: dict[str, Any]
    recipes: dict[str, Recipe]
    wants_grad: list[str] = field(default_factory=list)
    trains_parameters: bool = True
    #: Each ends up in `args` or `kwargs`, or in `build_options` if it is for a module's factory.
    options: dict[str, Any] = field(default_factory=dict)
    build_options: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    autocast: str | None = None
    draw_upstream: Callable[[list[int], int], Tensor] = draws.upstream
    #: The only output that gets a gradient, if not all do.
    only_output: str | None = None
    #: What the memory around each of the candidate's tensors holds.
    surroundings: float = torch.nan
    #: The call gets the real values of these stand-ins.
    hidden: Sequence[StandIn] = ()

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: recipe.make() for name, recipe in self.recipes.items()}

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.case.dtype]

    @property
    def arithmetic(self) -> torch.dtype:
        """The narrowest dtype that the call computes in."""
        return DTYPES[self.autocast or self.case.dtype]

    def call(self, function: Callable[..., Any], tensors: Mapping[str, Tensor]) -> Any:
        args, kwargs = trees.with_each(Slot, lambda slot: tensors[slot.name], self.args, self.kwargs)
        if self.hidden:
            args, kwargs = stand_ins.replaced(lambda each: each.passed(), (args, kwargs))
        return function(*args, **kwargs)

    def outputs_of(self, result: Any) -> dict[str, Any]:
        return dict(trees.outputs_of(result, lambda key: stand_ins.hidden_key(key, self.hidden)))

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> "Arguments":
        twin = replace(self)
        twin.tensors = {**self.tensors, **tensors}
        return twin
