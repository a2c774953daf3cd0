"""An implementation's weight splitting and state quantisation against flashsim's.

A codec has `split(weights, narrow, bits)`, `rebuild(narrow, correction)`, `quantize(state, variance)`
and `dequantize(codes, scales, variance)`.
"""

from collections import Counter
from typing import TYPE_CHECKING, Any

import flashsim
import torch
from torch import Tensor

if TYPE_CHECKING:  # reproducers import this file where there is no jobrunner
    from jobrunner.api import Context

_CHUNK = 1 << 26
# Outside this range, half a ULP is itself near the limits of float32.
_ORDINARY = (2.0**-100, 2.0**100)


def splitting(ctx: "Context", device: str, codec: Any, stride: int = 1) -> None:
    """Every `stride`th of the 2**32 float32 patterns whose bf16 value is finite, through split and rebuild."""
    for bits, correction_type in flashsim.CORRECTION_TYPES.items():
        counts: Counter[str] = Counter()
        for start in range(-(1 << 31), 1 << 31, _CHUNK * stride):
            patterns = torch.arange(start, min(start + _CHUNK * stride, 1 << 31), stride, device=device)
            weights = patterns.to(torch.int32).view(torch.float32)
            counts.update(_split_counts(codec, weights[weights.bfloat16().isfinite()], bits, correction_type))
        for region in ("ordinary", "extreme"):
            for what, noun in (("codes", "codes are more than 1 from"), ("rebuilt", "rebuilt values differ from")):
                wrong = counts[f"{what} {region}"]
                detail = f"{wrong:,} of {counts[region]:,} {noun} the formula's"
                ctx.check(
                    f"split/{bits}/{what}/{region}",
                    wrong == 0,
                    detail,
                    tensor=what,
                    error=wrong / max(counts[region], 1),
                )
        total = counts["ordinary"] + counts["extreme"]
        equal = counts["equal"] / total
        # Float32 arithmetic tips a few near-ties. Truncating instead of rounding would tip half.
        ctx.check(f"split/{bits}/rounding", equal > 0.9, f"{equal:.3%} of the codes equal the formula's")
        ctx.metric(f"split{bits}.patterns", total)
        ctx.metric(f"split{bits}.exact", 100 * counts["exact"] / total, unit="%", better="higher", tolerance=0.001)
        ctx.metric(f"split{bits}.formula_exact", 100 * counts["formula exact"] / total, unit="%")


def _split_counts(codec: Any, weights: Tensor, bits: int, correction_type: torch.dtype) -> dict[str, int]:
    narrow, wanted = flashsim.split(weights, bits)
    codes = codec.split(weights, narrow, bits)
    if codes.dtype != correction_type:
        raise TypeError(f"{bits}-bit master weights need {correction_type} codes, not {codes.dtype}")
    rebuilt, formula = codec.rebuild(narrow, codes), flashsim.rebuild(narrow, codes)
    steps_apart = (rebuilt.view(torch.int32).long() - formula.view(torch.int32).long()).abs()
    wrong = {"codes": (codes.int() - wanted.int()).abs() > 1, "rebuilt": (steps_apart > 1) & (rebuilt != formula)}
    ordinary = (weights.abs() >= _ORDINARY[0]) & (weights.abs() <= _ORDINARY[1])
    regions = {"ordinary": ordinary, "extreme": ~ordinary}
    masks = {
        **regions,
        **{f"{what} {region}": bad & inside for what, bad in wrong.items() for region, inside in regions.items()},
        "equal": codes == wanted,
        "exact": rebuilt == weights,
        "formula exact": flashsim.rebuild(narrow, wanted) == weights,
    }
    return dict(zip(masks, torch.stack([mask.count_nonzero() for mask in masks.values()]).tolist(), strict=True))


def huge_split(ctx: "Context", device: str, codec: Any, elements: int = (1 << 31) + 4096) -> None:
    if device == "cuda" and torch.cuda.mem_get_info()[0] < 14 * elements:
        ctx.check("split/huge", True, f"not run: it needs {14 * elements >> 30} GiB free", unjudged="not run")
        return
    weights = torch.randn(elements, device=device, generator=torch.Generator(device).manual_seed(0))
    narrow = weights.bfloat16()
    codes = codec.split(weights, narrow, 24)
    rebuilt, wrong = codec.rebuild(narrow, codes), 0
    for end in (slice(None, 8192), slice(-8192, None)):
        wrong += int(((codes[end].int() - flashsim.split(weights[end], 24)[1].int()).abs() > 1).sum())
        wrong += int((~rebuilt[end].isclose(flashsim.rebuild(narrow[end], codes[end]), rtol=1e-6, atol=0)).sum())
    ctx.check("split/huge", wrong == 0, f"{wrong:,} wrong codes or values at the ends of {elements:,} elements")


def quantisation(ctx: "Context", device: str, codec: Any) -> None:
    """On states as uneven as a real model's: within one group, gradients differ by orders of magnitude."""
    source = torch.Generator().manual_seed(0)
    for kind, variance in (("momentum", False), ("variance", True)):
        for size in (1, 31, 33, 4099, 65536):
            gradient = 1e-2 * torch.randn(size, generator=source) * torch.randn(size, generator=source).exp()
            state = gradient.square() if variance else gradient
            codes, scales = codec.quantize(state.to(device), variance)
            restored = codec.dequantize(codes, scales, variance).cpu()
            codes, scales = codes.cpu(), scales.cpu()
            wanted, wanted_scales = flashsim.quantize(state, variance=variance)
            apart = (codes.int() - wanted.int()).abs()
            faults = {
                # The formula does not say whether to divide by the scale before or after rounding it to fp16.
                "codes more than 1 from the formula's": apart.max() > 1,
                "codes rounded the wrong way": size > 1000 and apart.float().mean() > 0.1,
                "wrong scales": not scales.float().allclose(wanted_scales.float(), rtol=1e-3, atol=0),
                "wrongly restored values": not restored.allclose(
                    flashsim.dequantize(codes, scales, variance=variance), rtol=1e-5, atol=0
                ),
            }
            found = ", ".join(fault for fault, is_there in faults.items() if is_there)
            ctx.check(f"quantise/{kind}", not found, f"{found} at size {size}" if found else "as the formula has it")
        linear = flashsim.round_trip(state, variance=variance, companding=False)
        # The error of a typical element: Adam divides one state by the other, so small ones count as much.
        errors = [float(((values - state) / state).abs().mean()) for values in (restored, linear)]
        ctx.metric(f"{kind}.companded_error", errors[0], better="lower", tolerance="10%")
        ctx.metric(f"{kind}.linear_error", errors[1])
        detail = f"mean relative error {errors[0]:.3g} companded, {errors[1]:.3g} linear"
        ctx.check(f"companding/{kind}", errors[0] < 0.9 * errors[1], detail)
