"""Whether a result is as close to the truth as rounding allows: as a whole, in each row and in each element."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import Kernel
from ..findings import Finding
from .cases import Case
from .tensors import DTYPES

# Multiples of the reference's own error. A correct fp32 kernel may sum thousands of terms in sequence or use a
# fast exp, where a 16-bit one is expected to do such work in fp32.
MARGIN_32_BIT, MARGIN_16_BIT = 96, 6
_CANCELLED = 0.05


def roundoff(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps / 2


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1] if tensor.ndim and tensor.numel() else 1)


def _finite(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Expected:
    """`own` is the reference's result at the dtype under test; `allowed` is the error allowed in each element."""

    truth: Tensor
    own: Tensor
    allowed: Tensor

    @staticmethod
    def of(truth: Tensor, own: Tensor, nudged: list[Tensor], kernel: Kernel, case: Case) -> "Expected":
        truth = truth.double()
        if not own.is_floating_point():
            return Expected(truth, own, (own.double() - truth).abs())
        magnitude, stored = _finite(truth).abs(), torch.finfo(own.dtype)
        if (share := kernel.tolerance.get(case.dtype)) is not None:  # type: ignore[call-overload]
            allowed = share * magnitude
        else:
            errors = [_finite(other.double() - truth).abs() for other in (own, *nudged)]
            noise = torch.stack([magnitude * roundoff(own.dtype) / 2, *errors]).amax(dim=0)
            is_wide = min(stored.bits, torch.finfo(DTYPES[case.dtype]).bits) >= 32
            allowed = noise * (MARGIN_32_BIT if is_wide else MARGIN_16_BIT)
        if 1 in case.sizes.values() and magnitude.numel() and magnitude.max() < _CANCELLED:
            # Terms of order 1 cancel, as in a softmax over one class, and what is left says nothing of their rounding.
            allowed = allowed.clamp_min(math.sqrt(torch.finfo(DTYPES[case.dtype]).eps))
        smallest = stored.tiny * (stored.eps if own.dtype == torch.float16 else 1)
        return Expected(truth, own, allowed + smallest)

    def excess(self, error: Tensor) -> tuple[str, Tensor] | None:
        """Which limit an error breaks, if any, and how far each element is over its own."""
        error, allowed = _rows(error), _rows(self.allowed)
        if not self.own.is_floating_point():
            return ("is wrong in an element", error - allowed) if (error > allowed).any() else None
        # One row's own sample of the noise can be lucky, so none is held to less than the average.
        row_limits = allowed.norm(dim=1).clamp_min(allowed.norm() / math.sqrt(len(allowed)))
        element_limits = allowed.amax(dim=1, keepdim=True).clamp_min(allowed.norm() / math.sqrt(allowed.numel()))
        over = error / element_limits
        if error.norm() > allowed.norm():
            return f"is off by {error.norm() / allowed.norm():.3g} times the limit", over
        if (rows := error.norm(dim=1) / row_limits).max() > 1:
            worst_row = over * (rows == rows.max())[:, None]
            return f"is off in row {int(rows.argmax())} by {rows.max():.3g} times the limit", worst_row
        return (f"is off in an element by {over.max():.3g} times the limit", over) if over.max() > 1 else None


def judge(aspect: str, name: str, result: Tensor, expected: Expected) -> Finding:
    truth, found = expected.truth, result.double()
    if found.shape != truth.shape:
        return Finding(aspect, "wrong", f"{name} has shape {list(found.shape)}, not {list(truth.shape)}")
    if not truth.numel():
        return Finding(aspect, "vacuous", f"{name} is empty")
    # Where the reference itself has no finite answer at this dtype, the case shows nothing either way.
    undefined = truth.isnan() | (~expected.own.double().isfinite() & ~found.isfinite() & truth.isfinite())
    error = torch.where(undefined | (found == truth), 0, found - truth).abs()
    scale = float(_finite(truth).norm()) or 1.0
    data = {"error": float(error.norm()) / scale, "allowed": float(expected.allowed.norm()) / scale}
    if not error.isfinite().all():
        excess = f"{int((~error.isfinite()).sum())} non-finite elements", (~error.isfinite()).double()
        summary = f"{name} has {excess[0]}"
    elif found_excess := expected.excess(error):
        excess = found_excess
        summary = f"{name} {excess[0]} (relative error of the whole: {data['error']:.3g})"
    elif undefined.any():
        return Finding(aspect, "vacuous", f"the reference's own {name} is not finite here")
    elif not expected.excess(_finite(truth).abs()) and truth.isfinite().all():
        return Finding(aspect, "vacuous", f"all zeros would pass for {name}")
    else:
        return Finding(aspect, "passed", f"relative error {data['error']:.3g} ({data['allowed']:.2g} allowed)", data)
    flat = int(excess[1].argmax())
    index: list[int] = []
    got, wanted = float(found.flatten()[flat]), float(truth.flatten()[flat])
    for size in reversed(truth.shape):
        flat, position = divmod(flat, size)
        index.insert(0, position)
    worst = {"tensor": name, "index": index, "got": got, "expected": wanted}
    return Finding(
        aspect, "wrong", f"{summary}; at {index} it is {got:.6g}, not {wanted:.6g}", {**data, "worst": worst}
    )


def judge_all(aspect: str, results: dict[str, Tensor], expected: dict[str, Expected]) -> Finding:
    """The first wrong tensor, or else the least accurate of those that show anything."""
    if missing := [name for name in expected if name not in results]:
        return Finding(aspect, "wrong", f"the reference returns {', '.join(missing)}, and the candidate does not")
    findings = [judge(aspect, name, results[name], wanted) for name, wanted in expected.items()]
    wrong = [finding for finding in findings if finding.outcome == "wrong"]
    return wrong[0] if wrong else max(findings, key=lambda finding: finding.data.get("error", -1))
