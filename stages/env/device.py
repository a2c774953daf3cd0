"""Proof that torch and the device work. Each proof has its own process, so one crash keeps the rest."""

import importlib
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import partial

import torch

from jobrunner.api import Context, Failed
from jobrunner.base import machine
from jobrunner.base.text import count

from ..shared import devices
from ..shared.isolate import run_isolated
from . import Params, compatibility

_PATIENCE_SECONDS = 180


def check(params: Params, ctx: Context) -> None:
    ctx.info("torch", str(torch.__version__))
    ctx.info("cuda", torch.version.cuda)
    devices.ask_through_nvml()
    for module in params.imports:
        _prove(ctx, f"import/{module}", partial(_origin, module))
    gpu = machine.describe().get("gpu")
    if gpu and torch.version.cuda and params.device != "cpu":
        _check_driver(torch.version.cuda, ctx)
        _check_nvcc(torch.version.cuda, params.nvcc, ctx)
    elif params.nvcc:
        ctx.check("nvcc", False, "the job builds CUDA extensions, which takes a GPU and a CUDA build of torch")
        ctx.judged("nvcc")
    device = devices.choose(params.device)
    ctx.info("device", device)
    hardware = gpu if device == "cuda" else f"CPU, {count(machine.cores(), 'core')}"
    ctx.info("summary", f"{hardware}, torch {torch.__version__}")
    if device == "cuda":
        ctx.plan("architecture", "triton")
        _prove(ctx, "architecture", partial(_describe_card, ctx))
        _prove(ctx, "triton", _triton)
    _prove(ctx, "matmul", partial(matmul, device))


def _prove(ctx: Context, name: str, proof: Callable[[], str]) -> None:
    ctx.progress(doing=name)
    ending = run_isolated(lambda _: proof(), patience=_PATIENCE_SECONDS)
    ctx.check(name, ending.how == "returned", ending.value or ending.reason)
    ctx.judged(name)


def _origin(name: str) -> str:
    module = importlib.import_module(name)
    origin = getattr(module, "__file__", None) or getattr(module.__spec__, "origin", None)
    if not origin:
        raise Failed(f"only a folder of that name was found, at {', '.join(module.__path__)}; install the package")
    return f"{getattr(module, '__version__', '')} from {origin}".strip()


def _check_driver(torch_cuda: str, ctx: Context) -> None:
    import pynvml

    major, rest = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)
    driver_cuda = f"{major}.{rest // 10}"
    ctx.info("driver_cuda", driver_cuda)
    trouble = compatibility.driver(torch_cuda, driver_cuda)
    # A forward-compatibility package lets a newer CUDA run on an older driver, which NVML cannot see.
    if trouble and run_isolated(lambda _: torch.cuda.init(), patience=_PATIENCE_SECONDS).how == "returned":
        trouble = None
    ctx.check("driver", not trouble, trouble or f"it runs torch's CUDA {torch_cuda}")


def _nvcc_version() -> str | None:
    if not shutil.which("nvcc"):
        return None
    output = subprocess.run(["nvcc", "--version"], capture_output=True, text=True).stdout
    found = re.search(r"release (\d+\.\d+)", output)
    return found[1] if found else None


def _check_nvcc(torch_cuda: str, is_demanded: bool, ctx: Context) -> None:
    nvcc = _nvcc_version()
    ctx.info("nvcc", nvcc)
    trouble = compatibility.nvcc(torch_cuda, nvcc)
    if is_demanded:
        ctx.check("nvcc", not trouble, trouble or f"CUDA {nvcc}")
        ctx.judged("nvcc")
    elif nvcc and trouble:
        ctx.note(trouble)


def _describe_card(ctx: Context) -> str:
    card = torch.cuda.get_device_properties(0)
    ctx.info("capability", f"{card.major}.{card.minor}")
    ctx.info("gpu_memory_bytes", card.total_memory)
    ctx.info("gpus", torch.cuda.device_count())
    if torch.cuda.device_count() > 1:
        ctx.note(f"only the first of {torch.cuda.device_count()} GPUs is tested")
    if trouble := compatibility.architecture((card.major, card.minor), torch.cuda.get_arch_list()):
        raise Failed(trouble)
    return f"torch has code for sm_{card.major}{card.minor}"


def matmul(device: str) -> str:
    """Of small whole numbers, which every float format multiplies exactly, against integer arithmetic."""
    left, right = torch.randint(-8, 9, (2, 129, 129), generator=torch.Generator().manual_seed(0))
    product = (left.to(device).float() @ right.to(device).float()).cpu()
    if wrong := int((product != left @ right).sum()):
        raise Failed(f"{wrong} elements of a matrix product on {device} are wrong; the device or its library is faulty")
    return f"exact on {device}"


def _triton() -> str:
    from .triton_proof import prove

    return prove()
