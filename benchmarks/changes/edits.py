"""Ways to change a training run, from which the catalog is made. Each returns a function that edits a `Training`."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from .models import Training

Edit = Callable[[Training], Any]


def each(pattern: str, change: Callable[[Any], Any]) -> Edit:
    """Of the modules whose names match."""

    def edit(training: Training) -> None:
        depth, named = pattern.count("."), list(training.model.named_modules())
        modules = [module for name, module in named if fnmatchcase(name, pattern) and name.count(".") == depth]
        assert modules, pattern
        with torch.no_grad():
            for module in modules:
                change(module)

    return edit


def attribute(pattern: str, **values: Any) -> Edit:
    def assign(module: nn.Module) -> None:
        for name, value in values.items():
            setattr(module, name, value)

    return each(pattern, assign)


def method(pattern: str, **functions: Callable[..., Any]) -> Edit:
    return each(pattern, lambda module: vars(module).update({n: MethodType(f, module) for n, f in functions.items()}))


def output(pattern: str, change: Callable[[Tensor], Tensor]) -> Edit:
    return each(pattern, lambda module: module.register_forward_hook(lambda _, __, result: change(result)))


def setting(**values: Any) -> Edit:
    return lambda training: vars(training).update(values)


def option(**values: Any) -> Edit:
    return lambda training: training.options.update(values)


def batch(change: Callable[[Tensor], Tensor]) -> Edit:
    def edit(training: Training) -> None:
        draw = training.batch

        def changed() -> tuple[Tensor, Tensor]:
            inputs, labels = draw()
            return change(inputs), labels

        training.batch = changed

    return edit


def with_gradient_times(factor: float) -> Callable[[Tensor], Tensor]:
    def scaled(tensor: Tensor) -> Tensor:
        tensor = tensor.clone()
        tensor.register_hook(lambda gradient: gradient * factor)
        return tensor

    return scaled


def renamed(old: str, new: str) -> Callable[[Any], None]:
    """The old name still reaches it."""

    def rename(module: nn.Module) -> None:
        child = getattr(module, old)
        delattr(module, old)
        module.add_module(new, child)
        vars(module)[old] = child

    return rename


def fuse_projections(attention: Any) -> None:
    parts = [attention.query, attention.key, attention.value]
    del attention.query, attention.key, attention.value
    attention.qkv = nn.utils.skip_init(nn.Linear, parts[0].in_features, 3 * parts[0].out_features)
    attention.qkv.weight.copy_(torch.cat([part.weight for part in parts]))
    attention.qkv.bias.copy_(torch.cat([part.bias for part in parts]))
    attention.project = lambda x: attention.qkv(x).chunk(3, -1)


class LargerSteps(torch.optim.AdamW):
    """By a tenth, which its options do not show."""

    def __init__(self, parameters: Any, lr: float, **options: Any) -> None:
        super().__init__(parameters, 1.1 * lr, **options)
