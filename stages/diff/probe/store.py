"""The file of recorded tensors."""

import ctypes
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ...internals.training import version_of
from ..tape import Stored


class DiskFull(Exception):
    """The recording has reached its bound."""


def is_ordinary(value: Any) -> bool:
    """Whether it is a tensor whose values can be read and replaced."""
    if not isinstance(value, Tensor) or torch.nn.parameter.is_lazy(value):
        return False
    is_plain = type(value.data if isinstance(value, torch.nn.Parameter) else value) is Tensor
    return is_plain and value.layout == torch.strided and not (value.is_meta or value.is_nested or value.is_quantized)


def checksum(tensor: Tensor) -> int:
    """Of its bits. A change through `.data`, or by a kernel, leaves a tensor's version as it was."""
    raw = _dense(tensor).reshape(-1).view(torch.uint8)
    is_aligned = raw.numel() % 8 == 0 and raw.storage_offset() % 8 == 0
    return int((raw.view(torch.int64) if is_aligned and raw.numel() else raw).sum())


def dtype_of(stored: Stored) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, stored.dtype)
    return dtype


def _dense(tensor: Tensor) -> Tensor:
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return dense.as_strided((dense.numel(),), (1,)).view(dense.shape)  # a size of 1 may have had any stride


def memory_of(dense: Tensor) -> Any:
    return (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())


class Store:
    def __init__(self, path: Path, most_bytes: int) -> None:
        self._path, self._most_bytes, self._size = path, most_bytes, 0
        self._written = WeakIdKeyDictionary()

    def write(self, tensor: Tensor) -> Stored:
        """A tensor that is seen again unchanged, as one module's output and the next one's input, is written once."""
        state = (version_of(tensor), checksum(tensor), tensor.dtype, tensor.shape)
        earlier_state, stored = self._written.get(tensor, (None, None))
        if earlier_state != state:
            stored = self._append(tensor)
            self._written[tensor] = state, stored
        return stored

    def note_alias(self, alias: Tensor, original: Tensor) -> None:
        if original in self._written:
            (_, *state), stored = self._written[original]
            self._written[alias] = (version_of(alias), *state), stored

    def _append(self, tensor: Tensor) -> Stored:
        if self._size + tensor.numel() * tensor.element_size() > self._most_bytes:
            raise DiskFull
        dense = _dense(tensor).cpu()
        stored = Stored(self._size, str(dense.dtype).removeprefix("torch."), tuple(dense.shape))
        with self._path.open("ab") as file:
            self._size += file.write(memory_of(dense))
        return stored

    def read(self, stored: Stored, device: torch.device) -> Tensor:
        tensor = torch.empty(stored.shape, dtype=dtype_of(stored), device="cpu")
        with self._path.open("rb") as file:
            file.seek(stored.offset)
            if file.readinto(memory_of(tensor)) != tensor.nbytes:
                raise OSError("the recording was cut short")
        return tensor.to(device)
