"""pytorch-optimizer's portable FlashAdamW, in the shapes that the checks ask for."""

import sys
from typing import Any

import torch
from pytorch_optimizer import FlashAdamW
from torch import Tensor

_module = sys.modules[FlashAdamW.__module__]  # it moves between releases


class Codec:
    rebuild = staticmethod(_module.reconstruct_fp32_param)

    @staticmethod
    def split(weights: Tensor, narrow: Tensor, bits: int) -> Any:
        return _module.compute_ecc_bits(weights, narrow, bits // 8)

    @staticmethod
    def quantize(state: Tensor, variance: bool) -> Any:
        return _module.quantize_state(state, signed=not variance, sqrt=variance, softsign=not variance)

    @staticmethod
    def dequantize(codes: Tensor, scales: Tensor, variance: bool) -> Any:
        return _module.dequantize_state(codes, scales, signed=not variance, sqrt=variance, softsign=not variance)


def plain_state(optimizer: torch.optim.Optimizer, param: Tensor) -> dict[str, Any]:
    if not (held := optimizer.state.get(param)):
        return {}
    state = {name: _module.materialize_state(held, name) for name in ("exp_avg", "exp_avg_sq")}
    if "error_bits" in held:
        state["master"] = Codec.rebuild(param.detach(), held["error_bits"])
    return {**state, "step": torch.tensor(optimizer.param_groups[0]["step"])}
