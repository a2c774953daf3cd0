"""The NVIDIA GPUs that CUDA would show this process, found through NVML, which does not start CUDA."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's


@dataclass(frozen=True)
class Gpu:
    """A whole card, or one MIG instance of a card. `uuids` are its names in CUDA_VISIBLE_DEVICES, besides `index`."""

    handle: Any
    name: str
    index: int
    uuids: tuple[str, ...]
    is_mig: bool = False

    def is_called(self, entry: str) -> bool:
        if entry.isdecimal():
            return int(entry) == self.index
        # The start of a UUID is enough, but instance 1 is not the start of instance 13.
        return any(uuid == entry if "/" in uuid else uuid.startswith(entry) for uuid in self.uuids)


def visible() -> list[Gpu]:
    """Of several MIG instances only the first: before driver 570, CUDA shows a process no more than that."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    found = installed() if chosen is None else _named_in(chosen)
    instances = [gpu for gpu in found if gpu.is_mig]
    return instances[:1] or found


def _named_in(chosen: str) -> list[Gpu]:
    found = []
    for entry in map(str.strip, chosen.split(",")):
        matches = [gpu for gpu in installed() if entry and gpu.is_called(entry)]
        if not matches:
            break  # CUDA ignores everything after an entry that it does not know
        found.append(matches[0])
    return found


@cache
def installed() -> list[Gpu]:
    if not any(Path(path).exists() for path in DRIVER_FILES):
        return []
    import pynvml

    found = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # a card that is another job's, or has fallen off the bus
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                card = Gpu(handle, pynvml.nvmlDeviceGetName(handle), index, (pynvml.nvmlDeviceGetUUID(handle),))
                found += _mig_instances(card) or [card]
    return found


def _mig_instances(card: Gpu) -> list[Gpu]:
    import pynvml

    instances = []
    (card_uuid,) = card.uuids
    with suppress(pynvml.NVMLError):  # most cards have no MIG
        for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card.handle)):
            with suppress(pynvml.NVMLError):  # an empty slot
                handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card.handle, slot)
                gpu_instance = pynvml.nvmlDeviceGetGpuInstanceId(handle)
                compute_instance = pynvml.nvmlDeviceGetComputeInstanceId(handle)
                older_form = f"MIG-{card_uuid}/{gpu_instance}/{compute_instance}"
                uuids = (pynvml.nvmlDeviceGetUUID(handle), older_form, card_uuid)
                instances.append(Gpu(handle, pynvml.nvmlDeviceGetName(handle), card.index, uuids, is_mig=True))
    return instances


def memory() -> tuple[int, int] | None:
    """Bytes used and in all, over the visible GPUs. By GPU, as NVML's process ids mean nothing in a container."""
    if not visible():
        return None
    import pynvml

    try:
        readings = [pynvml.nvmlDeviceGetMemoryInfo(gpu.handle, version=pynvml.nvmlMemory_v2) for gpu in visible()]
    except pynvml.NVMLError:
        return None
    return sum(reading.used for reading in readings), sum(reading.total for reading in readings)


def driver_version() -> str | None:
    if not visible():
        return None
    import pynvml

    return str(pynvml.nvmlSystemGetDriverVersion())
