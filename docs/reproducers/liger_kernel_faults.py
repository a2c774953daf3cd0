"""Faults of liger-kernel 0.8.7. `--device cpu` needs TRITON_INTERPRET=1, and does not run them all.

Writes that an option turns off are not listed. Those here are deliberate too, but autograd is not told of them.
"""

import torch
from harness import Verdict, compare, compare_unless_refused, main, second_backward
from torch.nn import functional


def cross_entropy_transposed() -> Verdict:
    """Cross-entropy's gradient is wrong when the rows of the logits are not contiguous, as in `torch.randn(31, 141).T`.
    Off by 770 times.
    """
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

    logits, target = torch.randn(31, 141).T.requires_grad_(), torch.randint(31, (141,))
    (expected,) = torch.autograd.grad(functional.cross_entropy(logits, target), logits)

    def gradient() -> torch.Tensor:
        return torch.autograd.grad(LigerCrossEntropyFunction.apply(logits, target, None)[0], logits)[0]

    return compare_unless_refused(gradient, expected, "torch's gradient")


def cross_entropy_masked_block() -> Verdict:
    """Cross-entropy is NaN when the first 32,768 logits of a row are -inf, as with a masked vocabulary."""
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

    logits, target = torch.randn(2, 50_257), torch.tensor([40_000, 50_000])
    logits[:, :32_768] = -torch.inf
    expected = functional.cross_entropy(logits, target)
    return compare(LigerCrossEntropyFunction.apply(logits, target, None)[0], expected, "torch's loss")


def cross_entropy_overwrites_logits() -> Verdict:
    """Cross-entropy leaves its gradient in the caller's logits, whenever they want a gradient. Off by 100 %."""
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

    logits = torch.randn(12, 40, requires_grad=True)
    before = logits.detach().clone()
    LigerCrossEntropyFunction.apply(logits, torch.randint(40, (12,)), None)
    return compare(logits, before, "the logits as they were")


def rope_overwrites_queries() -> Verdict:
    """RoPE turns the caller's queries and keys in place, and their upstream gradients too, in the layout that a
    projection gives. Off by 83 %.
    """
    from liger_kernel.ops.rope import LigerRopeFunction

    q, k = (torch.randn(2, 9, 4, 64).transpose(1, 2) for _ in range(2))  # the layout that a projection gives
    angles = torch.randn(1, 9, 32).repeat(1, 1, 2)
    before = q.clone()
    LigerRopeFunction.apply(q, k, angles.cos(), angles.sin())
    return compare(q, before, "the queries as they were")


def linear_cross_entropy_frozen_input() -> Verdict:
    """Fused linear cross-entropy gives the weight and the bias no gradient when the hidden states want none, as when
    only the output layer is trained.
    """
    from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction

    x, weight, target = torch.randn(12, 16), torch.randn(40, 16, requires_grad=True), torch.randint(40, (12,))
    (expected,) = torch.autograd.grad(functional.cross_entropy(x @ weight.T, target), weight)
    LigerFusedLinearCrossEntropyFunction.apply(x, weight, target)[0].backward()
    return compare(weight.grad, expected, "torch's gradient of the weight")


def linear_cross_entropy_twice() -> Verdict:
    """Fused linear cross-entropy's second backward pass, with `retain_graph=True`, multiplies by the upstream gradient
    again. Off by 100 % for an upstream gradient of 2.
    """
    from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction

    x, weight, target = torch.randn(12, 16, requires_grad=True), torch.randn(40, 16), torch.randint(40, (12,))
    return second_backward(LigerFusedLinearCrossEntropyFunction.apply(x, weight, target)[0], x)


def linear_kl_divergence_twice() -> Verdict:
    """Fused linear KL divergence's second backward pass multiplies by the upstream gradient again."""
    from liger_kernel.ops.fused_linear_kl_div import LigerFusedLinearKLDivFunction

    x, weight, target = torch.randn(12, 16, requires_grad=True), torch.randn(40, 16), torch.randn(12, 40).softmax(-1)
    return second_backward(LigerFusedLinearKLDivFunction.apply(x, weight, target), x)


