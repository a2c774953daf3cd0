"""Faults of torch 2.11's CUDA kernels. `--device cpu` shows that only the embedding's is on a CPU too."""

import torch
from harness import Verdict, compare_unless_refused, main, must_not_raise, relative_error
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import scaled_dot_product_attention as attention

SHAPE = (2, 2, 129, 32)


def _at_offset_1(x: Tensor) -> Tensor:
    """The same values, one element into their storage."""
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


def _attention_at_offset_1(dtype: torch.dtype) -> Verdict:
    q, k, v = (torch.randn(SHAPE, dtype=dtype, requires_grad=True) for _ in range(3))
    expected = attention(q, k, v).cpu()
    return compare_unless_refused(
        lambda: attention(_at_offset_1(q), _at_offset_1(k), _at_offset_1(v)), expected, "the aligned result"
    )


def _gradient_of_attention(inputs: list[Tensor], upstream: Tensor) -> Tensor:
    q, k, v = inputs
    return torch.autograd.grad(attention(q, k, v), q, upstream)[0].cpu()


def attention_offset_bf16() -> Verdict:
    """Attention is wrong in bf16 when its inputs start one element into their storage. Off by 137 %."""
    return _attention_at_offset_1(torch.bfloat16)


def attention_offset_fp32() -> Verdict:
    """Attention crashes in fp32 when its inputs start one element into their storage."""
    return _attention_at_offset_1(torch.float32)


def attention_sliced_upstream() -> Verdict:
    """Attention's bf16 gradient is wrong for a sliced upstream gradient, after a call with a contiguous one. Off by 141
    %.
    """
    inputs = [torch.randn(SHAPE, dtype=torch.bfloat16, requires_grad=True) for _ in range(3)]
    upstream = torch.randn(2, 2, 129, 48, dtype=torch.bfloat16)[..., :32]
    expected = _gradient_of_attention(inputs, upstream.contiguous())
    return compare_unless_refused(lambda: _gradient_of_attention(inputs, upstream), expected, "the contiguous result")


def attention_offset_upstream() -> Verdict:
    """Attention's backward pass crashes when the upstream gradient starts one element into its storage."""
    inputs = [torch.randn(SHAPE, dtype=torch.bfloat16, requires_grad=True) for _ in range(3)]
    upstream = torch.randn(SHAPE, dtype=torch.bfloat16)
    _gradient_of_attention(inputs, upstream)
    return must_not_raise(lambda: _gradient_of_attention(inputs, _at_offset_1(upstream)), RuntimeError)


def attention_only_mask_gradient() -> Verdict:
    """Attention's backward pass raises when only a floating-point `attn_mask` wants a gradient."""
    q, k, v = (torch.randn(SHAPE, dtype=torch.bfloat16) for _ in range(3))
    mask = torch.randn(2, 2, 129, 129, dtype=torch.bfloat16, requires_grad=True)
    return must_not_raise(attention(q, k, v, attn_mask=mask).sum().backward, RuntimeError)


def attention_masked_row() -> Verdict:
    """In 16 bits, attention gives a query that may see no key a nonzero output, where fp32 gives zeros."""
    q, k, v = (torch.randn(SHAPE, dtype=torch.bfloat16, requires_grad=True) for _ in range(3))
    mask = torch.ones(2, 1, 129, 129, dtype=torch.bool)
    mask[:, :, 0] = False
    largest = float(attention(q, k, v, attn_mask=mask).detach()[:, :, 0].abs().max())
    return Verdict(largest != 0, "zeros for the query that may see no key, as in fp32", f"values up to {largest:.3g}")


def _against_one_rounding(came: Tensor, exact: Tensor) -> Verdict:
    ratio = relative_error(came, exact) / relative_error(exact.to(came.dtype), exact)
    return Verdict(not ratio < 1.5, "about the error of one rounding, as sums in fp32 give", f"{ratio:.3g} times that")


def cumsum_fp16() -> Verdict:
    """An fp16 `cumsum` loses precision over rows of 131,072. Off by 21 times the error that it has on a CPU."""
    x = torch.randn(13, 131_072).half()
    return _against_one_rounding(x.cumsum(-1), x.double().cumsum(-1))


def embedding_gradient_fp16() -> Verdict:
    """An embedding's fp16 gradient loses precision when one row is used 2,000 times. With torch 2.13 on a CPU it loses
    more. Off by 2.7 times the error of one rounding.
    """
    table, upstream = torch.zeros(1, 256).half().requires_grad_(), torch.randn(2000, 256).half()
    (gradient,) = torch.autograd.grad(functional.embedding(torch.zeros(2000, dtype=torch.long), table), table, upstream)
    return _against_one_rounding(gradient[0], upstream.double().sum(0))


def roi_align_deterministic() -> Verdict:
    """In deterministic mode, torchvision 0.26's `roi_align` repeats the image's edge for a box that reaches beyond it,
    where it otherwise gives zeros. On a GPU that mode picks other code.
    """
    from torchvision.ops import roi_align

    image, boxes = torch.ones(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 12, 12]])
    usual = roi_align(image, boxes, 3)
    torch.use_deterministic_algorithms(True)
    try:
        return compare_unless_refused(lambda: roi_align(image, boxes, 3), usual, "the result without that mode")
    finally:
        torch.use_deterministic_algorithms(False)


if __name__ == "__main__":
    main(
        [
            attention_offset_bf16,
            attention_offset_fp32,
            attention_sliced_upstream,
            attention_offset_upstream,
            attention_only_mask_gradient,
            attention_masked_row,
            cumsum_fp16,
            embedding_gradient_fp16,
            roi_align_deterministic,
        ],
        devices=["cuda", "cpu"],
    )
