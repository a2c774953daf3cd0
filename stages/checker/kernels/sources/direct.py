"""Turning the arguments of `jobrunner.testing.check` into a subject."""

import pickle
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from typing import Any, get_args

import torch
from torch import Tensor

from ....internals.dispatch import pytree
from ...faults import scripts
from ..arguments.recipes import DTYPES
from ..subject import Call, Subject, Unusable
from .inputs import FLOAT_DTYPES, Effort, Input, check_names, check_settings, size_names

_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _dtype_name(dtype: Any) -> Any:
    if isinstance(dtype, torch.dtype):
        return _NAMES.get(dtype, "fp8" if dtype == torch.float8_e4m3fn else str(dtype).removeprefix("torch."))
    return dtype


def _input(name: str, given: Any) -> Input:
    keys = dict(given) if isinstance(given, Mapping) else {"shape": given}
    check_names(keys, [field.name for field in fields(Input)], f"{name}: unknown key")
    if "shape" in keys:
        keys["shape"] = [str(size) for size in _listed(keys["shape"])]
    keys |= {key: str(keys[key]) for key in ("below", "offsets") if key in keys}
    keys |= {"dtype": _dtype_name(keys["dtype"])} if "dtype" in keys else {}
    keys |= {"also": _listed(keys["also"])} if "also" in keys else {}
    try:
        return Input(**keys)
    except ValueError as error:
        raise Unusable(f"{name}: {error}") from None


def subject_of(
    candidate: Callable[..., Any],
    reference: Callable[..., Any] | None,
    *,
    args: Sequence[Any] | Tensor | None,
    kwargs: Mapping[str, Any] | None,
    inputs: Mapping[str, Any] | None,
    example: Callable[..., Any] | None,
    sizes: Mapping[str, Any],
    options: Mapping[str, Any],
    dtypes: Any,
    in_place: Any,
    tolerance: Mapping[Any, float] | float | None,
    **flags: Any,
) -> Subject:
    """Raises ValueError."""
    has_call = args is not None or kwargs is not None
    if has_call + (inputs is not None) + (example is not None) != 1:
        raise Unusable("describe the arguments in one way: with args= and kwargs=, with inputs=, or with example=")
    described = None if inputs is None else {name: _input(name, given) for name, given in inputs.items()}
    listed_sizes = {name: _listed(values) for name, values in sizes.items()}
    if described is not None:
        check_names(listed_sizes, size_names(described.values()), "no input has the size")
    if not isinstance(tolerance, Mapping):
        tolerance = {} if tolerance is None else dict.fromkeys(FLOAT_DTYPES, tolerance)
    shares = {_dtype_name(dtype): share for dtype, share in tolerance.items()}
    names = None if dtypes is None else [_dtype_name(dtype) for dtype in _listed(dtypes)]
    check_settings(names, listed_sizes, options, shares)
    sides = {"candidate": candidate, "reference": reference}
    return Subject(
        candidate,
        reference,
        inputs=described,
        example=example,
        call=_call((args,) if isinstance(args, Tensor) else args or (), kwargs or {}) if has_call else None,
        sizes=listed_sizes,
        options=options,
        dtypes=names,
        in_place=_listed(in_place),
        tolerance=shares,
        refs={role: ref for role, side in sides.items() if (ref := scripts.ref_of(side))},
        **flags,
    )


def _call(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    """A tensor that the example keeps on the CPU, beside others on a GPU, stays there."""
    return Call(args, kwargs, leaves_cpu_tensors=device_of(args, kwargs) == "cuda")


def device_of(args: Any, kwargs: Any) -> str | None:
    """That of an example call's tensors, if it has any."""
    tensors = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    if not tensors:
        return None
    kinds = {tensor.device.type for tensor in tensors}
    check_names(kinds, ["cpu", "cuda"], "the checker does not run on the device")
    return "cuda" if "cuda" in kinds else "cpu"


def choose_device(wanted: str, args: Any, kwargs: Any) -> str:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise Unusable("torch finds no CUDA GPU on this machine")
    if wanted != "auto":
        return wanted
    return device_of(args, kwargs) or ("cuda" if torch.cuda.is_available() else "cpu")


def check_choices(*, effort: str, device: str, isolate: str | None, budget: float | None) -> None:
    if budget is not None and not (isinstance(budget, int | float) and budget > 0):
        raise Unusable(f"the budget is a number of seconds above 0, not {budget!r}")
    check_names([effort], get_args(Effort), "there is no effort")
    check_names([device], ["auto", "cpu", "cuda"], "there is no device")
    check_names([isolate] if isolate else [], ["fork", "spawn"], "there is no way to isolate named")


def pickled(subject: Subject) -> bytes:
    try:
        return pickle.dumps(subject)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise Unusable(f'isolate="spawn" needs callables that another process can import: {error}') from None


def _restore_gpu_generator(state: Tensor) -> None:
    with suppress(RuntimeError):  # after an illegal access, which the report is about
        torch.cuda.set_rng_state(state)


@contextmanager
def callers_state_kept(device: str) -> Iterator[None]:
    """Cases seed torch's generators, and need gradients and the CPU as the default device, whatever the caller set."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if device == "cuda":
            stack.callback(_restore_gpu_generator, torch.cuda.get_rng_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # cases are small, and on a busy machine threads mostly wait for each other
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield
