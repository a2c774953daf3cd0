"""Seeing each operation that torch runs, the kinds of tensor that it is given, and the tensors in nested values."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass

__all__ = ["DispatchMode", "TorchDispatchMode", "is_fake", "is_traceable_wrapper_subclass", "pytree"]
#: For a reproducer.
TREE_MAP = "torch.utils._pytree.tree_map"


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler to wrap this class


@contextmanager
def unseen_by_modes() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


def is_functional(tensor: torch.Tensor) -> bool:
    return torch._is_functional_tensor(tensor)


def is_under_transform_or_tracer() -> bool:
    return torch._C._are_functorch_transforms_active() or torch._C._is_tracing()
