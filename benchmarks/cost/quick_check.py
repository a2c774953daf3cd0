"""Prints the seconds that a quick check of a small RMSNorm takes after torch's import, on the device that is named."""

import sys
import time

import torch
from torch import Tensor


def plain(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)


def by_hand(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt() * weight.float()).to(x.dtype)


def main(device: str) -> None:
    example = torch.randn(8, 64, device=device), torch.randn(64, device=device)
    began = time.perf_counter()
    from jobrunner.testing import check

    check(by_hand, plain, args=example, effort="quick").assert_ok()
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(sys.argv[1])
