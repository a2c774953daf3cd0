"""Readying a stage's process to fork its arms or variants."""

from jobrunner.api import Context
from jobrunner.base import machine

from ..internals import triton_sharing
from ..internals.imports import DYNAMO
from ..shared import devices
from ..shared.isolate import preload
from .settings import Workload


def prepare(workload: Workload) -> str:
    """Pays for the slow imports once, and returns the device."""
    preload("torch")
    device = devices.choose(workload.device)
    preload(DYNAMO)  # every optimizer's constructor imports it
    if device == "cuda":
        triton_sharing.preload()
    return device


def prepare_to_fork(workload: Workload, ctx: Context) -> str:
    device = prepare(workload)
    ctx.info("device", machine.describe().get("gpu" if device == "cuda" else "cpu", device))
    ctx.info("autocast", "bf16" if workload.autocast and device == "cuda" else None)
    return device
