"""The machine that a stage runs on, as far as it can be known without importing torch."""

import os
import platform
import sys
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any


def cache_folder() -> Path:
    if chosen := os.environ.get("JOBRUNNER_CACHE"):
        return Path(chosen).expanduser().absolute()
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or default).expanduser() / "jobrunner"


def cores() -> int:
    """Those that this process may use: a container's quota counts, not the host's size."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, max(1, int(quota) // int(period)))
    return count


def cpu_name() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def oom_kills() -> int:
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().partition("\noom_kill ")[2].split()[0])
    return 0


@cache
def torch_lacks_bytecode() -> bool:
    """True of images built with uv: unless it is cached elsewhere, every `import torch` compiles for seconds."""
    found = (package for entry in sys.path if (package := Path(entry, "torch")).is_dir())
    return any(not (package / "__pycache__").exists() for package in islice(found, 1))


def _version(package: str) -> str | None:
    # importlib.metadata would add a tenth to the start of every run.
    found = (path for entry in sys.path for path in Path(entry).glob(f"{package}-[0-9]*.dist-info"))
    return next((path.stem.partition("-")[2] for path in found), None)


@cache
def _nvml() -> tuple[Any, list[Any]]:
    """The library and the cards that CUDA would show; none without a driver."""
    if not (Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()):
        return None, []
    import pynvml

    cards = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        every = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
            return pynvml, every
        for name in filter(None, map(str.strip, visible.split(","))):
            cards += [
                card
                for index, card in enumerate(every)
                if name == str(index) or pynvml.nvmlDeviceGetUUID(card).startswith(name)
            ]
    return pynvml, cards


def gpu_memory() -> tuple[int, int] | None:
    """Bytes used and in all, over the visible cards. By card, as NVML's process ids mean nothing in a container."""
    nvml, cards = _nvml()
    if not cards:
        return None
    try:
        readings = [nvml.nvmlDeviceGetMemoryInfo(card, version=nvml.nvmlMemory_v2) for card in cards]
    except nvml.NVMLError:
        return None
    return sum(reading.used for reading in readings), sum(reading.total for reading in readings)


@cache
def describe() -> dict[str, str]:
    nvml, cards = _nvml()
    facts = {
        "gpu": ", ".join(nvml.nvmlDeviceGetName(card) for card in cards),
        "driver": cards and nvml.nvmlSystemGetDriverVersion(),
        "cpu": cpu_name(),
        "cores": cores(),
        "python": platform.python_version(),
        "torch": _version("torch"),
        "triton": _version("triton"),
    }
    return {name: str(value) for name, value in facts.items() if value}
