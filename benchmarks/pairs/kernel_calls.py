"""Calls written by hand: one that shows each kernel's bug, and one ordinary call for each job.

No job sees these. The first kind confirms a pair without the checker. The second is the workload of `scan`, and the
input of the baseline.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, rand, randint, randn, tensor, zeros

Call = tuple[tuple[Any, ...], dict[str, Any]]
CallMaker = Callable[[], Call]


def call(*args: Any, **kwargs: Any) -> Call:
    return args, kwargs


def learned(*shape: int) -> Tensor:
    return randn(shape, requires_grad=True)


def images(channels: int = 3) -> Tensor:
    return rand(2, channels, 24, 20)


def byte_images() -> Tensor:
    return randint(256, (2, 3, 24, 20), dtype=torch.uint8)


def labels(rows: int = 12) -> Tensor:
    return randint(40, (rows,))


def rope_call(sequences_of_angles: int) -> Call:
    angles = randn(sequences_of_angles, 9, 32).repeat(1, 1, 2)
    return call(learned(2, 4, 9, 64), learned(2, 2, 9, 64), angles.cos(), angles.sin())


def jsd_call(target: Tensor, spread: float = 1.0, **kwargs: Any) -> Call:
    return call(learned(12, 8), learned(40, 8), spread * randn(12, 12), randn(40, 12), target, **kwargs)


def underflowing_jsd_call() -> Call:
    hidden, weight = 100 * randn(12, 8), randn(40, 8)
    return call(hidden, weight, hidden.clone(), weight.clone(), labels())


def dice_call() -> Call:
    """The width equals the number of classes, so that the bug is silent."""
    return call(learned(2, 5, 6, 5), randint(5, (2, 6, 5)), weight=rand(5) + 0.5)


# By job. Each is how the library's documentation calls the function, at a small size, with the job's options.
ORDINARY: dict[str, CallMaker] = {
    "liger_kernel/layer_norm": lambda: call(learned(12, 256), learned(256), learned(256)),
    "liger_kernel/cross_entropy": lambda: call(learned(12, 40), labels()),
    "liger_kernel/rms_norm": lambda: call(learned(12, 256), learned(256), eps=1e-6),
    "liger_kernel/rope": lambda: rope_call(1),
    "liger_kernel/linear_cross_entropy": lambda: call(learned(12, 16), learned(40, 16), labels()),
    "liger_kernel/jsd": lambda: jsd_call(labels()),
    "fla_core/causal_conv1d": lambda: call(learned(2, 32, 48), learned(48, 4), activation="silu"),
    "fla_core/l2_warp": lambda: call(learned(), learned(2, 6, 40)),
    "flashoptim/split": lambda: call(randn(12, 256)),
    "torchmetrics/psnr": lambda: call(images(), images(), data_range=1.0),
    "torchmetrics/ergas": lambda: call(images(), images()),
    "torchmetrics/ssim": lambda: call(images(), images(), data_range=1.0),
    "torchmetrics/uqi": lambda: call(images(), images()),
    "torchmetrics/ndcg": lambda: call(rand(12), randint(4, (12,))),
    "torchmetrics/exact_match": lambda: call(rand(12, 3), randint(2, (12, 3)), num_labels=3),
    "torchmetrics/accuracy": lambda: call(randn(12, 7), randint(7, (12,)), num_classes=7, average="micro"),
    "torchmetrics/average_precision": lambda: call(rand(12), randint(2, (12,))),
    "torchmetrics/calibration": lambda: call(rand(12), randint(2, (12,))),
    "kornia/rotation": lambda: call(learned(12, 3)),
    "kornia/rgba": lambda: call(images(4)),
    "kornia/dice": lambda: call(learned(2, 5, 6, 7), randint(5, (2, 6, 7)), weight=rand(5) + 0.5),
    "kornia/ycbcr": lambda: call(images()),
    "kornia/focal": lambda: call(learned(2, 5, 6), randint(5, (2, 6)), alpha=0.5, reduction="sum"),
    "timm/rms_norm": lambda: call(learned(12, 96)),
    "timm/multi_query": lambda: call(learned(2, 12, 4, 5)),
    "monai/generalized_dice": lambda: call(rand(2, 3, 30, requires_grad=True), randint(2, (2, 3, 30))),
    "monai/fft": lambda: call(randn(2, 6, 8, 2), spatial_dims=2),
}

# By pair. The two int32 overflows have none: each needs over 2**31 elements.
TRIGGERS: dict[str, CallMaker] = {
    "layer_norm_padding": lambda: call(3 + randn(4, 768), randn(768), randn(768)),
    "cross_entropy_row_weights": lambda: call(learned(12, 40), labels(), reduction="none"),
    "rope_batch": lambda: rope_call(2),
    "linear_cross_entropy_no_grad": lambda: call(randn(12, 16), randn(40, 16), labels()),
    "linear_cross_entropy_row_weights": lambda: call(learned(12, 16), learned(40, 16), labels(), reduction="none"),
    "jsd_beta": lambda: jsd_call(labels(), beta=0.1),
    "jsd_underflow": underflowing_jsd_call,
    "jsd_ignore_index": lambda: jsd_call(torch.cat([labels(7), torch.full([5], -100)])),
    "conv_short_sequence": lambda: call(
        learned(2, 2, 48), learned(48, 4), initial_state=learned(2, 48, 4), output_final_state=True
    ),
    "l2_warp_upstream": ORDINARY["fla_core/l2_warp"],
    "psnr_bytes": lambda: call(byte_images(), byte_images(), data_range=255),
    "ergas_ratio": ORDINARY["torchmetrics/ergas"],
    "ssim_border": ORDINARY["torchmetrics/ssim"],
    "uqi_epsilon": lambda: call(zeros(1, 3, 16, 16), zeros(1, 3, 16, 16)),
    "ndcg_ties": lambda: call(tensor([0.5, 0.5, 0.5]), tensor([0, 1, 3])),
    "exact_match_ignored": lambda: call(
        tensor([[0.9, 0.1, 0.9]]), tensor([[1, 0, -100]]), num_labels=3, ignore_index=-100
    ),
    "accuracy_one_sample": lambda: call(randn(1, 7), tensor([3]), num_classes=7, average="micro", top_k=2),
    "average_precision_no_positive": lambda: call(rand(4), tensor([0, 0, 0, 0])),
    "calibration_zero": lambda: call(tensor([0.0, 0.3, 0.9]), tensor([0, 1, 1])),
    "rotation_at_zero": lambda: call(zeros(1, 3, requires_grad=True)),
    "rgba_alpha": ORDINARY["kornia/rgba"],
    "dice_weights": dice_call,
    "ycbcr_range": ORDINARY["kornia/ycbcr"],
    "focal_alpha": lambda: call(learned(2, 5, 6), randint(5, (2, 6)), alpha=0.25, reduction="sum"),
    "rms_norm_variance": lambda: call(3 + randn(4, 96)),
    "multi_query_scale": ORDINARY["timm/multi_query"],
    "generalized_dice_sum": ORDINARY["monai/generalized_dice"],
    "fft_real_shift": lambda: call(randn(2, 6, 8), spatial_dims=2, is_complex=False),
}
