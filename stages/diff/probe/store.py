"""The file of recorded tensors."""

import ctypes
import math
import mmap
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ...internals.training import version_of
from ..tape import Stored

_ALIGNMENT, _STAGED_BYTES = 64, 32 << 20
# A checksum weighs so many columns differently. It is a prime, so that it notices rows that change places.
_COLUMNS = 1021
_POPULATE_READ = 22


def is_ordinary(value: Any) -> bool:
    """Whether it is a tensor whose values can be read and replaced."""
    if not isinstance(value, Tensor) or torch.nn.parameter.is_lazy(value):
        return False
    is_plain = type(value.data if isinstance(value, torch.nn.Parameter) else value) is Tensor
    return is_plain and value.layout == torch.strided and not (value.is_meta or value.is_nested or value.is_quantized)


def checksum(tensor: Tensor) -> int:
    """Of its bits. A change through `.data`, or by a kernel, leaves a tensor's version as it was."""
    words = _words(_bytes(tensor))
    whole = len(words) - len(words) % _COLUMNS
    sums = torch.cat([words[:whole].view(-1, _COLUMNS).sum(0), words[whole:]])
    return int((sums * torch.arange(1, 2 * len(sums), 2, device=sums.device)).sum())


def are_identical(one: Tensor, other: Tensor) -> bool:
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    words = [_words(_bytes(each)) for each in (one, other)]
    return torch.equal(*words) if words[0].dtype == words[1].dtype else torch.equal(_bytes(one), _bytes(other))


def dtype_of(stored: Stored) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, stored.dtype)
    return dtype


def _bytes(tensor: Tensor) -> Tensor:
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)  # a size of 1 may have had any stride


def _words(raw: Tensor) -> Tensor:
    """Eight bytes at a time are several times as fast."""
    is_aligned = len(raw) and len(raw) % 8 == 0 and raw.storage_offset() % 8 == 0
    return raw.view(torch.int64) if is_aligned else raw


def memory_of(dense: Tensor) -> Any:
    return (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())


class Store:
    def __init__(self, path: Path, most_bytes: int, on_full: Callable[[], NoReturn]) -> None:
        self._path, self._most_bytes, self._on_full, self._size = path, most_bytes, on_full, 0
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
        raw = _bytes(tensor)
        if self._size + len(raw) + _ALIGNMENT > self._most_bytes:
            self._on_full()
        stored = Stored(self._size, str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape))
        with self._path.open("ab") as file:
            for part in raw.split(_STAGED_BYTES):
                self._size += file.write(memory_of(part if part.is_cpu else self._staging[: len(part)].copy_(part)))
            self._size += file.write(bytes(-self._size % _ALIGNMENT))
        return stored

    @cached_property
    def _staging(self) -> Tensor:
        with torch.inference_mode(False):
            return torch.empty(_STAGED_BYTES, dtype=torch.uint8, device="cpu", pin_memory=torch.cuda.is_initialized())

    def read(self, stored: Stored, device: torch.device | str) -> Tensor:
        """On a CPU it is the file's own pages, until it is changed."""
        dtype, count = dtype_of(stored), math.prod(stored.shape)
        if not count:
            return torch.empty(stored.shape, dtype=dtype, device=device)
        skipped = stored.offset % mmap.ALLOCATIONGRANULARITY
        with self._path.open("rb") as file:
            length, offset = skipped + count * dtype.itemsize, stored.offset - skipped
            pages = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_COPY, offset=offset)
        with suppress(OSError):  # only Linux can map them all at once, which is several times as fast
            pages.madvise(_POPULATE_READ)
        return torch.frombuffer(pages, dtype=dtype, count=count, offset=skipped).view(stored.shape).to(device)
