"""Saving a module, a config or any other object with state, so that another process can rebuild it."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import IO, Any

import torch
from torch.nn.utils.parametrize import is_parametrized

from ...internals import parametrizations
from .arguments import Unrecordable
from .journal import TOO_LARGE

LARGEST_OBJECT_BYTES = 64 << 20


class _OnlyInThisProcess(Exception):
    """A function or a class that another process cannot import."""


@dataclass(frozen=True)
class Pickled:
    content: bytes

    @classmethod
    def of(cls, value: Any, what: str) -> "Pickled":
        """`what` names it in a message."""
        file = io.BytesIO()
        save(value, file, what, LARGEST_OBJECT_BYTES)
        if file.tell() > 2 * LARGEST_OBJECT_BYTES:
            raise Unrecordable(TOO_LARGE)
        return cls(file.getvalue())

    def restored(self) -> Any:
        return load(io.BytesIO(self.content))


def save(value: Any, file: IO[bytes], what: str, most_bytes: int) -> None:
    """It gives up before it has copied any tensor, if they are above `most_bytes` in all."""
    try:
        try:
            torch.save(value, file, pickle_module=_pickling(pickle.Pickler, most_bytes))
        except _OnlyInThisProcess:
            # It saves the code of what the script itself defines.
            import cloudpickle  # type: ignore[import-untyped]

            file.seek(0)
            file.truncate()
            torch.save(value, file, pickle_module=_pickling(cloudpickle.Pickler, most_bytes), pickle_protocol=4)
    except Unrecordable:
        raise
    except Exception as error:
        raise Unrecordable(f"{what} cannot be pickled ({type(error).__name__})") from None


def _pickling(base: Any, most_bytes: int) -> Any:
    """What `torch.save` needs of a module such as `pickle`."""

    class Pickler(base):
        tensor_bytes = 0

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):  # that one holds another
                self.tensor_bytes += value.numel() * value.element_size()
                if self.tensor_bytes > most_bytes:
                    raise Unrecordable(TOO_LARGE)
            if isinstance(value, torch.nn.Module) and is_parametrized(value):
                return parametrizations.reduced(value)
            if base is not pickle.Pickler:
                return super().reducer_override(value)
            if isinstance(value, type | FunctionType) and not _is_importable(value):
                raise _OnlyInThisProcess
            return NotImplemented

    return SimpleNamespace(__name__="pickle", Pickler=Pickler)


def _is_importable(value: Any) -> bool:
    return "<" not in value.__qualname__ and value.__module__ not in ("__main__", "__mp_main__")


def load(file: IO[bytes] | Path) -> Any:
    """The file was written by this scan's own workload. What lay on any GPU goes to this process's."""

    def place(storage: Any, location: str) -> Any:
        return storage.cuda() if location.startswith("cuda") else storage

    return torch.load(file, map_location=place, weights_only=False)
