"""A model of rounding: running the reference in float64 while every arithmetic result moves by one rounding."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ...internals.dispatch import DispatchMode, pytree

#: An operation's name, and the shape of its result.
Operation = tuple[str, torch.Size]
#: TF32 keeps ten bits, and tensor cores cut the rest off without rounding.
TF32_ROUNDOFF = 2.0**-10
# Copies, selections and comparisons are exact, and stay so. An operation that is not listed only makes limits tighter.
_INEXACT = frozenset(
    """
    add sub rsub mul div reciprocal addcmul addcdiv lerp pow sqrt rsqrt exp exp2 expm1 log log2 log1p logaddexp logit
    sin cos tanh sigmoid erf gelu silu softplus sum mean var var_mean std prod cumsum cumprod logsumexp logcumsumexp
    index_add scatter_add embedding_dense_backward
    linalg_vector_norm mm bmm mv dot addmm baddbmm addmv convolution softmax safe_softmax log_softmax
    native_layer_norm native_group_norm native_batch_norm native_batch_norm_legit cudnn_batch_norm fused_rms_norm
    softmax_backward_data log_softmax_backward_data native_layer_norm_backward native_group_norm_backward
    native_batch_norm_backward fused_rms_norm_backward convolution_backward
    scaled_dot_product_flash_attention_for_cpu scaled_dot_product_flash_attention_for_cpu_backward
    """.split()  # noqa: SIM905
)
_SOFTMAXES = ("softmax", "safe_softmax", "log_softmax")
# Beyond this, a score is a mask.
_LARGEST_SCORE = 1e6
_TERMS_ALLOWED_FOR = 1000
_ROUNDINGS_OF_A_SUM = 40


def roundoff(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps / 2


def between_releases(unit: float) -> float:
    """How far two sound releases may differ, at roundings of this size. In fp32, another order of a sum costs many."""
    return 4 * max(_ROUNDINGS_OF_A_SUM * roundoff(torch.float32), unit)


def smallest(dtype: torch.dtype) -> float:
    """The least step from 0. Only the narrow ranges of fp16 and fp8 can count on their subnormal numbers."""
    limits = torch.finfo(dtype)
    return limits.tiny if dtype == torch.bfloat16 or dtype.itemsize >= 4 else limits.tiny * limits.eps


def jittered(value: Tensor, amount: float, source: torch.Generator) -> Tensor:
    """Each element moved by up to this share of itself."""
    shares = torch.empty(value.shape, dtype=value.dtype, device=value.device).uniform_(-1, 1, generator=source)
    return value * (1 + shares * amount)


def _name(func: Any) -> str:
    return str(func.overloadpacket.__name__).strip("_")


def _floats(result: Any) -> list[Tensor]:
    tensors = [value for value in pytree.tree_leaves(result) if isinstance(value, Tensor)]
    return [value for value in tensors if value.is_floating_point() and value.layout == torch.strided]


class Precisions(DispatchMode):
    """Notes the dtype in which each operation really gives its results, in order."""

    def __init__(self) -> None:
        super().__init__()
        self.dtypes: dict[Operation, list[torch.dtype]] = defaultdict(list)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for value in _floats(result)[:1]:
            self.dtypes[_name(func), value.shape].append(value.dtype)
        return result


class Rounding(DispatchMode):
    """For a run in the `wide` dtype. Each result moves by up to `reach` roundings of the dtype that it `really` has.

    That is `unit` in the case's own dtype, and is assumed for an operation that only the wide run has. Results also
    move by up to `underflow`, which orders the values that a narrow dtype would tie at 0.
    """

    def __init__(
        self,
        wide: torch.dtype,
        really: Mapping[Operation, Sequence[torch.dtype]] | None,
        *,
        unit: float,
        reach: float,
        underflow: float,
        seed: int,
    ) -> None:
        """`really` is None for a case in fp32, where nothing is held to a finer precision than that."""
        super().__init__()
        self._wide, self._unit, self._reach, self._underflow, self._seed = wide, unit, reach, underflow, seed
        self._really = None if really is None else {operation: iter(dtypes) for operation, dtypes in really.items()}
        self._latest: dict[str, Tensor] = {}  # each operation's last result
        self._sources: dict[torch.device, torch.Generator] = {}

    def _is_in_the_cases_dtype(self, name: str, result: Tensor) -> bool:
        if self._really is None:
            return True
        real = next(self._really.get((name, result.shape), iter(())), None)
        return real.itemsize < 4 if real else result.dtype == self._wide

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), _name(func)
        outputs = [value for value in _floats(result) if value.itemsize >= 4]
        if not outputs:
            return result
        is_narrow = self._is_in_the_cases_dtype(name, outputs[0])
        amount = self._reach * (self._unit if is_narrow else roundoff(torch.float32))
        self._as_if_fused(name, args, outputs[0], amount)
        if name == "convolution_backward":
            self._as_if_summed_in_sequence(args[0], [value for value in result[1:] if value is not None])
        self._latest[name] = outputs[0]
        accumulates = name.startswith("index_put") and len(args) > 3 and args[3]
        for value in outputs if name in _INEXACT or accumulates else ():
            value.mul_(self._shares(value).mul_(amount).add_(1))
            if self._underflow:
                value.add_(self._shares(value) * self._underflow)
        return result

    def _as_if_fused(self, name: str, args: Any, result: Tensor, amount: float) -> None:
        """A fused softmax subtracts a stored log-sum from each score, and that rounds as coarsely as the score does."""

        def follows(earlier: str) -> bool:
            return args[0] is self._latest.get(earlier)

        largest = self._latest.get("amax", self._latest.get("max"))
        if name in _SOFTMAXES:
            slip = self._slip(args[0])
            result.add_(slip if name == "log_softmax" else slip * result)
        elif name == "sum" and follows("exp") and largest is not None:
            if largest.numel() == result.numel():
                result.mul_(1 + self._slip(largest).reshape(result.shape))
        elif name == "log" and follows("sum") and result is not args[0]:
            # To work backward from the rounded logarithm is to have had a slightly different sum.
            args[0].mul_(1 + self._shares(result) * result.nan_to_num(0.0, 0.0, 0.0) * amount)

    def _as_if_summed_in_sequence(self, upstream: Tensor, sums: list[Tensor]) -> None:
        """A filter's gradient has a term for every position. The margin for fp32 allows for only a few thousand."""
        terms = upstream.numel() / upstream.shape[1]
        for value in sums:
            typical = value.square().mean().sqrt()
            value.add_(
                self._shares(value) * typical * roundoff(torch.float32) * math.sqrt(terms) / _TERMS_ALLOWED_FOR**0.5
            )

    def _slip(self, scores: Tensor) -> Tensor:
        size = scores.nan_to_num(0.0, 0.0, 0.0).abs().clamp_max(_LARGEST_SCORE)
        return self._shares(scores) * size * roundoff(torch.float32)

    def _shares(self, like: Tensor) -> Tensor:
        return torch.empty_like(like).uniform_(-1, 1, generator=self._source(like.device))

    def _source(self, device: torch.device) -> torch.Generator:
        if device not in self._sources:
            self._sources[device] = torch.Generator(device).manual_seed(self._seed)
        return self._sources[device]
