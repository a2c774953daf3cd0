"""Telling a backward pass that someone wrote from one that autograd derived."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from .dispatch import pytree


def written_backwards(outputs: Iterable[Tensor]) -> list[Any]:
    """The autograd.Functions behind these tensors. One that is written in C++ stands there as its node."""
    nodes: list[Any] = [output.grad_fn for output in outputs]
    seen, found = {None}, []
    while nodes:
        if (node := nodes.pop()) in seen:
            continue
        seen.add(node)
        nodes += [following for following, _ in node.next_functions]
        if isinstance(node, BackwardCFunction):
            found.append(node._forward_cls)  # type: ignore[attr-defined]
        elif "CppNode" in node.name():
            found.append(node)
    return found


class Constants(TorchFunctionMode):
    """Values that a function takes out of the graph on purpose, by `detach` or under `no_grad`.

    The first call under it records them, and later calls get those again, whatever their inputs.
    """

    def __init__(self) -> None:
        super().__init__()
        self._recorded: list[Tensor] = []
        self._position = 0

    def __enter__(self) -> "Constants":
        self._position = 0
        super().__enter__()
        return self

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        # Only the `forward` of an autograd.Function runs with forward-mode gradients off.
        if not (isinstance(result, Tensor) and result.is_floating_point() and torch._C._is_fwd_grad_enabled()):
            return result
        has_left = not result.requires_grad or (result._is_view() and result.grad_fn is None)
        if not has_left or not pytree.tree_any(lambda each: getattr(each, "requires_grad", False), (args, kwargs)):
            return result
        self._position += 1
        if self._position > len(self._recorded):
            self._recorded.append(result.detach().clone())
            return result
        return self._recorded[self._position - 1].clone()
