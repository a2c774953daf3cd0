"""How much memory tensors hold, on a GPU or a CPU."""

import gc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ..internals.dispatch import is_functional, is_traceable_wrapper_subclass

#: Bytes by device and address, so that views of one storage count once.
Storages = dict[tuple[str, int], int]


def _plain_parts(tensor: Any) -> Iterator[Tensor]:
    if is_traceable_wrapper_subclass(tensor):  # a DTensor, or a quantised tensor
        names, _ = tensor.__tensor_flatten__()
        for name in names:
            part = getattr(tensor, name)
            if isinstance(part, Tensor):
                yield from _plain_parts(part)
    elif tensor.layout == torch.strided and not is_functional(tensor):
        yield tensor


def storages(tensors: Iterable[Tensor]) -> Storages:
    found = {}
    for tensor in tensors:
        for part in _plain_parts(tensor):
            try:
                storage = part.untyped_storage()
                if storage.device.type != "meta":  # the compiler's fake tensors
                    found[storage.device.type, storage.data_ptr()] = storage.nbytes()
            except RuntimeError:
                continue  # a wrapper with no memory of its own
    return found


def live_storages() -> Storages:
    """Every tensor that Python can reach, wherever it is kept. Quick, as `preload` has frozen torch's own objects."""
    tensors = [thing for thing in gc.get_objects() if issubclass(type(thing), Tensor)]
    return storages(tensors)


def allocated(device: str) -> int:
    return torch.cuda.memory_allocated() if device == "cuda" else sum(live_storages().values())


def settled(device: str, earlier: int) -> int:
    """`allocated`, without garbage. Collecting it is slow, so that happens only if memory has grown."""
    now = allocated(device)
    if now <= earlier:
        return now
    gc.collect()
    return allocated(device)


def figures(device: str) -> dict[str, int]:
    """The CUDA allocator's counters. Reading them does not wait for the GPU."""
    stats = torch.cuda.memory_stats_as_nested_dict() if device == "cuda" else None
    if not stats:
        return {}
    return {
        "allocated_bytes": stats["allocated_bytes"]["all"]["current"],
        "peak_active_bytes": stats["active_bytes"]["all"]["peak"],
        "peak_reserved_bytes": stats["reserved_bytes"]["all"]["peak"],
        "retries": stats["num_alloc_retries"],
    }


@dataclass(frozen=True)
class Usage:
    """Bytes above the level at the start: still held at the end, and at most."""

    kept: int
    peak: int


def usage(device: str, work: Callable[[], Any]) -> Usage:
    """What `work` returns is held until it has been measured.

    On a CPU the profiler sees a tensor freed only if it saw it made: measure a repeated step twice.
    """
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        start = torch.cuda.memory_allocated()
        _held = work()
        return Usage(torch.cuda.memory_allocated() - start, figures(device)["peak_active_bytes"] - start)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        _held = work()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    levels = list(accumulate((event.nbytes() for event in events), initial=0))
    return Usage(levels[-1], max(levels))
