"""Making and driving optimizers that are not quite like Adam: Muon, schedule-free ones, wrappers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.nn import Parameter

#: A `torch.optim.Optimizer`, or anything with its methods. Wrappers often do not inherit from it.
AnyOptimizer = Any


class Combined:
    """Several optimizers, each with its own parameters, driven as one."""

    def __init__(self, parts: Sequence[AnyOptimizer]) -> None:
        self.parts = list(parts)

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for part in self.parts for group in part.param_groups]

    @property
    def state(self) -> dict[Tensor, Any]:
        return {param: held for part in self.parts for param, held in part.state.items()}

    def step(self) -> None:
        for part in self.parts:
            part.step()

    def train(self) -> None:
        for part in self.parts:
            set_mode(part, "train")

    def eval(self) -> None:
        for part in self.parts:
            set_mode(part, "eval")

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        for part, state in zip(self.parts, saved["parts"], strict=True):
            part.load_state_dict(state)


def keywords_of(factory: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(factory).parameters
    except ValueError:  # a class written in C
        return {}


def construct(
    factory: Callable[..., Any], params: Sequence[Any], names: Mapping[Parameter, str], options: Mapping[str, Any]
) -> AnyOptimizer:
    """Ready to step. A factory with a keyword `names` gets each parameter's name, and it may return a list."""
    # YAML has no tuples, and some optimizers insist on one for `betas`.
    keywords = {key: tuple(value) if isinstance(value, list) else value for key, value in options.items()}
    if "names" in keywords_of(factory):
        keywords["names"] = names
    made = factory(params, **keywords)
    optimizer = Combined(made) if isinstance(made, list | tuple) else made
    set_mode(optimizer, "train")
    return optimizer


def set_mode(optimizer: AnyOptimizer, mode: str) -> None:
    """A schedule-free optimizer steps in `train` mode. In `eval` mode it puts the weights to use in the model."""
    switch = getattr(optimizer, mode, None)
    if callable(switch):
        switch()


def set_option(group: dict[str, Any], key: str, value: Any) -> None:
    """As a scheduler does it: compiled optimizers keep the learning rate in a tensor, which must stay one."""
    if isinstance(group[key], Tensor):
        group[key].fill_(value)
    else:
        group[key] = value
