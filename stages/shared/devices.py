"""Choosing the device, in a process that will still fork."""

import os
import sys
from typing import Literal

from jobrunner.api import Failed
from jobrunner.base import gpus, machine

Device = Literal["auto", "cuda", "cpu"]
Dtype = Literal["fp32", "bf16", "fp16"]
TORCH_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_GPU_BYTES_PER_WORKER = 5 << 30
_RAM_PER_GPU_WORKER = 2 << 30
_RAM_PER_CPU_WORKER = 512 << 20
_MOST_WORKERS = 15


def ask_through_nvml() -> None:
    """Makes `torch.cuda.is_available()` and `device_count()` leave CUDA untouched, also when a library asks at import.

    torch cannot count MIG instances through NVML, and would start CUDA to do it. It is given a child's count instead.
    """
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    if not os.environ.get("CUDA_VISIBLE_DEVICES", "").startswith("MIG-"):
        return
    import torch

    from ..internals import cuda

    if torch.version.cuda and not torch.cuda.is_initialized() and not cuda.can_count_through_nvml():
        cuda.set_nvml_count(_count_in_a_child())


def _count_in_a_child() -> int:
    import torch

    child = os.fork()
    if child == 0:
        count = 0
        try:
            count = torch.cuda.device_count()
        finally:
            os._exit(count)
    return max(0, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def choose(wanted: Device) -> Literal["cuda", "cpu"]:
    """`auto` is the GPU wherever there is one: a GPU that torch cannot use is an error, not a CPU run."""
    ask_through_nvml()
    import torch

    if wanted == "cpu":
        return "cpu"
    if torch.cuda.is_available():
        if torch.version.hip:
            raise Failed(
                f"torch {torch.__version__} is a ROCm build, and AMD GPUs are not supported; "
                "use an NVIDIA GPU, or set `device: cpu`"
            )
        return "cuda"
    if visible := gpus.visible():
        raise Failed(
            f"torch {torch.__version__} cannot use the {visible[0].name}; install a CUDA build, or set `device: cpu`"
        )
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if chosen.startswith(("MIG-", "GPU-")):
        raise Failed(f"CUDA_VISIBLE_DEVICES={chosen} names no GPU of this machine; `nvidia-smi -L` lists them")
    if wanted == "cuda":
        raise Failed(f"the job needs a CUDA GPU, and torch {torch.__version__} finds none on this machine")
    return "cpu"


def workers(on_gpu: bool) -> int:
    """How many processes the cores, the RAM and the GPU's free memory can carry side by side."""
    cores = machine.cores()
    gpu_memory = machine.gpu_memory() if on_gpu else None
    ram_per_worker = _RAM_PER_GPU_WORKER if gpu_memory else _RAM_PER_CPU_WORKER
    limits = [_MOST_WORKERS, cores if cores <= 4 else cores - 1, machine.memory_bytes() // ram_per_worker]
    if gpu_memory:
        used, total = gpu_memory
        free_on_each = (total - used) // len(gpus.visible())
        limits.append(free_on_each // _GPU_BYTES_PER_WORKER)
    return max(1, min(limits))


def is_cuda_broken() -> bool:
    """After an illegal access or a failed device assertion, every later CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
