"""A real kernel: Triton also needs a C compiler and Python's headers, which slim images lack."""

import torch
import triton
import triton.language as tl

from jobrunner.api import Failed


@triton.jit
def _double_and_add_index(source: tl.tensor, target: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + index, 2 * tl.load(source + index, mask=index < count) + index, mask=index < count)


def prove() -> str:
    source = torch.randint(0, 100, (1000,), device="cuda")
    target = torch.full_like(source, -1)
    _double_and_add_index[(4,)](source, target, len(source), BLOCK=256)
    if not torch.equal(target.cpu(), 2 * source.cpu() + torch.arange(len(source))):
        raise Failed("a Triton kernel ran, and gave the wrong result")
    return f"Triton {triton.__version__} compiled and ran a kernel"
