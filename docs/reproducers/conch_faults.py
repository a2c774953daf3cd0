"""Faults of conch-triton-kernels 1.3. `--device cpu` needs TRITON_INTERPRET=1."""

import torch
from harness import Verdict, compare, compare_unless_refused, every_other, main, sliced, transposed, under_layout
from torch import Tensor


def _integers(values: list[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def gelu_transposed() -> Verdict:
    """`gelu_tanh_and_mul` is wrong for a transposed input. Off by 130 %."""
    from conch.ops.activation.gelu_tanh_and_mul import gelu_tanh_and_mul

    return under_layout(gelu_tanh_and_mul, torch.randn(16, 512), transposed)


def gemma_rms_norm_sliced() -> Verdict:
    """`gemma_rms_norm` is wrong for a slice of a wider tensor. Off by 50 %."""
    from conch.ops.normalization.gemma_rms_norm import gemma_rms_norm

    weight = torch.randn(1024)
    return under_layout(lambda x: gemma_rms_norm(x, weight, 1e-6), torch.randn(4, 1024), sliced)


def paged_attention_transposed() -> Verdict:
    """`paged_attention` is wrong for a transposed query. Off by 120 %."""
    from conch.ops.attention.paged_attention import paged_attention

    keys, values = torch.randn(16, 16, 1, 64).half(), torch.randn(16, 16, 1, 64).half()
    table, lengths = torch.arange(16, dtype=torch.int32).view(4, 4), _integers([50, 20, 64, 33])

    def attend(query: Tensor) -> Tensor:
        return paged_attention(query, keys, values, table, lengths, scale=0.125)

    return under_layout(attend, torch.randn(4, 4, 64).half(), transposed)


def varlen_attention_transposed() -> Verdict:
    """`varlen_attention` is wrong for a transposed query. Off by 110 %."""
    from conch.ops.attention.varlen_attention import varlen_attention

    keys, values = torch.randn(16, 16, 1, 64).half(), torch.randn(16, 16, 1, 64).half()
    table = torch.arange(16, dtype=torch.int32).view(4, 4)
    starts, lengths = _integers([0, 30, 50, 70, 100]), _integers([30, 20, 20, 30])

    def attend(query: Tensor) -> Tensor:
        return varlen_attention(query, keys, values, starts, 30, lengths, 30, table, causal=True, scale=0.125)

    return under_layout(attend, torch.randn(100, 4, 64).half(), transposed)


def reshape_and_cache_channels_last() -> Verdict:
    """`reshape_and_cache` is wrong for a channels-last cache. Off by 120 %."""
    from conch.ops.vllm.reshape_and_cache import reshape_and_cache

    key, value, slots = torch.randn(20, 2, 64), torch.randn(20, 2, 64), torch.randperm(128)[:20]

    def filled(key_cache: Tensor) -> Tensor:
        reshape_and_cache(key, value, key_cache, torch.zeros_like(key_cache), slots)
        return key_cache

    return under_layout(filled, torch.zeros(8, 16, 2, 64), lambda x: x.contiguous(memory_format=torch.channels_last))


def copy_blocks_transposed() -> Verdict:
    """`copy_blocks` is wrong for a transposed table of blocks. Off by 90 %."""
    from conch.ops.vllm.copy_blocks import copy_blocks

    cache = torch.randn(32, 256)

    def copied(pairs: Tensor) -> Tensor:
        keys, values = cache.clone(), cache.clone()
        copy_blocks([keys], [values], pairs)
        return keys

    return under_layout(copied, torch.arange(16).view(8, 2), transposed)


def int8_quantisation_sliced() -> Verdict:
    """`scaled_int8_quant` is wrong for a slice of a wider tensor. Off by 110 %."""
    from conch.ops.quantization.int8 import scaled_int8_quant

    return under_layout(lambda x: scaled_int8_quant(x, torch.tensor([0.05]))[0], torch.randn(7, 67), sliced)


def fp8_quantisation_sliced() -> Verdict:
    """`scaled_fp8_quant` is wrong for a slice of a wider tensor. Off by 110 %."""
    from conch.ops.quantization.fp8 import scaled_fp8_quant

    return under_layout(lambda x: scaled_fp8_quant(x, torch.tensor([0.05]))[0].float(), torch.randn(7, 67), sliced)


def quantize_blockwise_strided() -> Verdict:
    """`quantize_blockwise` is wrong for every other element of a tensor. Off by 65 %."""
    from conch.ops.quantization.bitsandbytes.functional import quantize_blockwise

    return under_layout(lambda x: quantize_blockwise(x)[0], torch.randn(256), every_other)


def dequantize_blockwise_strided_output() -> Verdict:
    """`dequantize_blockwise` writes beside its `out`, when that is a column of a matrix."""
    from conch.ops.quantization.bitsandbytes.functional import dequantize_blockwise

    codes, scales = torch.randint(256, (128, 1), dtype=torch.uint8), torch.full([4], 10.0)
    buffer = torch.ones(256, 2)
    try:
        dequantize_blockwise(codes, absmax=scales, out=buffer[:, 0])
    except (AssertionError, ValueError):
        return Verdict(False, "the other column as it was", "a refusal")
    return compare(buffer[:, 1], torch.ones(256), "the other column as it was")


def mixed_precision_gemm_sliced() -> Verdict:
    """`mixed_precision_gemm` is wrong when the scales are a slice of a wider tensor."""
    from conch.ops.quantization.gemm import mixed_precision_gemm

    x, packed = torch.randn(128, 256).half(), torch.randint(2**31 - 1, (32, 128), dtype=torch.int32)
    zero_points = torch.randint(4, (2, 128), dtype=torch.int32)

    def product(scales: Tensor) -> Tensor:
        return mixed_precision_gemm(x, packed, scales, zero_points, weight_size_bits=4, weight_bias=8, group_size=128)

    return under_layout(product, torch.rand(2, 128).half(), sliced)


def mixed_precision_gemm_small_groups() -> Verdict:
    """`mixed_precision_gemm` is wrong for a `group_size` of 32. At 64 it is right. Off by 46 %."""
    from conch.ops.quantization.gemm import mixed_precision_gemm

    x, scales = torch.randn(128, 256).half(), torch.rand(8, 128).half()
    packed = torch.full([32, 128], 0x11111111, dtype=torch.int32)  # every 4-bit weight is 1
    return compare_unless_refused(
        lambda: mixed_precision_gemm(x, packed, scales, None, weight_size_bits=4, weight_bias=0, group_size=32),
        x.float() @ scales.float().repeat_interleave(32, dim=0),
        "torch's product",
    )


def _int8_matrix(rows: int, columns: int) -> Tensor:
    """The start of a taller one, so that a read beyond its end finds numbers and does not crash."""
    return torch.randint(-8, 8, (rows + 64, columns), dtype=torch.int8)[:rows]


def scaled_gemm_inner_size() -> Verdict:
    """`scaled_gemm` is wrong for an inner size of 96. At 128 it is right. Off by 58 %."""
    from conch.ops.quantization.gemm import scaled_gemm

    a, b, one = _int8_matrix(128, 96), _int8_matrix(96, 128), torch.ones(1, 1)
    return compare_unless_refused(
        lambda: scaled_gemm(a, b, one, one, torch.float32), a.float() @ b.float(), "torch's product"
    )


def scaled_gemm_sliced() -> Verdict:
    """`scaled_gemm` is wrong when the scales are a slice of a wider tensor. Off by 90 %."""
    from conch.ops.quantization.gemm import scaled_gemm

    a, b, one = _int8_matrix(128, 128), _int8_matrix(128, 128), torch.ones(1, 1)
    return under_layout(lambda scales: scaled_gemm(a, b, scales, one, torch.float32), torch.rand(128, 1), sliced)


def rotary_embedding_transposed() -> Verdict:
    """`rotary_embedding` is wrong for a transposed query. Off by 120 %."""
    from conch.ops.embedding.rotary_embedding import rotary_embedding

    positions, key, cosines_and_sines = torch.arange(16), torch.randn(16, 256), torch.randn(16, 64)

    def turned(query: Tensor) -> Tensor:
        return rotary_embedding(positions, query, key.clone(), 64, cosines_and_sines)[0]

    return under_layout(turned, torch.randn(16, 256), transposed)


def _one_point_in_each_cell() -> tuple[Tensor, Tensor, Tensor]:
    """The coordinates, starts and lengths for a grid of 4 by 4 cells."""
    point = torch.arange(16, dtype=torch.int32)
    coordinates = torch.stack([point // 4, point % 4, torch.zeros_like(point), torch.zeros_like(point)], dim=1)
    return coordinates, point, torch.ones_like(point)


def bev_pool_transposed() -> Verdict:
    """`bev_pool` is wrong for transposed features. Off by 120 %."""
    from conch.ops.vision.bev_pool import bev_pool

    cells = _one_point_in_each_cell()
    return under_layout(lambda features: bev_pool(features, *cells, 1, 1, 4, 4), torch.randn(16, 4), transposed)


def bev_pool_backward_transposed() -> Verdict:
    """`bev_pool_backward` is wrong for a transposed upstream gradient. Off by 140 %."""
    from conch.ops.vision.bev_pool import bev_pool_backward

    cells = _one_point_in_each_cell()
    return under_layout(lambda upstream: bev_pool_backward(upstream, *cells), torch.randn(1, 1, 4, 4, 4), transposed)


def point_features_transposed() -> Verdict:
    """`collect_point_features` is wrong for transposed points. Off by 120 %."""
    from conch.ops.vision.voxelization import VoxelizationParameter
    from conch.reference.vision.voxelization import collect_point_features

    grid = VoxelizationParameter((0, 0, 0), (4, 4, 4), (1, 1, 1), max_num_points_per_voxel=2)
    counts, indices = torch.full([8], 2), torch.arange(16)
    return under_layout(
        lambda points: collect_point_features(points, counts, indices, grid)[0], torch.randn(16, 4), transposed
    )


def voxels_transposed() -> Verdict:
    """`generate_voxels` is wrong for transposed points."""
    from conch.ops.vision.voxelization import VoxelizationParameter, generate_voxels

    grid = VoxelizationParameter((0, 0, 0), (4, 4, 4), (1, 1, 1), max_num_points_per_voxel=2)
    in_one_voxel = torch.tensor([0.5, 1.5, 2.5, 3.5]).repeat(64, 1)
    return under_layout(lambda points: generate_voxels(points, grid)[0], in_one_voxel, transposed)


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
            mixed_precision_gemm_small_groups,
            scaled_gemm_inner_size,
            scaled_gemm_sliced,
            rotary_embedding_transposed,
            bev_pool_transposed,
            bev_pool_backward_transposed,
            point_features_transposed,
            voxels_transposed,
        ],
        devices=["cuda", "cpu"],
    )
