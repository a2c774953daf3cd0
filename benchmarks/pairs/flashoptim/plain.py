"""FlashOptim's calls, spelled so that every release takes them."""

from typing import Any

import flashoptim
import torch
from torch import Tensor


def split_and_rebuild(weights: Tensor) -> Tensor:
    narrow = weights.bfloat16()
    return flashoptim.reconstruct_fp32_param(narrow, flashoptim.compute_ecc_bits(weights, narrow, master_bytewidth=3))


def flash_adamw(params: Any, **options: Any) -> torch.optim.Optimizer:
    if flashoptim.__version__ == "0.1.0":
        return flashoptim.FlashAdamW(params, master_bytewidth=3, **options)
    return flashoptim.FlashAdamW(params, master_weight_bits=24, **options)
