"""Choosing the device, in a process that will still fork."""

import os
import sys
from typing import Literal

from jobrunner.api import Failed
from jobrunner.base import machine

Device = Literal["auto", "cuda", "cpu"]
Dtype = Literal["fp32", "bf16", "fp16"]
TORCH_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_GPU_BYTES_PER_WORKER = 5 << 30
_MOST_WORKERS = 14


def ask_through_nvml() -> None:
    """Makes `torch.cuda.is_available()` leave CUDA untouched, also when a library asks at import."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"


def choose(wanted: Device) -> Literal["cuda", "cpu"]:
    """`auto` is the GPU wherever there is one: a GPU that torch cannot use is an error, not a CPU run."""
    ask_through_nvml()
    import torch

    if wanted == "cpu":
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    gpu = machine.describe().get("gpu")
    if gpu and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        raise Failed(f"torch {torch.__version__} cannot use the {gpu}; install a CUDA build, or set `device: cpu`")
    if wanted == "cuda":
        raise Failed(f"the job needs a CUDA GPU, and torch {torch.__version__} finds none on this machine")
    return "cpu"


def workers(on_gpu: bool) -> int:
    """How many processes the cores and the GPU's free memory can carry side by side."""
    cores = machine.cores()
    count = cores if cores <= 4 else cores - 2
    if on_gpu and (memory := machine.gpu_memory()):
        cards = machine.describe()["gpu"].count(",") + 1
        count = min(count, (memory[1] - memory[0]) // cards // _GPU_BYTES_PER_WORKER)
    return max(1, min(count, _MOST_WORKERS))


def is_cuda_broken() -> bool:
    """After an illegal access or a failed device assertion, every later CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
