"""What can be learnt without torch."""

import os
import platform
import shutil
from importlib import metadata
from pathlib import Path

from jobrunner.api import Context
from jobrunner.base import machine, variables

from . import Params

_GIB = 1 << 30


def record(ctx: Context) -> None:
    for name, value in machine.describe().items():
        ctx.info(name, value)
    ctx.info("platform", platform.platform())
    ctx.info("ram_bytes", machine.memory_bytes())
    # Reversed, so that the copy that `import` finds wins.
    described = [found.metadata for found in reversed(list(metadata.distributions()))]
    packages = {each["Name"].lower(): each["Version"] for each in described if each and "Name" in each}
    ctx.info("packages", dict(sorted(packages.items())))
    relevant = sorted(name for name in os.environ if variables.SWITCH.match(name) or name == "PYTHONHASHSEED")
    shown = {name: variables.shown(name, os.environ[name]) for name in relevant if not variables.looks_secret(name)}
    ctx.info("variables", shown)
    for name in ("TORCH_COMPILE_DISABLE", "TORCHDYNAMO_DISABLE", "TRITON_INTERPRET", "CUDA_LAUNCH_BLOCKING"):
        if os.environ.get(name, "0") not in ("", "0"):
            ctx.note(f"{name}={os.environ[name]} is set, which changes what later stages measure")


def _free_gib(path: Path) -> float:
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    return shutil.disk_usage(nearest).free / _GIB


def check_space(params: Params, ctx: Context) -> None:
    places = [
        ("disk/results", ctx.out, params.min_disk_gib, "free some, or choose another --out"),
        ("disk/cache", machine.cache_folder(), params.min_disk_gib, "free some, or set JOBRUNNER_CACHE"),
    ]
    if Path("/dev/shm").is_dir():
        places.append(("shared_memory", Path("/dev/shm"), params.min_shm_gib, "give the container a larger --shm-size"))
    elif params.min_shm_gib:
        ctx.unjudged("shared_memory", "this machine has no /dev/shm; leave out `min_shm_gib`")
    for name, path, needed, remedy in places:
        free = _free_gib(path)
        shortfall = "" if free >= needed else f", but the job needs {needed:g}; {remedy}"
        ctx.check(name, not shortfall, f"{free:.2f} GiB free{shortfall}")
    ctx.judged("space")
