"""When CUDA starts, how its devices are counted, and the history of its allocator."""

from collections.abc import Callable
from pathlib import Path

import torch


def when_started(act: Callable[[], None]) -> None:
    torch.cuda._lazy_call(act)


def can_count_through_nvml() -> bool:
    return torch.cuda._device_count_nvml() >= 0


def set_nvml_count(count: int) -> None:
    torch.cuda._device_count_nvml = lambda: count


def record_memory_history() -> None:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)


def end_memory_history(snapshot: Path) -> None:
    torch.cuda.memory._dump_snapshot(str(snapshot))
    torch.cuda.memory._record_memory_history(None)
