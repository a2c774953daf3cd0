"""Keeping secrets out of results, logs and the terminal."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

MASK = b"***"
ALWAYS_SECRET = ("HF_TOKEN", "GITHUB_TOKEN")
# `git@` is a login name that everyone shares, and part of an ssh URL's meaning.
_CREDENTIALS = re.compile(rb"://(?!git@)[^\s/?#\"'<>]{1,1024}@")
_UNFINISHED_URL = re.compile(rb"(?:://[^\s/?#\"'<>]{0,1024}|:/?)\Z")
_TEXT_SUFFIXES = {"", ".txt", ".log", ".json", ".jsonl", ".xml", ".csv", ".md", ".html", ".yaml", ".yml", ".py", ".env"}
# Inside a URL any credential is masked. Elsewhere a short one would garble ordinary words.
_SHORTEST_BARE_CREDENTIAL = 8


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


class Redactor:
    def __init__(self, environments: Iterable[Mapping[str, str]], names: Iterable[str] = (), urls: str = "") -> None:
        names, values, texts = {*names, *ALWAYS_SECRET}, set(), [urls]
        for environment in environments:
            values |= {environment[name].strip() for name in names & environment.keys()}
            texts += environment.values()
        for found in _CREDENTIALS.findall(_encode(" ".join(texts))):
            password = found[3:-1].decode().split(":", 1)[-1]
            if len(password) >= _SHORTEST_BARE_CREDENTIAL:
                values |= {password, unquote(password)}
        forms = {form for value in values for form in (value, quote(_encode(value), safe=""), json.dumps(value)[1:-1])}
        self._secrets = sorted((_encode(form) for form in forms if form), key=len, reverse=True)

    def data(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, MASK)
        return _CREDENTIALS.sub(b"://" + MASK + b"@", data) if b"@" in data else data

    def text(self, text: str) -> str:
        return self.data(_encode(text)).decode(errors="replace")

    def value(self, value: Any) -> Any:
        """Any JSON value, keys included."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(str(key)): self.value(item) for key, item in value.items()}
        return [self.value(item) for item in value] if isinstance(value, list | tuple) else value

    def undecided(self, data: bytes) -> int:
        """Where the tail begins that the next chunk could turn into a secret."""
        url = _UNFINISHED_URL.search(data, max(0, len(data) - 1030))
        cut = url.start() if url else len(data)
        for secret in self._secrets:
            start = max(0, len(data) - len(secret) + 1)
            while (start := data.find(secret[:1], start, cut)) >= 0:
                if secret.startswith(data[start:]):
                    cut = start
                    break
                start += 1
        while straddling := [
            start
            for secret in self._secrets
            if (start := data.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)) >= 0
        ]:
            cut = min(straddling)
        return cut

    def scrub(self, path: Path) -> None:
        """Rewrite a text artifact, if it holds a secret."""
        if path.suffix not in _TEXT_SUFFIXES or path.is_symlink():
            return
        with path.open("rb") as source:
            overlap = b""
            while (chunk := source.read(1 << 20)) and b"\0" not in chunk:
                if self.data(overlap + chunk) != overlap + chunk:
                    break
                overlap = chunk[-(1 << 16) :]
            else:
                return
            source.seek(0)
            clean, stream = path.with_name(f".{path.name}.clean"), Stream(self)
            with clean.open("wb") as target:
                while chunk := source.read(1 << 20):
                    target.write(stream.feed(chunk))
                target.write(stream.flush())
        clean.replace(path)


class Stream:
    """Redacts output that arrives in chunks, which may split a secret anywhere."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        cut = self._redactor.undecided(data)
        if len(data) - cut > 1 << 20:  # a secret that overlaps itself, repeated without end
            cut = len(data)
        self._held = data[cut:]
        return self._redactor.data(data[:cut])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._redactor.data(held)
