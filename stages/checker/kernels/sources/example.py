"""Arguments that the user's `example` function makes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..arguments.recipes import Stored, seed_of
from ..outline import Leaf, Shapes, Size
from ..subject import Unusable
from . import domains
from .described import Draft, plainest, with_slots


class Example:
    """Its integer parameters are the sizes."""

    def __init__(self, function: Callable[..., Any], names: Sequence[str], listed: Mapping[str, Sequence[int]]) -> None:
        self.function, self.names = function, names
        parameters = inspect.signature(function).parameters.values()
        defaults = {each.name: each.default for each in parameters if type(each.default) is int}
        defaults |= {name: plainest(values) for name, values in listed.items()}
        tensors = self._call(defaults, seed=0)[2]
        is_marked = any(tensor.requires_grad for tensor in tensors.values())
        self.shapes = Shapes(
            leaves={name: self._leaf(name, tensor, is_marked) for name, tensor in tensors.items()},
            sizes={name: Size(default, tuple(listed.get(name, ()))) for name, default in defaults.items()},
            dimensions=[],
            bulk=self._bulk(defaults, tensors),
        )

    def _call(self, sizes: Mapping[str, int], seed: int) -> tuple[list[Any], dict[str, Any], dict[str, Tensor]]:
        torch.default_generator.manual_seed(seed_of(seed, dict(sizes)))
        made = self.function(**sizes)
        is_pair = isinstance(made, tuple | list) and len(made) == 2
        if not (is_pair and isinstance(made[0], tuple | list) and isinstance(made[1], Mapping)):
            raise Unusable("`example` must return (args, kwargs): a tuple and a dict")
        return with_slots(made[0], made[1], self.names)

    def _leaf(self, name: str, tensor: Tensor, is_marked: bool) -> Leaf:
        """If the example marks some tensors with requires_grad, only those have gradients."""
        dtype = None if tensor.dtype == torch.float32 else str(tensor.dtype).removeprefix("torch.")
        if not domains.is_ordinary_float(tensor):
            return Leaf(name, "kept", tensor.ndim, dtype)
        freedom = domains.freedom_of(domains.of_floats(tensor))
        return Leaf(name, "data", tensor.ndim, dtype, grad=tensor.requires_grad or not is_marked, **freedom)

    def _bulk(self, defaults: dict[str, int], tensors: dict[str, Tensor]) -> list[str]:
        """Estimated from how each tensor grows when one size doubles."""
        counts = {name: [str(max(1, tensor.numel()))] for name, tensor in tensors.items()}
        for size, default in defaults.items():
            try:
                doubled = self._call({**defaults, size: 2 * default}, seed=0)[2]
            except Exception:
                continue  # the example rules this size out; its cases will say so
            for name in counts.keys() & doubled.keys():
                growth = doubled[name].numel() / max(1, tensors[name].numel())
                power = sum(growth > threshold for threshold in (1.2, 2.8, 5.6))
                counts[name] += [f"{size} / {max(1, default)}"] * power
        return [" * ".join(factors) for factors in counts.values()]

    def draft(self, sizes: Mapping[str, int], seed: int) -> Draft:
        args, kwargs, tensors = self._call(sizes, seed)
        if tensors.keys() != self.shapes.leaves.keys():
            raise Unusable("the example returns other tensors at these sizes")
        return Draft(args, kwargs, {name: Stored(name, tensor.detach().cpu()) for name, tensor in tensors.items()})
