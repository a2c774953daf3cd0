"""A stand-in for NVIDIA's driver, after the NVML reference: a plain card, one split by MIG, and one out of reach."""

import os
from contextlib import contextmanager
from types import SimpleNamespace as Device

import pynvml
import pytest

from jobrunner.base import gpus, machine

SPLIT_CARD = "GPU-bbbbbbbb-0000-0000-0000-000000000000"
SMALL_INSTANCE = "MIG-cccccccc-0000-0000-0000-000000000000"
LARGE_INSTANCE = "MIG-dddddddd-0000-0000-0000-000000000000"
_INSTANCES = {
    0: Device(name="NVIDIA A100 MIG 1g.5gb", uuid=SMALL_INSTANCE, gib=5, instance=13),
    2: Device(name="NVIDIA A100 MIG 3g.20gb", uuid=LARGE_INSTANCE, gib=20, instance=1),
}
_CARDS = {
    0: Device(name="NVIDIA L4", uuid="GPU-aaaaaaaa-0000-0000-0000-000000000000", gib=24, slots=None),
    1: Device(name="NVIDIA A100", uuid=SPLIT_CARD, gib=None, slots=7),
}


def _or_error(value, code):
    if value is None:
        raise pynvml.NVMLError(code)
    return value


def _memory(device, version):
    """Only an administrator may read the memory of a whole card that is split."""
    return Device(used=0, total=_or_error(device.gib, pynvml.NVML_ERROR_NO_PERMISSION) << 30)


_FUNCTIONS = {
    "nvmlInit": lambda: None,
    "nvmlSystemGetDriverVersion": lambda: "570.00",
    "nvmlDeviceGetCount": lambda: 3,
    "nvmlDeviceGetHandleByIndex": lambda index: _or_error(_CARDS.get(index), pynvml.NVML_ERROR_NO_PERMISSION),
    "nvmlDeviceGetName": lambda device: device.name,
    "nvmlDeviceGetUUID": lambda device: device.uuid,
    "nvmlDeviceGetMaxMigDeviceCount": lambda card: _or_error(card.slots, pynvml.NVML_ERROR_NOT_SUPPORTED),
    "nvmlDeviceGetMigDeviceHandleByIndex": lambda _, slot: _or_error(_INSTANCES.get(slot), pynvml.NVML_ERROR_NOT_FOUND),
    "nvmlDeviceGetGpuInstanceId": lambda device: device.instance,
    "nvmlDeviceGetComputeInstanceId": lambda _: 0,
    "nvmlDeviceGetMemoryInfo": _memory,
}


def _forget():
    gpus.installed.cache_clear()
    machine.describe.cache_clear()


@contextmanager
def stand_in(visible_devices):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpus, "DRIVER_FILES", [os.devnull])
        for name, function in _FUNCTIONS.items():
            patch.setattr(pynvml, name, function)
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible_devices is not None:
            patch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
        _forget()
        try:
            yield
        finally:
            _forget()
