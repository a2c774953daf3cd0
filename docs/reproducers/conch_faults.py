"""Faults of conch-triton-kernels 1.3. `--device cpu` needs TRITON_INTERPRET=1."""

from collections.abc import Callable

import torch
from harness import Verdict, compare, compare_unless_refused, every_other, main, sliced, transposed
from torch import Tensor


def _under_layout(function: Callable[[Tensor], Tensor], x: Tensor, layout: Callable[[Tensor], Tensor]) -> Verdict:
    expected = function(x.clone())
    return compare_unless_refused(lambda: function(layout(x)), expected, "the contiguous result")


def _integers(values: list[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def gelu_transposed() -> Verdict:
    from conch.ops.activation.gelu_tanh_and_mul import gelu_tanh_and_mul

    return _under_layout(gelu_tanh_and_mul, torch.randn(16, 512), transposed)


def gemma_rms_norm_sliced() -> Verdict:
    from conch.ops.normalization.gemma_rms_norm import gemma_rms_norm

    weight = torch.randn(1024)
    return _under_layout(lambda x: gemma_rms_norm(x, weight, 1e-6), torch.randn(4, 1024), sliced)


def paged_attention_transposed() -> Verdict:
    from conch.ops.attention.paged_attention import paged_attention

    keys, values = torch.randn(16, 16, 1, 64).half(), torch.randn(16, 16, 1, 64).half()
    table, lengths = torch.arange(16, dtype=torch.int32).view(4, 4), _integers([50, 20, 64, 33])

    def attend(query: Tensor) -> Tensor:
        return paged_attention(query, keys, values, table, lengths, scale=0.125)

    return _under_layout(attend, torch.randn(4, 4, 64).half(), transposed)


def varlen_attention_transposed() -> Verdict:
    from conch.ops.attention.varlen_attention import varlen_attention

    keys, values = torch.randn(16, 16, 1, 64).half(), torch.randn(16, 16, 1, 64).half()
    table = torch.arange(16, dtype=torch.int32).view(4, 4)
    starts, lengths = _integers([0, 30, 50, 70, 100]), _integers([30, 20, 20, 30])

    def attend(query: Tensor) -> Tensor:
        return varlen_attention(query, keys, values, starts, 30, lengths, 30, table, causal=True, scale=0.125)

    return _under_layout(attend, torch.randn(100, 4, 64).half(), transposed)


def reshape_and_cache_channels_last() -> Verdict:
    from conch.ops.vllm.reshape_and_cache import reshape_and_cache

    key, value, slots = torch.randn(20, 2, 64), torch.randn(20, 2, 64), torch.randperm(128)[:20]

    def filled(key_cache: Tensor) -> Tensor:
        reshape_and_cache(key, value, key_cache, torch.zeros_like(key_cache), slots)
        return key_cache

    return _under_layout(filled, torch.zeros(8, 16, 2, 64), lambda x: x.contiguous(memory_format=torch.channels_last))


def copy_blocks_transposed() -> Verdict:
    from conch.ops.vllm.copy_blocks import copy_blocks

    cache = torch.randn(32, 256)

    def copied(pairs: Tensor) -> Tensor:
        keys, values = cache.clone(), cache.clone()
        copy_blocks([keys], [values], pairs)
        return keys

    return _under_layout(copied, torch.arange(16).view(8, 2), transposed)


def int8_quantisation_sliced() -> Verdict:
    from conch.ops.quantization.int8 import scaled_int8_quant

    return _under_layout(lambda x: scaled_int8_quant(x, torch.tensor([0.05]))[0], torch.randn(7, 67), sliced)


def fp8_quantisation_sliced() -> Verdict:
    from conch.ops.quantization.fp8 import scaled_fp8_quant

    return _under_layout(lambda x: scaled_fp8_quant(x, torch.tensor([0.05]))[0].float(), torch.randn(7, 67), sliced)


def quantize_blockwise_strided() -> Verdict:
    from conch.ops.quantization.bitsandbytes.functional import quantize_blockwise

    return _under_layout(lambda x: quantize_blockwise(x)[0], torch.randn(256), every_other)


def dequantize_blockwise_strided_output() -> Verdict:
    from conch.ops.quantization.bitsandbytes.functional import dequantize_blockwise

    codes, scales = torch.randint(256, (128, 1), dtype=torch.uint8), torch.full([4], 10.0)
    buffer = torch.ones(256, 2)
    try:
        dequantize_blockwise(codes, absmax=scales, out=buffer[:, 0])
    except (AssertionError, ValueError):
        return Verdict(False, "the other column as it was", "a refusal")
    return compare(buffer[:, 1], torch.ones(256), "the other column as it was")


def mixed_precision_gemm_sliced() -> Verdict:
    from conch.ops.quantization.gemm import mixed_precision_gemm

    x, packed = torch.randn(128, 256).half(), torch.randint(2**31 - 1, (32, 128), dtype=torch.int32)
    zero_points = torch.randint(4, (2, 128), dtype=torch.int32)

    def product(scales: Tensor) -> Tensor:
        return mixed_precision_gemm(x, packed, scales, zero_points, weight_size_bits=4, weight_bias=8, group_size=128)

    return _under_layout(product, torch.rand(2, 128).half(), sliced)


def _one_point_in_each_cell() -> tuple[Tensor, Tensor, Tensor]:
    """The coordinates, starts and lengths for a grid of 4 by 4 cells."""
    point = torch.arange(16, dtype=torch.int32)
    coordinates = torch.stack([point // 4, point % 4, torch.zeros_like(point), torch.zeros_like(point)], dim=1)
    return coordinates, point, torch.ones_like(point)


def bev_pool_transposed() -> Verdict:
    from conch.ops.vision.bev_pool import bev_pool

    cells = _one_point_in_each_cell()
    return _under_layout(lambda features: bev_pool(features, *cells, 1, 1, 4, 4), torch.randn(16, 4), transposed)


def bev_pool_backward_transposed() -> Verdict:
    from conch.ops.vision.bev_pool import bev_pool_backward

    cells = _one_point_in_each_cell()
    return _under_layout(lambda upstream: bev_pool_backward(upstream, *cells), torch.randn(1, 1, 4, 4, 4), transposed)


def point_features_transposed() -> Verdict:
    from conch.ops.vision.voxelization import VoxelizationParameter
    from conch.reference.vision.voxelization import collect_point_features

    grid = VoxelizationParameter((0, 0, 0), (4, 4, 4), (1, 1, 1), max_num_points_per_voxel=2)
    counts, indices = torch.full([8], 2), torch.arange(16)
    return _under_layout(
        lambda points: collect_point_features(points, counts, indices, grid)[0], torch.randn(16, 4), transposed
    )


if __name__ == "__main__":
    main(
        [
            gelu_transposed,
            gemma_rms_norm_sliced,
            paged_attention_transposed,
            varlen_attention_transposed,
            reshape_and_cache_channels_last,
            copy_blocks_transposed,
            int8_quantisation_sliced,
            fp8_quantisation_sliced,
            quantize_blockwise_strided,
            dequantize_blockwise_strided_output,
            mixed_precision_gemm_sliced,
            bev_pool_transposed,
            bev_pool_backward_transposed,
            point_features_transposed,
        ],
        devices=["cuda", "cpu"],
    )
