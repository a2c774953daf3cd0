"""References, correct kernels that round differently, and kernels with one planted fault each."""

import os
import signal
import time

import torch
from torch.nn import functional as F

EPS = 1e-5


def norm(x, w):
    return F.layer_norm(x, w.shape, w, None, EPS)


def entropy(logits, target):
    return F.cross_entropy(logits, target, reduction="none")


def product(a, b):
    return a @ b


def gate(a, b):
    return F.silu(a) * b


def total(x):
    return x.sum()


def softmax(x):
    return x.softmax(-1)


def norm_in_fp32(x, w, eps=EPS):
    centred = x.float() - x.float().mean(-1, keepdim=True)
    return (centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt() * w.float()).to(x.dtype)


def norm_rounded_before_the_weight(x, w):
    return norm_in_fp32(x, torch.ones_like(w)) * w


def entropy_by_logsumexp(logits, target):
    wide = logits.float()
    return (wide.logsumexp(-1) - wide.gather(1, target[:, None])[:, 0]).to(logits.dtype)


def product_in_blocks(a, b):
    blocks = zip(a.float().split(256, 1), b.float().split(256, 0), strict=True)
    return sum(left @ right for left, right in blocks).to(a.dtype)


def gate_by_sigmoid(a, b):
    return (a.float() * a.float().sigmoid()).to(a.dtype) * b


def total_in_blocks(x):
    return sum(block.float().sum() for block in x.split(64)).to(x.dtype)


def softmax_by_exp2(x):
    powers = ((x.float() - x.float().amax(-1, keepdim=True).detach()) * 1.4426950408889634).exp2()
    return (powers / powers.sum(-1, keepdim=True)).to(x.dtype)


def _with_backward(y, change):
    if y.requires_grad:
        y.register_hook(change)
    return y


def counts_padding(x, w):
    mean, width = x.mean(-1, keepdim=True), x.shape[-1]
    padded = F.pad(x, (0, (1 << (width - 1).bit_length()) - width))
    return (x - mean) * ((padded - mean).square().sum(-1, keepdim=True) / width + EPS).rsqrt() * w


def one_pass_variance(x, w):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * (x.square().mean(-1, keepdim=True) - mean.square() + EPS).rsqrt() * w


def wrong_eps(x, w):
    return norm_in_fp32(x, w, 1e-6)


def squares_in_16_bits(x, w):
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + EPS).rsqrt() * w


def drops_the_tail(x, w):
    y = norm(x, w).clone()
    if x.shape[-1] > 128 and x.shape[-1] % 128:
        y[-1, -1] = 0
    return y


def one_row_is_slightly_off(x, w):
    y = norm(x, w).clone()
    if len(x) > 4000:
        y[7] *= 1.08
    return y


def ignores_strides(x, w):
    return norm(x.as_strided(x.shape, (x.shape[1], 1)), w)


def ignores_the_offset(x, w):
    return norm(x.as_strided(x.shape, x.stride(), 0), w)


def ignores_gradient_strides(x, w):
    return _with_backward(norm(x, w), lambda grad: grad.as_strided(grad.shape, (grad.shape[1], 1)))


def ignores_the_upstream_gradient(x, w):
    return _with_backward(norm(x, w), torch.ones_like)


def forgets_the_weight_gradient(x, w):
    return norm(x, w.detach())


def has_no_backward(x, w):
    return norm(x, w).detach()


def needs_every_gradient(x, w):
    return norm(x, w) if x.requires_grad == w.requires_grad else _with_backward(norm(x, w), torch.zeros_like)


def overwrites_its_input(x, w):
    y = norm(x.clone(), w)
    x.data.zero_()
    return y


def writes_past_its_input(x, w):
    y = norm(x.clone(), w)
    x.data.as_strided([1], [1], x.untyped_storage().nbytes() // x.element_size() - 1).fill_(1)
    return y


def overwrites_the_upstream_gradient(x, w):
    def reuse(grad):
        kept = grad.clone()
        grad.data[0, 0] += 1
        return kept

    return _with_backward(norm(x, w), reuse)


def returns_float32(x, w):
    return norm(x, w).float()


def differs_without_grad(x, w):
    return norm(x, w) if torch.is_grad_enabled() else norm(x, w) * 2


def reads_fresh_memory(x, w):
    return norm(x, w) + torch.empty_like(x).clamp(-1, 1) * 0


def has_one_nan(x, w):
    y = norm(x, w).clone()
    y[0, 0] = torch.nan
    return y


def divides_by_zero(x, w):
    return norm(x, w) * (x.detach().abs().sum(-1, keepdim=True) / x.detach().abs().sum(-1, keepdim=True))


calls = []
outputs = {}


def is_wrong_when_cold(x, w):
    calls.append(1)
    return norm(x, w) * (2 if len(calls) == 1 else 1)


def reuses_its_output(x, w):
    y = norm(x, w)
    kept = outputs.setdefault((y.shape, y.dtype), torch.zeros_like(y))
    y.data = kept.copy_(y.detach())
    return y


def refuses_strides_and_fp16(x, w):
    if not x.is_contiguous():
        raise ValueError("x must be contiguous")
    if x.dtype == torch.float16:
        raise NotImplementedError("fp16 is not supported")
    return norm(x, w)


def refuses_everything(x, w):
    raise NotImplementedError("this kernel needs a TPU")


def raises_at_odd_widths(x, w):
    assert x.shape[-1] % 2 == 0
    return norm(x, w)


def segfaults(x, w):
    if x.shape[-1] == 33:
        os.kill(os.getpid(), signal.SIGSEGV)
    return norm(x, w)


def hangs_in_backward(x, w):
    return _with_backward(norm(x, w), lambda grad: time.sleep(600 if x.shape[-1] == 33 else 0))


def wraps_at_2_to_the_15(x, w):
    """Int32 overflow, in miniature."""
    rows = torch.arange(len(x)) * x.shape[1] % (1 << 15) // x.shape[1]
    return norm(x[rows], w)


def zeros(x, w):
    return x * 0


def logarithm(x, w):
    return x.log() * w
