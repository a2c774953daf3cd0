"""flashsim: the method of the FlashOptim paper (arXiv 2602.23349) in plain PyTorch, from its formulas.

It imports no implementation. The optimizers keep float32 tensors, and simulate narrow storage by
rounding them through it after each step. With `quantize=False` they are the textbook optimizers.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

GROUP = 32
CORRECTION_TYPES = {24: torch.int8, 32: torch.int16}


def half_ulp(narrow: Tensor) -> Tensor:
    """In float64, where half the spacing of the smallest bf16 values is still a normal number."""
    info = torch.finfo(narrow.dtype)
    exponent_bits = narrow.double().abs().clamp_min(info.tiny).view(torch.int64) & (0x7FF << 52)
    return exponent_bits.view(torch.float64) * (info.eps / 2)


def split(weights: Tensor, bits: int, dtype: torch.dtype = torch.bfloat16) -> tuple[Tensor, Tensor]:
    """A 16-bit weight, and its rounding error as a share of half its ULP."""
    narrow, levels = weights.to(dtype), torch.iinfo(CORRECTION_TYPES[bits]).max
    share = (weights.double() - narrow.double()) / half_ulp(narrow)
    return narrow, (share.clamp(-1, 1) * levels).round().to(CORRECTION_TYPES[bits])


def rebuild(narrow: Tensor, correction: Tensor) -> Tensor:
    return (narrow.double() + correction.double() / torch.iinfo(correction.dtype).max * half_ulp(narrow)).float()


def _grouped(values: Tensor) -> Tensor:
    flat, missing = values.flatten().float(), -values.numel() % GROUP
    return (torch.nn.functional.pad(flat, (0, missing)) if missing else flat).view(-1, GROUP)


def _ungrouped(groups: Tensor, like: Tensor) -> Tensor:
    return groups.flatten()[: like.numel()].view(like.shape)


def quantize(state: Tensor, *, variance: bool, companding: bool = True) -> tuple[Tensor, Tensor]:
    """8-bit codes, and one fp16 scale for each group. Companding is a square root or a softsign."""
    groups = _grouped(state.sqrt() if variance and companding else state)
    scales = groups.abs().amax(dim=1, keepdim=True).half()
    unit = (groups / scales).nan_to_num(0.0).clamp(-1, 1)
    if companding and not variance:
        unit = 2 * unit / (1 + unit.abs())
    codes = (unit * 255).round().to(torch.uint8) if variance else (unit * 127).round().to(torch.int8)
    return _ungrouped(codes, state), scales.flatten()


def dequantize(codes: Tensor, scales: Tensor, *, variance: bool, companding: bool = True) -> Tensor:
    unit = _grouped(codes) / (255 if variance else 127)
    if companding and not variance:
        unit = unit / (2 - unit.abs())
    values = _ungrouped(unit * scales[:, None], codes)
    return values.square() if variance and companding else values


def round_trip(state: Tensor, *, variance: bool, companding: bool) -> Tensor:
    codes, scales = quantize(state, variance=variance, companding=companding)
    return dequantize(codes, scales, variance=variance, companding=companding).to(state.dtype)


class _Simulated(torch.optim.Optimizer):
    """Subclasses give the direction of a step, and say whether weight decay is decoupled from it."""

    decoupled = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        quantize: bool = True,
        companding: bool = True,
        master_weight_bits: int | None = None,
        maximize: bool = False,
        **hyperparameters: Any,
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "maximize": maximize, **hyperparameters})
        self.quantize, self.companding, self.master_weight_bits = quantize, companding, master_weight_bits

    def direction(self, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        raise NotImplementedError

    def stored(self, state: Tensor, *, variance: bool = False) -> Tensor:
        if not self.quantize:
            return state
        return round_trip(state, variance=variance, companding=self.companding)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    self.update(weights, weights.grad, self.state[weights], group)

    def update(self, weights: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        if group["maximize"]:
            grad = -grad
        if self.decoupled:
            weights.mul_(1 - group["lr"] * group["weight_decay"])
        else:
            grad = grad + group["weight_decay"] * weights
        weights.sub_(self.direction(grad, state, group), alpha=group["lr"])
        if self.master_weight_bits:
            weights.copy_(rebuild(*split(weights, self.master_weight_bits)))


class AdamW(_Simulated):
    def __init__(
        self, params: Iterable[Any], betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8, **options: Any
    ) -> None:
        super().__init__(params, betas=betas, eps=eps, **options)

    def direction(self, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        beta1, beta2 = group["betas"]
        step = state["step"] = int(state.get("step", 0)) + 1
        momentum = beta1 * state.get("exp_avg", 0) + (1 - beta1) * grad
        variance = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * grad.square()
        state["exp_avg"], state["exp_avg_sq"] = self.stored(momentum), self.stored(variance, variance=True)
        return momentum / (1 - beta1**step) / ((variance / (1 - beta2**step)).sqrt() + group["eps"])


class JoinedAdamW(AdamW):
    """The same numbers in far fewer launches, for training: all the tensors of a group are updated as one.

    Each is padded to whole groups of states, so no scale is shared between two. Every tensor must have a gradient.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            tensors = group["params"]
            weights = [_grouped(each) for each in tensors]
            joined, grad = torch.cat(weights), torch.cat([_grouped(each.grad) for each in tensors])
            self.update(joined, grad, self.state[tensors[0]], group)
            parts = joined.split([len(each) for each in weights])
            torch._foreach_copy_(tensors, [_ungrouped(part, each) for part, each in zip(parts, tensors, strict=True)])


class Adam(AdamW):
    decoupled = False


class SGDW(_Simulated):
    """Dampening and Nesterov momentum are as in torch.optim.SGD, whose first step is not dampened."""

    def __init__(
        self,
        params: Iterable[Any],
        momentum: float = 0.0,
        dampening: float = 0.0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(params, momentum=momentum, dampening=dampening, nesterov=nesterov, **options)

    def direction(self, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        momentum = grad
        if "momentum_buffer" in state:
            momentum = group["momentum"] * state["momentum_buffer"] + (1 - group["dampening"]) * grad
        state["momentum_buffer"] = self.stored(momentum)
        return grad + group["momentum"] * momentum if group["nesterov"] else momentum


class SGD(SGDW):
    decoupled = False


class Lion(_Simulated):
    def __init__(self, params: Iterable[Any], betas: tuple[float, float] = (0.9, 0.99), **options: Any) -> None:
        super().__init__(params, betas=betas, **options)

    def direction(self, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        (beta1, beta2), momentum = group["betas"], state.get("exp_avg", 0)
        state["exp_avg"] = self.stored(beta2 * momentum + (1 - beta2) * grad)
        return (beta1 * momentum + (1 - beta1) * grad).sign()


# torch.optim has no textbook form of these two.
TextbookSGDW = partial(SGDW, quantize=False)
TextbookLion = partial(Lion, quantize=False)
