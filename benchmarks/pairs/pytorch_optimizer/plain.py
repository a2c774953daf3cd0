"""pytorch-optimizer's Lookahead as one optimizer, since it wraps another."""

from typing import Any

import torch
from pytorch_optimizer import Lookahead


def lookahead(params: Any, lr: float, momentum: float = 0.0, k: int = 5, alpha: float = 0.5) -> torch.optim.Optimizer:
    return Lookahead(torch.optim.SGD(params, lr=lr, momentum=momentum), k=k, alpha=alpha)
