"""Activation checkpointing of a module, as FSDP's users apply it."""

from torch import nn

#: What the wrapper adds to the names of its parameters.
WRAPPER_PREFIX = "_checkpoint_wrapped_module."


def checkpoint_wrapper(module: nn.Module) -> nn.Module:
    from torch.distributed.algorithms._checkpoint import checkpoint_wrapper as wrapping  # slow to import

    return wrapping.checkpoint_wrapper(module)
