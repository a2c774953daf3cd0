"""Faults of flashoptim 0.1.4."""

import torch
from harness import Verdict, compare, main, must_not_raise
from torch.nn import Parameter


def _against_adamw(gradient_scale: float) -> Verdict:
    from flashoptim import FlashAdamW

    weight, exact = Parameter(torch.zeros(4096).bfloat16()), Parameter(torch.zeros(4096).double())
    flash = FlashAdamW([weight], lr=1e-3, weight_decay=0.0)
    textbook = torch.optim.AdamW([exact], lr=1e-3, weight_decay=0.0, foreach=False)
    for _ in range(200):
        gradient = (torch.randn(4096) * gradient_scale).bfloat16()
        weight.grad, exact.grad = gradient, gradient.double()
        flash.step()
        textbook.step()
    return compare(weight, exact, "float64 AdamW's update, to about 1 %")


def small_gradients() -> Verdict:
    """FlashAdamW's update is wrong for gradients of 1e-5 and less. Off by 6.8 times at 1e-7."""
    return _against_adamw(1e-7)


def large_gradients() -> Verdict:
    """FlashAdamW's update is NaN for gradients of 1e6."""
    return _against_adamw(1e6)


def huge_parameter() -> Verdict:
    """A step on more than 2³¹ elements raises. Needs 40 GiB of free GPU memory."""
    from flashoptim import FlashAdamW

    weight = Parameter(torch.zeros(2**31 + 4096, dtype=torch.bfloat16))
    weight.grad = torch.ones_like(weight)
    return must_not_raise(FlashAdamW([weight], lr=1e-3).step, OverflowError)


def unfused_adam_changes_gradient() -> Verdict:
    """Unfused FlashAdam adds weight decay to the caller's fp32 gradient."""
    from flashoptim import FlashAdam

    weight = Parameter(torch.ones(64))
    weight.grad = torch.ones(64)
    FlashAdam([weight], lr=1e-3, weight_decay=0.5, master_weight_bits=None, fused=False).step()
    return compare(weight.grad, torch.ones(64), "the gradient as it was")


if __name__ == "__main__":
    main([small_gradients, large_gradients, huge_parameter, unfused_adam_changes_gradient], devices=["cuda"])
