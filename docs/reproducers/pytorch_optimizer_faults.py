"""Faults of pytorch-optimizer 4.1.1."""

from typing import Any

import torch
from harness import LIMIT, Verdict, compare, main, must_not_raise, relative_error
from torch import Tensor
from torch.nn import Parameter


def _optimizer(name: str, parameters: list[Parameter], **options: Any) -> torch.optim.Optimizer:
    import pytorch_optimizer

    return getattr(pytorch_optimizer, name)(parameters, lr=0.1, **options)


def _update_after(name: str, idle_steps: int, gradients: Tensor) -> Tensor:
    """That of a parameter whose gradients begin when another in its group has taken some steps."""
    early, late = Parameter(torch.ones(32)), Parameter(torch.ones(32))
    optimizer = _optimizer(name, [early, late])
    for gradient in [None] * idle_steps + [row.clone() for row in gradients]:
        early.grad, late.grad = torch.ones(32), gradient
        optimizer.step()
    return late - 1


def late_parameter() -> Verdict:
    """ADOPT, AdamG, AdEMAMix, GrokFast and AdamP count steps by group, so a parameter that has no gradient in the first
    4 of 10 steps gets the wrong update. Off by 195 % for ADOPT, and 23 to 28 % for the others.
    """
    gradients = torch.randn(6, 32)
    errors = {
        name: relative_error(_update_after(name, 4, gradients), _update_after(name, 0, gradients))
        for name in ("ADOPT", "AdamG", "AdEMAMix", "GrokFastAdamW", "AdamP")
    }
    came = "relative errors of " + ", ".join(f"{error:.3g} ({name})" for name, error in errors.items())
    return Verdict(not all(error <= LIMIT for error in errors.values()), "the same update whenever it joins", came)


def _step_transposed(name: str) -> Verdict:
    weight = Parameter(torch.randn(8, 4).T)
    weight.grad = torch.randn_like(weight)
    return must_not_raise(_optimizer(name, [weight]).step, RuntimeError)


def adamp_transposed() -> Verdict:
    """AdamP raises for a transposed parameter."""
    return _step_transposed("AdamP")


def sgdp_transposed() -> Verdict:
    """SGDP raises for a transposed parameter."""
    return _step_transposed("SGDP")


def _gradient_after_step(name: str, **options: Any) -> Verdict:
    weight = Parameter(torch.ones(4))
    weight.grad = torch.ones(4)
    _optimizer(name, [weight], **options).step()
    return compare(weight.grad, torch.ones(4), "the gradient as it was")


def grokfast_changes_gradient() -> Verdict:
    """GrokFast triples the caller's gradient. Off by 200 %."""
    return _gradient_after_step("GrokFastAdamW")


def adopt_changes_gradient() -> Verdict:
    """ADOPT adds weight decay to the caller's gradient."""
    return _gradient_after_step("ADOPT", weight_decay=0.5)


if __name__ == "__main__":
    main(
        [late_parameter, adamp_transposed, sgdp_transposed, grokfast_changes_gradient, adopt_changes_gradient],
        devices=["cpu"],
    )
