"""Plain references for kornia's functions, from the formulas in its documentation."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

ONE_HOT_FLOOR = 1e-6  # kornia adds this to every entry of a one-hot label


def rotation(axis_angle: Tensor) -> Tensor:
    x, y, z = axis_angle.unbind(-1)
    zero = torch.zeros_like(x)
    cross_product = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1)
    return torch.linalg.matrix_exp(cross_product.view(-1, 3, 3))


def rgba_to_rgb(image: Tensor) -> Tensor:
    """Over a white background."""
    colour, alpha = image[:, :3], image[:, 3:]
    return alpha * colour + (1 - alpha)


def ycbcr_to_rgb(image: Tensor) -> Tensor:
    luma, blue, red = image[:, 0], image[:, 1] - 0.5, image[:, 2] - 0.5
    channels = [luma + 1.403 * red, luma - 0.714 * red - 0.344 * blue, luma + 1.773 * blue]
    return torch.stack(channels, dim=1).clamp(0, 1)


def _one_hot(target: Tensor, logits: Tensor) -> Tensor:
    return functional.one_hot(target, logits.shape[1]).movedim(-1, 1).to(logits.dtype) + ONE_HOT_FLOOR


def dice_example(batch: int = 2, classes: int = 5, height: int = 6, width: int = 7) -> tuple[Any, Any]:
    logits, target = torch.randn(batch, classes, height, width), torch.randint(classes, (batch, height, width))
    return (logits, target), {"weight": torch.rand(classes) + 0.5}


def dice_loss(
    logits: Tensor, target: Tensor, weight: Tensor, average: Literal["micro", "macro"] = "micro", eps: float = 1e-8
) -> Tensor:
    predicted, truth = logits.softmax(1), _one_hot(target, logits)
    overlap, total = (predicted * truth).sum((2, 3)), (predicted + truth).sum((2, 3))
    if average == "micro":
        return (1 - 2 * (overlap @ weight.square()) / (total @ weight + eps)).mean()
    return ((1 - 2 * overlap / (total + eps)) @ weight / weight.sum()).mean()


def focal_loss(logits: Tensor, target: Tensor, alpha: float, reduction: Literal["sum"], gamma: float = 2.0) -> Tensor:
    """Class 0 is the background, which weighs 1 - alpha."""
    log_p = logits.log_softmax(1)
    losses = -((1 - log_p.exp()) ** gamma) * log_p * _one_hot(target, logits)
    return (1 - alpha) * losses[:, 0].sum() + alpha * losses[:, 1:].sum()
