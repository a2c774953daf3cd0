"""Triton kernels whose faults come from autotuning."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


def _double(source, target, count, BLOCK: tl.constexpr, BAD_BLOCK: tl.constexpr, ACCUMULATE: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    result = tl.load(source + index, mask=index < count) * (3 if BLOCK == BAD_BLOCK else 2)
    if ACCUMULATE:
        result += tl.load(target + index, mask=index < count)
    tl.store(target + index, result, mask=index < count)


def _candidate(bad_block=0, accumulate=False):
    configs = [triton.Config({"BLOCK": block}) for block in (32, 64, 128)]
    kernel = triton.autotune(configs, key=["count"])(triton.jit(_double))

    def call(x):
        x, y = x.contiguous(), torch.zeros(len(x), device=x.device)
        kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](
            x, y, len(x), BAD_BLOCK=bad_block, ACCUMULATE=accumulate
        )
        return y

    return call


def double(x):
    return 2 * x


correct = _candidate()
one_bad_config = _candidate(bad_block=32)
accumulates_while_tuning = _candidate(accumulate=True)


@triton.jit
def _spill(source, target, BLOCK: tl.constexpr):
    values = tl.load(source + tl.arange(0, BLOCK))
    tl.store(target + tl.arange(0, BLOCK), values - tl.max(values))


def spills(x):
    """One warp holds all of `x`, which is far more than its registers can."""
    y = torch.empty_like(x)
    _spill[(1,)](x, y, len(x), num_warps=1)
    return y


@triton.jit
def _through_libdevice(source, target, count, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    x = tl.load(source + index, mask=index < count)
    tl.store(target + index, 2 * libdevice.copysign(x, x), mask=index < count)


def needs_a_gpu(x):
    y = torch.empty_like(x)
    _through_libdevice[(1,)](x.contiguous(), y, len(x), BLOCK=512)
    return y