def linear_jsd_twice() -> Verdict:
    """Fused linear JSD's second backward pass multiplies by the upstream gradient again."""
    from liger_kernel.ops.fused_linear_jsd import LigerFusedLinearJSDFunction

    x, weight = torch.randn(12, 16, requires_grad=True), torch.randn(40, 16)
    teacher_x, teacher_weight = torch.randn(12, 16), torch.randn(40, 16)
    return second_backward(LigerFusedLinearJSDFunction.apply(x, weight, teacher_x, teacher_weight), x)


def vocab_parallel_cross_entropy_twice() -> Verdict:
    """The second backward pass of vocabulary-parallel cross-entropy reads the first one's result as its input. Off by
    15 %.
    """
    from liger_kernel.ops.vocab_parallel_cross_entropy import LigerVocabParallelCEFunction

    logits, target = torch.randn(6, 2, 40, requires_grad=True), torch.randint(40, (6, 2))
    loss = LigerVocabParallelCEFunction.apply(logits, target, None, -100, 0.0, "pytorch", "global")
    return second_backward(loss, logits)


def swiglu_twice() -> Verdict:
    """SwiGLU's second backward pass is wrong, because the first leaves its gradients in the caller's inputs. Off by 130
    %.
    """
    from liger_kernel.ops.swiglu import LigerSiLUMulFunction

    gate, up = torch.randn(12, 64, requires_grad=True), torch.randn(12, 64)
    return second_backward(LigerSiLUMulFunction.apply(gate, up), gate)


def geglu_twice() -> Verdict:
    """GeGLU's second backward pass reads the first one's result as its input. Off by 130 %."""
    from liger_kernel.ops.geglu import LigerGELUMulFunction

    gate, up = torch.randn(12, 64, requires_grad=True), torch.randn(12, 64)
    return second_backward(LigerGELUMulFunction.apply(gate, up), gate)


def mlp_twice() -> Verdict:
    """The fused MLP's second backward pass reads the first one's result as its input. Off by 250 %."""
    from liger_kernel.ops import mlp
    from triton.runtime import Autotuner

    for kernel in vars(mlp).values():
        if isinstance(kernel, Autotuner):  # tuning takes long, and the fault does not depend on it
            kernel.configs = kernel.configs[:1]
    x = torch.randn(2, 128, 256).bfloat16().requires_grad_()
    gate_weight, up_weight, down_weight = (torch.randn(256, 256).bfloat16() / 16 for _ in range(3))
    return second_backward(mlp.LigerMLPFunction.apply(x, gate_weight, up_weight, down_weight), x)


def grpo_twice() -> Verdict:
    """The GRPO loss's second backward pass reads the first one's result as its input, unless `inplace` is off. Off by
    31 %.
    """
    from liger_kernel.transformers.grpo_loss import triton_grpo_loss

    logits, tokens = torch.randn(2, 9, 50, requires_grad=True), torch.randint(50, (2, 8))
    loss, _ = triton_grpo_loss(logits.clone(), None, None, tokens, torch.randn(2), beta=0.0, reduce=True)
    return second_backward(loss, logits)


def routing_transposed() -> Verdict:
    """`compute_routing_metadata` sends tokens to the wrong experts when its indices are transposed. The fused MoE layer
    is safe, because it copies them first. Off by 20 %.
    """
    from liger_kernel.ops.fused_moe import compute_routing_metadata

    experts = torch.stack([torch.randperm(8)[:2] for _ in range(64)], dim=1).int().T

    def tokens_by_expert(indices: torch.Tensor) -> torch.Tensor:
        return compute_routing_metadata(indices, 8)[2].float()

    expected = tokens_by_expert(experts.contiguous())
    return compare_unless_refused(lambda: tokens_by_expert(experts), expected, "the order for a contiguous copy")


if __name__ == "__main__":
    main(
        [
            cross_entropy_transposed,
            cross_entropy_masked_block,
            cross_entropy_overwrites_logits,
            rope_overwrites_queries,
            linear_cross_entropy_frozen_input,
            linear_cross_entropy_twice,
            linear_kl_divergence_twice,
            linear_jsd_twice,
            vocab_parallel_cross_entropy_twice,
            swiglu_twice,
            geglu_twice,
            mlp_twice,
            grpo_twice,
            routing_transposed,
        ],
        devices=["cuda", "cpu"],
    )
