"""The loop over parameters that the optimizers share. It is not mutated."""

from collections.abc import Callable
from typing import Any

import torch


class Stepper(torch.optim.Optimizer):
    def __init__(self, params: Any, update: Callable[..., None], **defaults: Any) -> None:
        super().__init__(params, defaults)
        self.update = update

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is not None:
                        self.update(param, param.grad, self.state[param], group)
        return loss
