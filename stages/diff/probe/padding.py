"""Padded positions, whose values are arbitrary: each implementation of attention leaves others there."""

from collections.abc import Mapping

import torch
from torch import Tensor


def of_inputs(inputs: Mapping[str, Tensor]) -> Tensor | None:
    """True at the padding of each sequence, by the convention of transformers or that of torch.nn."""
    for path, mask in inputs.items():
        if mask.ndim == 2 and path == "attention_mask":
            return mask == 0
        if mask.ndim == 2 and path.endswith("key_padding_mask"):
            return mask != 0
    return None


def in_tensor(padding: Tensor, tensor: Tensor) -> Tensor | None:
    """The same, to broadcast over a tensor that has a row for each position, or for each of the latest."""
    if tensor.ndim == 3 and len(tensor) == len(padding) and 0 < tensor.shape[1] <= padding.shape[1]:
        return padding[:, -tensor.shape[1] :, None].to(tensor.device)
    if tensor.ndim == 2 and len(tensor) == padding.numel():
        return padding.reshape(-1, 1).to(tensor.device)
    return None


def unused(padded: Tensor, gradient: Tensor | None) -> Tensor:
    """A loss may use a padded position all the same, as when the last one predicts the first token."""
    return padded if gradient is None else padded & ~torch.any(gradient != 0, dim=-1, keepdim=True)
