"""Readying a stage's process to fork its arms or variants."""

import atexit
import gc
import importlib

from jobrunner import machine
from jobrunner.api import Context

from ..common import devices
from .settings import Workload


def prepare_to_fork(workload: Workload, ctx: Context) -> str:
    """Pays for the slow imports once, and returns the device."""
    gc.disable()  # collections during these imports find nothing, and take a fifth of their time
    device = devices.choose(workload.device)
    importlib.import_module("torch._dynamo")  # every optimizer's constructor does
    gc.freeze()  # children then neither scan nor copy what is loaded
    atexit.register(gc.unfreeze)  # or Triton's bindings report leaks at exit
    gc.enable()
    ctx.info("device", machine.describe().get("gpu" if device == "cuda" else "cpu", device))
    ctx.info("autocast", "bf16" if workload.autocast and device == "cuda" else None)
    return device
