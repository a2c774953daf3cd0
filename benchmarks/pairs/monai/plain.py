"""Plain references for MONAI's losses and transforms."""

import torch
from torch import Tensor, nn

SMOOTHING = 1e-5


class GeneralizedDiceLoss(nn.Module):
    """Sudre et al., 2017. A class that is absent weighs as much as the rarest one that is present."""

    def forward(self, predicted: Tensor, truth: Tensor) -> Tensor:
        truth = truth.to(predicted.dtype)
        volumes = truth.sum(2)
        weights = torch.where(volumes > 0, 1 / volumes.square(), 0)
        weights = torch.where(volumes > 0, weights, weights.amax(1, keepdim=True))
        overlap = (weights * (predicted * truth).sum(2)).sum(1)
        total = (weights * (predicted + truth).sum(2)).sum(1)
        return (1 - (2 * overlap + SMOOTHING) / (total + SMOOTHING)).mean()


def centred_fft(image: Tensor, spatial_dims: int, is_complex: bool = True) -> Tensor:
    """A complex image, and every result, has its real and imaginary parts along the last axis."""
    if is_complex:
        image = torch.complex(image[..., 0], image[..., 1])
    axes = list(range(-spatial_dims, 0))
    spectrum = torch.fft.fftn(torch.fft.ifftshift(image, axes), dim=axes, norm="ortho")
    return torch.view_as_real(torch.fft.fftshift(spectrum, axes))
