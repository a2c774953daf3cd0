"""Token files, memory-mapped and checked. NumPy only, so a process that reads them can still fork."""

import glob
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy

from jobrunner.api import Failed
from jobrunner.base import digests
from jobrunner.sources import hub

from ..workload.settings import GPT2_VOCAB

PYDOC = "pydoc:topics"
_HEADER_BYTES = 1024
# llm.c's headers: magic → version, type of a token.
_FORMATS = {20240520: (1, "<u2"), 20240801: (7, "<u4")}
_VOCAB_BY_TOKEN_BYTES = {1: 256, 2: GPT2_VOCAB, 4: 128_256}
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Shard:
    source: str
    sha256: str
    tokens: numpy.ndarray

    @property
    def is_text(self) -> bool:
        return self.tokens.itemsize == 1


def open_all(locations: list[str]) -> list[Shard]:
    return [shard for location in locations for shard in _open(location)]


def _open(location: str) -> list[Shard]:
    if location == PYDOC:
        from pydoc_data.topics import topics

        text = "\n".join(topics[name] for name in sorted(topics)).encode()
        return [Shard(location, hashlib.sha256(text).hexdigest(), numpy.frombuffer(text, numpy.uint8))]
    if location.startswith("hf://"):
        return [read(hub.download(location), location)]
    paths = [location] if Path(location).exists() else sorted(glob.glob(location))
    if not paths:
        raise Failed(f"no data file matches {Path(location).absolute()}")
    return [read(Path(path), path) for path in paths]


def read(path: Path, source: str) -> Shard:
    """A name that ends in .bin holds tokens; any other file is text, read as bytes."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEADER_BYTES)
    except OSError as error:
        raise Failed(f"cannot read {source}: {error.strerror}") from None
    if not head:
        raise Failed(f"{source} is empty")
    if head.startswith(_LFS_POINTER):
        raise Failed(f"{source} is a Git LFS pointer, not the data; run `git lfs pull`")
    if path.suffix == ".bin":
        dtype, offset = _layout(head, path.stat().st_size, source)
    elif _is_text(head):
        dtype, offset = "u1", 0
    else:
        raise Failed(f"{source} is not UTF-8 text; if it holds tokens, its name must end in .bin")
    return Shard(source, digests.of_file(path), numpy.memmap(path, dtype, "r", offset).view(numpy.ndarray))


def _is_text(head: bytes) -> bool:
    # The last character may have been cut in two.
    return b"\0" not in head and "\ufffd" not in head.decode(errors="replace")[:-1]


def _layout(head: bytes, size: int, source: str) -> tuple[str, int]:
    """The type of a token, and where the first one is."""
    words = numpy.frombuffer(head[: len(head) // 4 * 4], "<i4").tolist()
    if words and words[0] in _FORMATS:
        if size < _HEADER_BYTES:
            raise Failed(f"{source} is cut short: it ends inside its header")
        magic, found_version, count = words[:3]
        version, dtype = _FORMATS[magic]
        if found_version != version:
            raise Failed(f"{source} has header version {found_version}; magic {magic} goes with version {version}")
        expected = _HEADER_BYTES + count * numpy.dtype(dtype).itemsize
        if size != expected:
            how = "is cut short" if size < expected else "is longer than it should be"
            raise Failed(f"{source} {how}: its header promises {count:,} tokens in {expected:,} bytes, not {size:,}")
        if not count:
            raise Failed(f"{source} holds no tokens")
        return dtype, _HEADER_BYTES
    if len(head) == _HEADER_BYTES and not any(words[16:]):  # a few numbers and then zeros: a header of some kind
        raise Failed(f"{source} has a header with the wrong magic, {words[0]}; known are {sorted(_FORMATS)}")
    if _is_text(head):
        raise Failed(f"{source} holds text, not tokens; it starts with {head[:40]!r}")
    if size % 2:
        raise Failed(f"{source} is cut short: with no header it must be uint16 tokens, but its size is odd")
    return "<u2", 0


def vocabulary(shards: list[Shard], given: int | None) -> int:
    """`given`, or the usual size for this kind of file. Every token is checked against it."""
    if len({shard.tokens.itemsize for shard in shards}) > 1:
        examples = {shard.tokens.dtype.name: shard.source for shard in shards}
        listed = ", ".join(f"{source} ({kind})" for kind, source in examples.items())
        raise Failed(f"the data files are of different kinds: {listed}")
    vocab = given or _VOCAB_BY_TOKEN_BYTES[shards[0].tokens.itemsize]
    for shard in shards:
        largest = int(shard.tokens.max())
        if largest >= vocab:
            raise Failed(
                f"{shard.source} has token {largest:,}, beyond the vocabulary of {vocab:,}; "
                "set `model.vocab`, or use data from the model's tokenizer"
            )
    return vocab
