"""Faults of fla-core 0.6.2. All but the first are inside an attention operator: only a direct caller meets them."""

import math

import torch
from harness import Verdict, compare_unless_refused, main, second_backward, sliced, transposed, under_layout
from torch import Tensor


def channel_mixing_twice() -> Verdict:
    """With `inplace=True`, the second backward pass of RWKV-7's channel mixing reads the first one's result as its
    input. That option is the default in 0.6.0, but not in 0.6.2. Off by 340 %.
    """
    from fla.ops.rwkv7.channel_mixing import channel_mixing_rwkv7

    x, previous, mix = torch.randn(2, 16, 64, requires_grad=True), torch.randn(2, 64), torch.rand(1, 1, 64)
    key_weight, value_weight = torch.randn(64, 256) / 8, torch.randn(256, 64) / 16
    output, _ = channel_mixing_rwkv7(x, previous, mix, key_weight, value_weight, inplace=True)
    return second_backward(output, x)


def delta_rule_transposed() -> Verdict:
    """`chunk_gated_delta_rule_fwd_wy` is wrong for a transposed key. Off by 140 %."""
    from fla.ops.gated_delta_rule.chunk_fwd_wy import chunk_gated_delta_rule_fwd_wy

    k, v, inverse = (torch.randn(2, 128, 2, 64).half() for _ in range(3))
    beta = torch.rand(2, 128, 2).half()
    return under_layout(lambda key: chunk_gated_delta_rule_fwd_wy(key, v, beta, inverse)[0], k, transposed)


def comba_cumsum_transposed() -> Verdict:
    """`chunk_comba_cumsum_scalar_fwd` is wrong for transposed gates. Off by 64 %."""
    from fla.ops.comba.utils import chunk_comba_cumsum_scalar_fwd

    return under_layout(lambda gates: chunk_comba_cumsum_scalar_fwd(gates, 64)[0], -torch.rand(2, 128, 4), transposed)


def rwkv6_cumsum_sliced() -> Verdict:
    """`chunk_rwkv6_fwd_cumsum` is wrong when the gates are a slice of a wider tensor. Off by 72 %."""
    from fla.ops.rwkv6.chunk import chunk_rwkv6_fwd_cumsum

    return under_layout(lambda gates: chunk_rwkv6_fwd_cumsum(gates, 16)[0], -torch.rand(2, 64, 2, 16), sliced)


def _dplr_inputs(gate: float) -> dict[str, Tensor]:
    """One chunk of 16 tokens, in fp16. The summed gates are logarithms to base 2."""
    inputs = {name: torch.randn(1, 16, 2, 16).half() for name in ("q", "k", "a", "b")}
    gates = torch.full([1, 16, 2, 16], gate / math.log(2))
    return {**inputs, "gi": gates.cumsum(1), "ge": gates.cumsum(1) - gates}


def _dplr_gradients(inputs: dict[str, Tensor], **options: bool) -> tuple[Tensor, ...]:
    from fla.ops.generalized_delta_rule.dplr.chunk_A_bwd import chunk_dplr_bwd_dqk_intra

    names = ("dAqk", "dAqb", "dAak", "dAab", "dqg", "dkg", "dag", "dbg")
    upstream = {name: torch.ones(1, 16, 2, 16).half() for name in names}
    return chunk_dplr_bwd_dqk_intra(**inputs, **upstream, dgk_last=torch.zeros(1, 1, 2, 16), chunk_size=16, **options)


def dplr_forward_transposed() -> Verdict:
    """`chunk_dplr_fwd_intra` is wrong for a transposed query. Off by 135 %."""
    from fla.ops.generalized_delta_rule.dplr.chunk_A_fwd import chunk_dplr_fwd_intra

    inputs = _dplr_inputs(gate=-0.1)

    def scores(q: Tensor) -> Tensor:
        return chunk_dplr_fwd_intra(**{**inputs, "q": q}, scale=1.0, chunk_size=16)[1]

    return under_layout(scores, inputs["q"], transposed)


def dplr_backward_transposed() -> Verdict:
    """`chunk_dplr_bwd_dqk_intra` is wrong for a transposed key. Off by 79 %."""
    inputs = _dplr_inputs(gate=-0.1)
    return under_layout(lambda k: _dplr_gradients({**inputs, "k": k})[0], inputs["k"], transposed)


def dplr_safe_gate_fp16() -> Verdict:
    """`chunk_dplr_bwd_dqk_intra` with `safe_gate=True` overflows for fp16 upstream gradients and gates of -2, which is
    inside the documented range. The library's own test makes such a call, and looks only at another output.
    """
    inputs = _dplr_inputs(gate=-2.0)  # `safe_gate` is documented for gates from -5 to 0
    return compare_unless_refused(
        lambda: _dplr_gradients(inputs, safe_gate=True)[1], _dplr_gradients(inputs)[1], "the result without `safe_gate`"
    )


if __name__ == "__main__":
    main(
        [
            channel_mixing_twice,
            delta_rule_transposed,
            comba_cumsum_transposed,
            rwkv6_cumsum_sliced,
            dplr_forward_transposed,
            dplr_backward_transposed,
            dplr_safe_gate_fp16,
        ],
        devices=["cuda"],
    )
