"""References, correct kernels that round differently, and kernels with one planted fault each."""

import os
import signal
import time
from itertools import pairwise
from typing import Literal

import torch
from torch import nn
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


class _ChangesTheGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, y, change):
        ctx.change = change
        return y.clone()

    @staticmethod
    def backward(ctx, grad):
        return ctx.change(grad), None


def with_backward(y, change):
    return _ChangesTheGradient.apply(y, change)


def with_gradient_times(y, factor):
    return with_backward(y, lambda grad: grad * factor)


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
    return with_backward(norm(x, w), lambda grad: grad.as_strided(grad.shape, (grad.shape[1], 1)))


def ignores_the_upstream_gradient(x, w):
    return with_backward(norm(x, w), torch.ones_like)


def forgets_the_weight_gradient(x, w):
    return norm(x, w.detach())


def has_no_backward(x, w):
    return norm(x, w).detach()


def needs_every_gradient(x, w):
    return norm(x, w) if x.requires_grad == w.requires_grad else with_backward(norm(x, w), torch.zeros_like)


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

    return with_backward(norm(x, w), reuse)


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
    return with_backward(norm(x, w), lambda grad: time.sleep(600 if x.shape[-1] == 33 else 0) or grad)


def wraps_at_2_to_the_15(x, w):
    """Int32 overflow, in miniature."""
    rows = torch.arange(len(x)) * x.shape[1] % (1 << 15) // x.shape[1]
    return norm(x[rows], w)


def zeros(x, w):
    return x * 0


def logarithm(x, w):
    return x.log() * w


def splits_wide_rows(x):
    return torch.cat([part.softmax(-1) for part in x.split(65536, -1)], -1)


def online_softmax(x):
    """NaN when a row's first block is all -inf."""
    most, total = torch.full_like(x[:, :1], -torch.inf), 0
    for block in x.split(32, -1):
        new = torch.maximum(most, block.amax(-1, keepdim=True))
        most, total = new, total * (most - new).exp() + (block - new).exp().sum(-1, keepdim=True)
    return (x - most).exp() / total


def exponential(x):
    return x.exp()


