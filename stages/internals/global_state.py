"""What a call could change of torch for all that runs after it: its switches, its seed and its functions."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

_TORCH_FOLDER = os.path.dirname(torch.__file__)
_C = torch._C


def _attribute(owner: str, name: str) -> tuple[str, tuple[Callable[[], Any], Callable[[Any], Any]]]:
    holder = torch
    for part in owner.split("."):
        holder = getattr(holder, part)
    return f"torch.{owner}.{name}", (partial(getattr, holder, name), partial(setattr, holder, name))


# Since torch 2.9, reading `allow_tf32` raises in a program that has used the newer switch.
_TF32 = "fp32_precision" if hasattr(torch.backends, "fp32_precision") else "allow_tf32"
_CONVOLUTIONS = "backends.cudnn.conv" if _TF32 == "fp32_precision" else "backends.cudnn"
#: By the Python that reads it: how to read and to set each.
_SWITCHES: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
    "torch.get_default_dtype()": (torch.get_default_dtype, torch.set_default_dtype),
    "torch.get_default_device()": (torch.get_default_device, lambda device: torch.set_default_device(None)),
    "torch.is_grad_enabled()": (torch.is_grad_enabled, _C._set_grad_enabled),
    "torch.is_anomaly_enabled()": (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    "torch.get_num_threads()": (torch.get_num_threads, torch.set_num_threads),
    "torch.initial_seed()": (torch.initial_seed, torch.default_generator.manual_seed),
    "torch.are_deterministic_algorithms_enabled()": (
        torch.are_deterministic_algorithms_enabled,
        partial(_C._set_deterministic_algorithms, warn_only=True),
    ),
    **{
        f"torch.is_autocast_enabled({kind!r})": (
            partial(torch.is_autocast_enabled, kind),
            partial(torch.set_autocast_enabled, kind),
        )
        for kind in ("cpu", "cuda")
    },
    **{
        f"torch.backends.cuda.{kind}_sdp_enabled()": (
            getattr(torch.backends.cuda, f"{kind}_sdp_enabled"),
            getattr(torch.backends.cuda, f"enable_{kind}_sdp"),
        )
        for kind in ("flash", "mem_efficient", "math")
    },
    **dict(_attribute("backends.cudnn", name) for name in ("enabled", "benchmark", "deterministic")),
    **dict(_attribute(owner, _TF32) for owner in ("backends.cuda.matmul", _CONVOLUTIONS)),
    "torch.get_float32_matmul_precision()": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    **dict([_attribute("backends.cudnn", "allow_tf32")]),
}
_NAMESPACES: dict[str, Any] = {
    "torch": torch,
    "torch.Tensor": torch.Tensor,
    "torch.nn": nn,
    "torch.nn.functional": nn.functional,
    **{f"torch.nn.{name}": getattr(nn, name) for name in ("Module", "Linear", "LayerNorm", "RMSNorm", "Embedding")},
}
_last_seen: dict[str, dict[str, Any]] = {}


def _read(name: str) -> Any:
    try:
        return _SWITCHES[name][0]()
    except RuntimeError:
        return None


def _functions() -> dict[str, dict[str, Any]]:
    """Comparing is quicker than copying, and they seldom change."""
    for name, owner in _NAMESPACES.items():
        if vars(owner) != _last_seen.get(name):
            _last_seen[name] = dict(vars(owner))
    return dict(_last_seen)


def _is_torchs_own(value: Any) -> bool:
    """Torch wraps some of its functions when its compiler is first imported."""
    code = getattr(getattr(value, "__func__", value), "__code__", None)
    return not callable(value) or (code is not None and code.co_filename.startswith(_TORCH_FOLDER))


@contextmanager
def kept(changed: list[str]) -> Iterator[None]:
    """Afterwards all is as it was, and `changed` has the Python that reads each thing that was not."""
    switches, functions = {name: _read(name) for name in _SWITCHES}, _functions()
    try:
        yield
    finally:
        changed += (moved := [name for name in _SWITCHES if _read(name) != switches[name]])
        for name in reversed(_SWITCHES) if moved else ():  # an older switch of TF32 sets the newer one too
            if switches[name] not in (None, _read(name)):
                _SWITCHES[name][1](switches[name])
        for namespace, now in _functions().items():
            owner, before = _NAMESPACES[namespace], functions[namespace]
            for name in [] if now is before else [name for name in now if now[name] is not before.get(name)]:
                is_inherited = isinstance(owner, type) and hasattr(owner.__base__, name)
                if (name in before or is_inherited) and not _is_torchs_own(now[name]):
                    changed.append(f"{namespace}.{name}")
                    setattr(owner, name, before[name]) if name in before else delattr(owner, name)
