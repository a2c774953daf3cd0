"""Activation checkpointing of a module, as FSDP's users apply it."""

from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

__all__ = ["checkpoint_wrapper"]
