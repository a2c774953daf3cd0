"""One case's arguments, ready to be passed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from torch import Tensor

from . import stand_ins, trees
from .inputs import GRAD_OUTPUT
from .point import EVERY_INPUT, Point
from .recipes import Recipe, Slot
from .stand_ins import StandIn


@dataclass
class Sample:
    """`args` and `kwargs` hold a Slot for each tensor. `build_options` go to a module's factory.

    If it has `hidden` values, they hold stand-ins too, and the call gets the real ones.
    """

    point: Point
    args: list[Any]
    kwargs: dict[str, Any]
    recipes: dict[str, Recipe]
    wants_grad: list[str]
    build_options: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    hidden: Sequence[StandIn] = ()

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: recipe.make() for name, recipe in self.recipes.items()}

    def call(self, function: Callable[..., Any], tensors: Mapping[str, Tensor]) -> Any:
        args, kwargs = trees.with_each(Slot, lambda slot: tensors[slot.name], self.args, self.kwargs)
        if self.hidden:
            args, kwargs = stand_ins.replaced(lambda each: each.original, (args, kwargs))
        return function(*args, **kwargs)

    def outputs_of(self, result: Any) -> dict[str, Any]:
        return dict(trees.outputs_of(result, lambda key: stand_ins.hidden_key(key, self.hidden)))

    def with_own_copies(self, name: str) -> tuple["Sample", list[str]]:
        """With a tensor of its own in each place where this one is passed, and the names of those."""
        places: list[str] = []

        def renamed(slot: Slot) -> Slot:
            if slot.name != name:
                return slot
            places.append(f"{name} in place {len(places) + 1}")
            return Slot(places[-1])

        args, kwargs = trees.with_each(Slot, renamed, self.args, self.kwargs)
        recipes = self.recipes | dict.fromkeys(places, self.recipes[name])
        return replace(self, args=args, kwargs=kwargs, recipes=recipes, wants_grad=[*self.wants_grad, *places]), places

    def layout_of(self, name: str) -> str | None:
        targets = (name,) if name == GRAD_OUTPUT else (name, EVERY_INPUT)
        return next((change.value for change in self.point.of_kind("layout") if change.target in targets), None)


@dataclass(frozen=True)
class Script:
    """A case's calls on one object: the one that is judged, and any `before` it or `between` its two passes."""

    sample: Sample
    before: Sample | None = None
    between: Sample | None = None
    with_backward: bool = True
