"""Adam-mini as the stages build it, and its method in plain PyTorch."""

from typing import Any

import torch
from adam_mini import Adam_mini
from torch import Tensor
from torch.nn import Parameter

HEADS = 8  # as `model.heads` in job.yaml


def candidate(groups: list[dict[str, Any]], names: dict[Parameter, str], **options: Any) -> Any:
    """It takes named parameters and no groups, and exempts the norms from weight decay by itself."""
    named = {name: weight for weight, name in names.items()}
    width = named["embed_tokens.weight"].shape[1]
    optimizer = Adam_mini(list(named.items()), dim=width, n_heads=HEADS, verbose=False, **options)
    optimizer.wv_names = set()  # one rate for each value matrix, as its README advises for runs of under 10,000 steps
    return optimizer


def _block_size(name: str, weight: Tensor) -> int:
    """How many neighbouring elements share one second moment."""
    if "q_proj" in name or "k_proj" in name:
        return weight.shape[1] ** 2 // HEADS  # a head
    if weight.dim() == 2 and "v_proj" not in name:
        return weight.shape[1]  # a token or a neuron
    return weight.numel()


class Textbook(torch.optim.Optimizer):
    """AdamW, with the squared gradient averaged over each block. Like the library, it makes its own groups."""

    def __init__(
        self,
        groups: list[dict[str, Any]],
        names: dict[Parameter, str],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        groups = [{"params": [weight for weight, name in names.items() if "norm" not in name]}]
        groups += [{"params": [weight for weight, name in names.items() if "norm" in name], "weight_decay": 0.0}]
        super().__init__(groups, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})
        self.names = names

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group)

    def _update(self, weight: Parameter, gradient: Tensor, group: dict[str, Any]) -> None:
        name, state, (beta1, beta2) = self.names[weight], self.state[weight], group["betas"]
        blocks = gradient.reshape(-1, _block_size(name, weight))
        step = state["step"] = state.get("step", 0) + 1
        state["mean"] = beta1 * state.get("mean", 0) + (1 - beta1) * blocks
        state["square"] = beta2 * state.get("square", 0) + (1 - beta2) * blocks.square().mean(1, keepdim=True)
        mean, square = state["mean"] / (1 - beta1**step), state["square"] / (1 - beta2**step)
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(group["lr"] * (mean / (square.sqrt() + group["eps"])).reshape(weight.shape))
