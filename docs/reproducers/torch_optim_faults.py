"""Faults of torch.optim on a CPU, in torch 2.13. All but `fused_sgd_16_bits` are in 2.16 too."""

import copy

import torch
from harness import Verdict, compare, main, transposed
from torch import Tensor
from torch.nn import Parameter


def fused_mixed_layouts() -> Verdict:
    """Every `fused` optimizer's update is wrong when a parameter and its gradient have different layouts. Off by 137 %
    for AdamW.
    """
    gradient = torch.randn(8, 16)

    def update(fused: bool) -> Tensor:
        weight = Parameter(transposed(torch.zeros(8, 16)))
        weight.grad = gradient.clone()
        torch.optim.AdamW([weight], fused=fused).step()
        return weight

    return compare(update(fused=True), update(fused=False), "the unfused update")


def fused_sgd_16_bits() -> Verdict:
    """In torch 2.13, `SGD(fused=True)` leaves nearly all 16-bit weights as they were. Gone in 2.14.1."""
    gradient = torch.randn(1024).bfloat16()
    weight = Parameter(torch.zeros_like(gradient))
    weight.grad = gradient.clone()
    torch.optim.SGD([weight], lr=1.0, fused=True).step()
    return compare(weight, -gradient, "a step of minus the gradient")


def nesterov_changes_gradient() -> Verdict:
    """`SGD(foreach=True, nesterov=True)` without weight decay adds the momentum to the caller's gradient."""
    weight = Parameter(torch.zeros(4))
    weight.grad = torch.ones(4)
    torch.optim.SGD([weight], lr=0.1, momentum=0.9, nesterov=True, foreach=True).step()
    return compare(weight.grad, torch.ones(4), "the gradient as it was")


def nadam_resume_bf16() -> Verdict:
    """Loading a checkpoint of `NAdam` rounds `mu_product` to bf16 if the weights are bf16, so a resumed run differs.
    Off by 0.2 %.
    """
    weight = Parameter(torch.zeros(4).bfloat16())
    weight.grad = torch.ones_like(weight)
    unbroken, resumed = torch.optim.NAdam([weight]), torch.optim.NAdam([weight])
    unbroken.step()
    resumed.load_state_dict(copy.deepcopy(unbroken.state_dict()))
    saved, loaded = float(unbroken.state[weight]["mu_product"]), float(resumed.state[weight]["mu_product"])
    return Verdict(loaded != saved, f"a mu_product of {saved:.7g}", f"{loaded:.7g}")


if __name__ == "__main__":
    main([fused_mixed_layouts, fused_sgd_16_bits, nesterov_changes_gradient, nadam_resume_bf16], devices=["cpu"])