class _SpoilsWhatItSaved(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x.exp()
        return ctx.result.clone()

    @staticmethod
    def backward(ctx, grad):
        return ctx.result.mul_(grad).clone()


def spoils_what_it_saved(x):
    return _SpoilsWhatItSaved.apply(x)


def largest(x):
    return x.amax(-1)


def largest_by_index(x):
    return x.max(-1).values


def largest_counts_ties_twice(x):
    top = x.detach().amax(-1, keepdim=True)
    return top[:, 0] + (x - x.detach()).where(x == top, 0).sum(-1)


def top_two(x):
    return x.softmax(-1).topk(2)


def top_two_by_sorting(x):
    weights, experts = x.float().softmax(-1).sort(descending=True, stable=True)
    return weights[:, :2].to(x.dtype), experts[:, :2]


def top_two_repeats_a_tie(x):
    weights = x.softmax(-1)
    best = weights.topk(2).values
    return best, (weights[:, None] == best[..., None]).long().argmax(-1)


def threshold(x, w):
    return F.relu(x * w + 0.1)


def threshold_in_fp32(x, w):
    return F.relu(x.float() * w.float() + 0.1).to(x.dtype)


def blend(a, b, share=0.5, flip=False, mode: Literal["sum", "product"] = "sum"):
    a, b = (b, a) if flip else (a, b)
    return share * a + (1 - share) * b if mode == "sum" else share * a * b


def blend_drops_the_share(a, b, share=0.5, flip=False, mode: Literal["sum", "product"] = "sum"):
    return blend(a, b, 0.5, flip, mode)


def blend_drops_the_mode(a, b, share=0.5, flip=False, mode: Literal["sum", "product"] = "sum"):
    return blend(a, b, share, flip)


def blend_fails_in_combination(a, b, share=0.5, flip=False, mode: Literal["sum", "product"] = "sum"):
    return blend(a, b, share, flip and share == 0.5, mode)


def loss(logits, target, ignore_index=-100):
    return F.cross_entropy(logits, target, ignore_index=ignore_index)


def loss_counts_the_ignored(logits, target, ignore_index=-100):
    return F.cross_entropy(logits, target, ignore_index=ignore_index, reduction="sum") / len(target)


def segment_sums(x, offsets):
    return torch.stack([part.sum(0) for part in x.split(offsets.diff().tolist())])


def segment_sums_of_at_least_one(x, offsets):
    return torch.stack([x[start : max(stop, start + 1)].sum(0) for start, stop in pairwise(offsets.tolist())])


def masked_mean(x, mask):
    return (x * mask).sum(-1) / mask.sum(-1).clamp_min(1)


def masked_mean_of_nothing(x, mask):
    return (x * mask).sum(-1) / mask.sum(-1)


def affine(x, bias):
    return 2 * x if bias is None else 2 * x + bias


def affine_needs_its_bias(x, bias):
    return 2 * x + bias


def share(p):
    return p.clone()


def share_fails_at_zero(p):
    return p + 0 * p.log()


def pair(x):
    return {"first": x.tanh(), "rest": [x.sigmoid()]}


def pair_wrong_inside(x):
    return {"first": x.tanh(), "rest": [x.sigmoid() * 1.001]}


def pair_half_undefined(x):
    return {"first": x.tanh(), "rest": [x.log()]}


class _NeedsBothGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return 2 * x, 3 * x

    @staticmethod
    def backward(ctx, first, second):
        return 2 * first + 3 * second


def two_multiples(x):
    return 2 * x, 3 * x


def needs_both_gradients(x):
    return _NeedsBothGradients.apply(x)


def logs_a_second_output(x):
    return 2 * x, with_backward(3 * x, torch.zeros_like)


def add_to(x, residual):
    return residual.add_(x) * 2


def add_to_forgets(x, residual):
    return (residual + x) * 2


def codes(x):
    return (x * 20).round().clamp(-127, 127).to(torch.int8)


def codes_rounded_down(x):
    return (x * 20).floor().clamp(-127, 127).to(torch.int8)


def codes_two_off(x):
    return codes(x).clamp(-125, 125) + 2


def forgets_a_cast(x, w):
    return (x.float() @ torch.eye(len(w), dtype=x.dtype)).to(x.dtype) * w


def scale(x, w):
    return x * w


def views_its_input(x, w):
    return x.view(-1).view(x.shape) * w


def refuses_strided_gradients(x, w):
    def refuse(grad):
        if not grad.is_contiguous():
            raise ValueError("the gradient must be contiguous")
        return grad

    return with_backward(x * w, refuse)


def returns_fp16(x, w):
    return (x * w).half()


def swallows_nan(x, w):
    return (x * w).nan_to_num(0.0)


def scale_with_one_wrong_column(x, w):
    """Its relative error depends on the width."""
    return scale(x, w) * torch.where(torch.arange(x.shape[1]) == 0, 2, 1)


def has_two_faults(x, w):
    if not torch.is_grad_enabled():
        raise UnboundLocalError("saved")
    return x * w * (2 if x.shape[-1] > 1024 else 1)


def is_wrong_when_strided_and_wide(x, w):
    return x * w * (2 if x.shape[-1] > 1024 and not x.is_contiguous() else 1)


def has_a_second_fault_at_one(x, w):
    return x * w * (2 if x.shape[-1] == 1 else 1) * (1 if x.is_contiguous() else 3)


def sums_in_16_bits(x):
    total = torch.zeros_like(x[:, 0])
    for column in x.abs().unbind(1):
        total = total + column
    return total


def dropout(x):
    return F.dropout(x, 0.5)


def attention(q, k, v):
    k, v = (each.repeat_interleave(q.shape[0] // k.shape[0], 0) for each in (k, v))
    return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v


def attention_by_torch(q, k, v):
    return F.scaled_dot_product_attention(q[None], k[None], v[None], enable_gqa=True)[0]


def attention_tiles_heads(q, k, v):
    return attention(q, *(each.repeat(q.shape[0] // k.shape[0], 1, 1) for each in (k, v)))


def block():
    return nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.BatchNorm1d(8))


class _DoublesItsGradient(nn.RMSNorm):
    def forward(self, x):
        return F.rms_norm(x, self.weight.shape, 2 * self.weight - self.weight.detach(), self.eps)


class _IgnoresItsWeight(nn.RMSNorm):
    def forward(self, x):
        return F.rms_norm(x, self.weight.shape, self.weight + (1 - self.weight.detach()), self.eps)


def block_with_a_doubled_gradient():
    return nn.Sequential(nn.Linear(8, 8), _DoublesItsGradient(8), nn.BatchNorm1d(8))


def block_that_ignores_a_weight():
    return nn.Sequential(nn.Linear(8, 8), _IgnoresItsWeight(8), nn.BatchNorm1d(8))


def block_with_other_statistics():
    return nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.BatchNorm1d(8, momentum=0.101))


class Positions(nn.Module):
    def forward(self, x):
        return x + torch.linspace(0, 1, len(x), dtype=x.dtype)


class CachedPositions(nn.Module):
    table = None

    def forward(self, x):
        if self.table is None or len(self.table) < len(x):
            self.table = torch.linspace(0, 1, len(x), dtype=x.dtype)
        return x + self.table[: len(x)]
