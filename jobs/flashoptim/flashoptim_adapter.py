"""FlashOptim, in the shapes that the checks ask for."""

from typing import Any

import flashoptim
import torch
from flashoptim import optimizers
from torch import Tensor


class Codec:
    rebuild = staticmethod(flashoptim.reconstruct_fp32_param)

    @staticmethod
    def split(weights: Tensor, narrow: Tensor, bits: int) -> Any:
        return flashoptim.compute_ecc_bits(weights, narrow, master_bytewidth=bits // 8)

    @staticmethod
    def quantize(state: Tensor, variance: bool) -> Any:
        return optimizers.quantize(state, signed=not variance, sqrt=variance, softsign=not variance)

    @staticmethod
    def dequantize(codes: Tensor, scales: Tensor, variance: bool) -> Any:
        return optimizers.dequantize(codes, scales, signed=not variance, sqrt=variance, softsign=not variance)


def plain_state(optimizer: torch.optim.Optimizer, param: Tensor) -> dict[str, Any]:
    held = optimizer.state.get(param, {})
    state = {key: value.materialize() if hasattr(value, "materialize") else value for key, value in held.items()}
    if (correction := state.pop("error_bits", None)) is not None:
        state["master"] = Codec.rebuild(param.detach(), correction)
    return state
