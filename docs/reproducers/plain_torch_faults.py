"""Faults of libraries in plain torch."""

from typing import Any

import torch
from harness import Verdict, compare, main, must_not_raise, transposed
from torch.nn import Parameter


def _step(optimizer: Any, times: int = 1) -> None:
    for _ in range(times):
        for group in optimizer.param_groups:
            for weight in group["params"]:
                weight.grad = torch.ones_like(weight) if weight.requires_grad else None
        optimizer.step()


def radam_group_rate() -> Verdict:
    """torch-optimizer 0.3.0: RAdam gives a second group the first one's learning rate. Off by 99 %."""
    from torch_optimizer import RAdam

    first, second, alone = (Parameter(torch.zeros(8)) for _ in range(3))
    _step(RAdam([{"params": [first]}, {"params": [second], "lr": 0.1}], lr=0.001), times=8)
    _step(RAdam([alone], lr=0.1), times=8)
    return compare(second, alone, "the update at the group's own rate")


def adafactor_three_dimensions() -> Verdict:
    """torch-optimizer 0.3.0: Adafactor raises for a parameter of shape [7, 11, 13]."""
    from torch_optimizer import Adafactor

    return must_not_raise(lambda: _step(Adafactor([Parameter(torch.ones(7, 11, 13))])), RuntimeError)


def adamp_transposed() -> Verdict:
    """torch-optimizer 0.3.0: AdamP raises for a transposed parameter."""
    from torch_optimizer import AdamP

    return must_not_raise(lambda: _step(AdamP([Parameter(transposed(torch.eye(4, 6) + 1))])), RuntimeError)


def aggmo_scheduled_betas() -> Verdict:
    """torch-optimizer 0.3.0: AggMo raises once a schedule has changed its `betas`."""
    from torch_optimizer import AggMo

    optimizer = AggMo([Parameter(torch.zeros(8))])
    _step(optimizer)
    optimizer.param_groups[0]["betas"] = (0.5, 0.9, 0.99)
    return must_not_raise(lambda: _step(optimizer), KeyError)


def changes_gradient() -> Verdict:
    """torch-optimizer 0.3.0: AggMo, DiffGrad, MADGRAD, NovoGrad, PID and QHAdam overwrite the caller's gradient."""
    import torch_optimizer

    changing = []
    for name in ("AggMo", "DiffGrad", "MADGRAD", "NovoGrad", "PID", "QHAdam"):
        weight = Parameter(torch.ones(8))
        _step(getattr(torch_optimizer, name)([weight], lr=0.1, weight_decay=0.5))
        changing += [name] * (not torch.equal(weight.grad, torch.ones(8)))
    return Verdict(bool(changing), "the gradient as it was", f"changed by {', '.join(changing) or 'none'}")


def lamb_clips_gradient() -> Verdict:
    """timm 1.0.29: Lamb clips the caller's gradient in place if its norm is above 1, by 75 % at a norm of 4."""
    from timm.optim import Lamb

    weight = Parameter(torch.ones(16))
    _step(Lamb([weight]))
    return compare(weight.grad, torch.ones(16), "the gradient as it was")


def madgrad_frozen_state() -> Verdict:
    """torch-optimizer 0.3.0: MADGRAD allocates state for a frozen parameter."""
    from torch_optimizer import MADGRAD

    frozen = Parameter(torch.ones(8), requires_grad=False)
    _step(optimizer := MADGRAD([Parameter(torch.ones(8)), frozen]))
    return Verdict(bool(optimizer.state[frozen]), "no state", str(list(optimizer.state[frozen])))


def ssim_under_autocast() -> Verdict:
    """pytorch-msssim 1.0.0: `ssim`, `ms_ssim` and `SSIM` are wrong under autocast, for bright images of low contrast
    most of all. Off by 79 % in bf16. Its variances are differences of two blurred squares, each of which autocast
    rounds to 16 bits.
    """
    from pytorch_msssim import ssim

    image = 0.7 + 0.05 * torch.rand(2, 3, 32, 32)
    noisy = image + 0.03 * torch.randn_like(image)
    with torch.autocast(image.device.type, torch.bfloat16):
        mixed = ssim(image, noisy, data_range=1)
    return compare(mixed, ssim(image, noisy, data_range=1), "the result in fp32")


