"""Seeing each operation that torch runs, and the tensors in nested values."""

from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["DispatchMode", "pytree"]


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler to wrap this class
