"""timm's layers, each beside a plain twin with the same weights."""

import torch
from timm import layers
from torch import Tensor, nn

NORM_WIDTH = 96
WIDTH, HEADS, HEAD_WIDTH = 12, 3, 8


def timm_rms_norm() -> nn.Module:
    return layers.RmsNorm(NORM_WIDTH, eps=1e-6)


def rms_norm() -> nn.Module:
    return nn.RMSNorm(NORM_WIDTH, eps=1e-6)


def timm_multi_query() -> nn.Module:
    return layers.MultiQueryAttentionV2(WIDTH, num_heads=HEADS, key_dim=HEAD_WIDTH, value_dim=HEAD_WIDTH)


class MultiQueryAttention(nn.Module):
    """Attention over an image's pixels, with one key and one value for all heads."""

    def __init__(self) -> None:
        super().__init__()
        self.query_proj = nn.Parameter(torch.randn(HEADS, HEAD_WIDTH, WIDTH))
        self.key_proj = nn.Parameter(torch.randn(WIDTH, HEAD_WIDTH))
        self.value_proj = nn.Parameter(torch.randn(WIDTH, HEAD_WIDTH))
        self.out_proj = nn.Parameter(torch.randn(WIDTH, HEADS, HEAD_WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.flatten(2).mT[:, None]
        queries, keys, values = pixels @ self.query_proj.mT, pixels @ self.key_proj, pixels @ self.value_proj
        heads = (queries @ keys.mT / HEAD_WIDTH**0.5).softmax(-1) @ values
        return (self.out_proj.flatten(1) @ heads.mT.flatten(1, 2)).view(x.shape)
