"""Noticing that the script is about to save, or to change a file that was there before the comparison began."""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from ...internals.diverting import divert
from ...internals.imports import after_import

# These write through native code, or to memory for a later upload, where Python's audit events do not reach.
_SAVERS = {
    "torch.serialization": ["save"],
    "torch.jit": ["save", "RecursiveScriptModule.save"],
    "torch.export": ["save"],
    "safetensors.torch": ["save", "save_file"],
    "safetensors.numpy": ["save", "save_file"],
    "h5py": ["Group.create_dataset"],
}
_CHECKPOINTS = tuple(".pt .pth .ckpt .bin .pkl .pickle .npy .npz .safetensors .onnx .gguf .distcp .tar".split())  # noqa: SIM905
_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "PYTHONPYCACHEPREFIX", "JOBRUNNER_CACHE", "JOBRUNNER_SCRATCH")
# How many of each event's first arguments are paths.
_CHANGES = {"open": 1, "os.remove": 1, "os.rename": 2, "os.truncate": 1, "shutil.rmtree": 1}


def watch(began: float, on_save: Callable[[str], None]) -> None:
    """`on_save` is called before anything is written, with a phrase such as "it calls torch.save"."""
    caches = tuple(os.path.join(os.path.realpath(os.environ[name]), "") for name in _CACHES if os.environ.get(name))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _CHANGES or (event == "open" and not _overwrites(arguments[2])):
            return
        for path in arguments[: _CHANGES[event]]:
            if isinstance(path, int):  # a descriptor, which was opened earlier
                continue
            is_beside_a_descriptor = event == "os.remove" and arguments[1] not in (None, -1)
            real = os.path.join(f"/proc/self/fd/{arguments[1]}" if is_beside_a_descriptor else "", os.fsdecode(path))
            real = os.path.realpath(real)
            if event == "open" and os.path.isdir(real):  # a temporary file in it
                continue
            is_harmless = real.startswith((*caches, "/dev/", "/proc/")) or real.endswith((".pyc", ".lock"))
            if not is_harmless and (_is_older(real, began) or (real.endswith(_CHECKPOINTS) and event != "os.remove")):
                on_save(f"it {'removes' if event in ('os.remove', 'shutil.rmtree') else 'writes'} {os.fsdecode(path)}")

    sys.addaudithook(audit)
    for module, functions in _SAVERS.items():
        after_import(module, _diverter(functions, on_save))


def _overwrites(flags: int) -> bool:
    return bool(flags & (os.O_WRONLY | os.O_RDWR)) and not flags & os.O_APPEND


def _is_older(path: str, began: float) -> bool:
    with suppress(OSError):  # it is new
        status = os.stat(path)
        return (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)) and status.st_mtime < began
    return False


def _diverter(functions: list[str], on_save: Callable[[str], None]) -> Callable[[ModuleType], None]:
    def run(original: Any, args: Any, kwargs: Any) -> Any:
        caller = sys._getframe(3).f_globals.get("__name__", "")
        if not caller.startswith("torch."):  # torch itself pickles a tensor in this way
            on_save(f"it calls {original.__module__.partition('.')[0]}'s {original.__name__}")
        return original(*args, **kwargs)

    def divert_all(module: ModuleType) -> None:
        for path in functions:
            owner, _, name = path.rpartition(".")
            divert(getattr(getattr(module, owner) if owner else module, name), run)

    return divert_all
