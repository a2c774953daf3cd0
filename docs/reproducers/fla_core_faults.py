"""Faults of fla-core 0.6.2."""

import torch
from harness import Verdict, compare_unless_refused, main, second_backward, transposed


def channel_mixing_twice() -> Verdict:
    from fla.ops.rwkv7.channel_mixing import channel_mixing_rwkv7

    x, previous, mix = torch.randn(2, 16, 64, requires_grad=True), torch.randn(2, 64), torch.rand(1, 1, 64)
    key_weight, value_weight = torch.randn(64, 256) / 8, torch.randn(256, 64) / 16
    output, _ = channel_mixing_rwkv7(x, previous, mix, key_weight, value_weight, inplace=True)
    return second_backward(output, x)


def delta_rule_transposed() -> Verdict:
    from fla.ops.gated_delta_rule.chunk_fwd_wy import chunk_gated_delta_rule_fwd_wy

    k, v, inverse = (torch.randn(2, 128, 2, 64).half() for _ in range(3))
    beta = torch.rand(2, 128, 2).half()
    expected, _ = chunk_gated_delta_rule_fwd_wy(k, v, beta, inverse)
    return compare_unless_refused(
        lambda: chunk_gated_delta_rule_fwd_wy(transposed(k), v, beta, inverse)[0], expected, "the contiguous result"
    )


def comba_cumsum_transposed() -> Verdict:
    from fla.ops.comba.utils import chunk_comba_cumsum_scalar_fwd

    gates = -torch.rand(2, 128, 4)
    expected, _ = chunk_comba_cumsum_scalar_fwd(gates, 64)
    return compare_unless_refused(
        lambda: chunk_comba_cumsum_scalar_fwd(transposed(gates), 64)[0], expected, "the contiguous result"
    )


if __name__ == "__main__":
    main([channel_mixing_twice, delta_rule_transposed, comba_cumsum_transposed], devices=["cuda"])