def ntxent_under_autocast() -> Verdict:
    """pytorch-metric-learning 2.9.0: `NTXentLoss` is too small under autocast to fp16, where a pair's loss is capped at
    9.7. Off by 21 %. It adds the dtype's smallest normal number to each probability, which caps a pair's loss at 9.7 in
    fp16.
    """
    from pytorch_metric_learning.losses import NTXentLoss

    embeddings, labels = torch.randn(24, 8), torch.arange(24) % 4
    with torch.autocast(labels.device.type, torch.float16):
        mixed = NTXentLoss()(embeddings, labels)
    return compare(mixed, NTXentLoss()(embeddings, labels), "the loss in fp32")


def prodigy_group_betas() -> Verdict:
    """prodigyopt 1.1.2: Prodigy ignores the `betas` of every group but the first."""
    from prodigyopt import Prodigy

    def update(**own: Any) -> torch.Tensor:
        weight = Parameter(torch.zeros(8))
        _step(Prodigy([{"params": [Parameter(torch.zeros(8))]}, {"params": [weight], **own}]), times=8)
        return weight

    is_ignored = torch.equal(update(betas=(0.5, 0.9)), update())
    return Verdict(is_ignored, "another update", "the same" if is_ignored else "another")


def dct1_transposed() -> Verdict:
    """torch-dct 0.1.6: `dct1` raises for a transposed input."""
    from torch_dct import dct1

    return must_not_raise(lambda: dct1(transposed(torch.randn(4, 12, 10))), RuntimeError)


def sinkhorn_enables_gradients() -> Verdict:
    """geomloss 0.3.1: The Sinkhorn loss switches gradients on inside `torch.no_grad()`, and leaves them so."""
    from geomloss import SamplesLoss

    with torch.no_grad():
        SamplesLoss("sinkhorn", backend="tensorized")(torch.randn(30, 3), torch.randn(20, 3))
        is_on = torch.is_grad_enabled()
    return Verdict(is_on, "gradients still switched off", "on" if is_on else "off")


def potentials_gradient() -> Verdict:
    """geomloss 0.3.1: With `potentials=True`, a kernel loss's gradient is not its slope. Off by 340 %."""
    from geomloss import SamplesLoss

    potentials = SamplesLoss("gaussian", blur=0.5, potentials=True, backend="tensorized")
    x, y, weights = torch.randn(30, 3).double().requires_grad_(), torch.randn(20, 3).double(), torch.randn(30).double()
    step = 1e-6 * torch.randn_like(x)
    here, ahead, behind = ((potentials(x + move, y)[0] * weights).sum() for move in (0, step, -step))
    return compare((torch.autograd.grad(here, x)[0] * step).sum(), (ahead - behind) / 2, "the slope")


def gaussian_loss_bf16() -> Verdict:
    """geomloss 0.3.1: The Gaussian loss is wrong in bf16 and under autocast, for a `blur` of 0.1. Off by 105 %. It
    takes a squared distance as a difference of large products, so a point is not at distance 0 from itself.
    """
    from geomloss import SamplesLoss

    loss, x, y = SamplesLoss("gaussian", blur=0.1, backend="tensorized"), torch.randn(30, 3), torch.randn(20, 3)
    with torch.autocast(x.device.type, torch.bfloat16):
        mixed = loss(x, y)
    return compare(mixed, loss(x, y), "the loss in fp32")


def keops_missing() -> Verdict:
    """geomloss 0.3.1: `use_keops=True` gives NaN where KeOps is not installed. Without KeOps it falls back on plain
    torch, but skips the clamp before the square root.
    """
    from geomloss._legacy.utils import distances

    x = torch.randn(30, 3)
    return compare(distances(x, x, use_keops=True), distances(x, x), "the distances")


if __name__ == "__main__":
    optimizers = [radam_group_rate, adafactor_three_dimensions, adamp_transposed, aggmo_scheduled_betas]
    contracts = [changes_gradient, lamb_clips_gradient, madgrad_frozen_state]
    of_geomloss = [sinkhorn_enables_gradients, potentials_gradient, gaussian_loss_bf16, keops_missing]
    others = [ssim_under_autocast, ntxent_under_autocast, prodigy_group_betas, dct1_transposed]
    main([*optimizers, *contracts, *of_geomloss, *others], ["cpu"])
