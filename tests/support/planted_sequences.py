"""A module over a sequence, with slight leaks to choose from."""

import torch
from torch import nn


class Mixer(nn.Module):
    """It takes [time, batch, width], and a mask that is true where a position is padding."""

    def __init__(self, future=0.0, padding=0.0, rows=0.0):
        super().__init__()
        self.linear, self.leaks = nn.Linear(8, 8), (future, padding, rows)

    def forward(self, x, is_padding=None):
        future, padding, rows = self.leaks
        if is_padding is not None:
            x = torch.where(is_padding.T[..., None], padding * x, x)
        return self.linear(x.cumsum(0) + future * x[-1] + rows * x.mean(1, keepdim=True)).tanh(), None
