"""Keeping secrets out of results, logs and the terminal. Standard library only."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import unquote

from . import escapes, variables

MASK = b"***"
ALWAYS_SECRET = ("HF_TOKEN", "GITHUB_TOKEN")
# `git@` is a login name that everyone shares, and part of an ssh URL's meaning.
_CREDENTIALS = re.compile(rb"://(?!git@)([^\s/?#\"'<>]{1,1024})@")
_UNFINISHED_URL = re.compile(rb"(?:://[^\s/?#\"'<>]{0,1024}|:/?)\Z")
_LONGEST_UNFINISHED_URL = 1030
# Inside a URL any credential is masked. Elsewhere a short one would garble ordinary words.
_SHORTEST_BARE_CREDENTIAL = 8
_SHORTEST_SECRET_LINE = 16
# What SORT_KEY, PAD_TOKEN or SSH_KEY may hold: words, a tag or a path. Masking those would garble results.
_ORDINARY = re.compile(r"(?:[A-Za-z]{1,14}\d{0,2}(?:[_./ -]|$))+|[<\[].*[>\]]|(?:~|\.\.?)?/[\w./-]+/[\w.-]+")
_NAME_OF_A_PASSWORD = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|SECRET|_PASS|_PWD)$", re.IGNORECASE)
_PASSWORD_SETTING = re.compile(r"""(?:password|passwd|pwd|secret|token|api_?key)=["']?([^\s;&,"']+)""", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{1,80})["']?\]?(?:: *str)? *[:=] *(["']?)([\w+/=.@!#%^&*-]{8,})""")
_WEBHOOK = re.compile(r"https?://\S*hooks?[./]\S+")
# Control characters that no log holds. NUL is not one of them: `env -0` writes text.
_NOT_TEXT = re.compile(rb"[\x01-\x06\x10-\x1a\x1c-\x1f]")
_SNIFFED_BYTES = 8 << 10
_CHUNK_BYTES = 1 << 20


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _undeclared(name: str, value: str) -> Iterator[str]:
    """What is plainly a secret, and unlike any ordinary text."""
    passwords = [*_PASSWORD_SETTING.findall(value), *_WEBHOOK.findall(value)]
    if _NAME_OF_A_PASSWORD.search(name) or (variables.looks_secret(name) and not _ORDINARY.fullmatch(value)):
        passwords.append(value)
    for password in passwords:
        is_one_word = password.isalpha() and password.islower() and len(password) < _SHORTEST_SECRET_LINE
        if len(password) >= _SHORTEST_BARE_CREDENTIAL and not is_one_word:
            yield password


def assigns_a_secret(text: str, *, may_be_bare: bool) -> bool:
    """Of code or settings, as with `API_KEY = "…"`. In most languages a value that is not quoted is a name."""
    for name, quote, value in _ASSIGNMENT.findall(text):
        name = name.replace("-", "_")
        if (quote or may_be_bare) and variables.looks_secret(name):
            is_name = value.isupper() and "_" in value  # that of the variable which holds it
            if not variables.is_made_of_words(value) or (_NAME_OF_A_PASSWORD.search(name) and not is_name):
                return True
    return False


def _values(environments: Iterable[Mapping[str, str]], names: Iterable[str], urls: str) -> set[str]:
    names, values, texts = {*names, *ALWAYS_SECRET}, set(), [urls]
    for environment in environments:
        values |= {environment[name].strip() for name in names & environment.keys()}
        values |= {secret for name, value in environment.items() for secret in _undeclared(name, value.strip())}
        texts += environment.values()
    for credentials in _CREDENTIALS.findall(_encode(" ".join(texts))):
        password = credentials.decode().split(":", 1)[-1]
        if len(password) >= _SHORTEST_BARE_CREDENTIAL:
            values |= {password, unquote(password)}
    # A log may put its own text before each line of a key.
    lines = {line.strip() for value in values for line in value.splitlines()}
    return {*filter(None, values), *(line for line in lines if len(line) >= _SHORTEST_SECRET_LINE)}


class Redactor:
    def __init__(self, environments: Iterable[Mapping[str, str]], names: Iterable[str] = (), urls: str = "") -> None:
        self.values = sorted(_values(environments, names, urls))
        #: Every form holds its mark, so text without any mark is passed over after a few searches.
        self._marks: set[bytes] = set()
        forms = set()
        for value in map(_encode, self.values):
            encoded = {*escapes.base64_forms(value)}
            forms |= {*encoded, *map(_encode, escapes.escaped_forms(value.decode()))}
            self._marks |= {*encoded, max(re.findall(rb"\w+", value), key=len, default=b"")}
        self._forms = sorted(forms, key=lambda form: (-len(form), form))

    @classmethod
    def of_values(cls, values: Iterable[str]) -> Self:
        """The same as the redactor that has these `values`."""
        numbered = {str(index): value for index, value in enumerate(values)}
        return cls([numbered], numbered)

    def data(self, data: bytes, *, keep_length: bool = False) -> bytes:
        def mask(secret: bytes) -> bytes:
            return b"*" * len(secret) if keep_length else MASK

        if any(mark in data for mark in self._marks):
            for form in self._forms:
                data = data.replace(form, mask(form))
        if b"@" in data:
            data = _CREDENTIALS.sub(lambda found: b"://" + mask(found[1]) + b"@", data)
        return data

    def text(self, text: str) -> str:
        return self.data(_encode(text)).decode(errors="replace")

    def value(self, value: Any) -> Any:
        """Any JSON value, keys included."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(str(key)): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value

    def undecided(self, data: bytes) -> int:
        """Where the tail begins that the next chunk could turn into a secret."""
        url = _UNFINISHED_URL.search(data, max(0, len(data) - _LONGEST_UNFINISHED_URL))
        cut = url.start() if url else len(data)
        for form in self._forms:
            start = data.find(form[:1], max(0, len(data) - len(form) + 1), cut)
            while start >= 0 and not form.startswith(data[start:]):
                start = data.find(form[:1], start + 1, cut)
            if start >= 0:
                cut = start
        while (earlier := self._start_of_secret_across(data, cut)) is not None:
            cut = earlier
        return cut

    def _start_of_secret_across(self, data: bytes, cut: int) -> int | None:
        starts = (data.find(form, max(0, cut - len(form) + 1), cut + len(form) - 1) for form in self._forms)
        return min((start for start in starts if start >= 0), default=None)

    def scrub(self, path: Path) -> None:
        """Rewrite a text file, if it holds a secret. Its content says whether it is text, not its name."""
        if path.is_symlink():
            return
        with path.open("rb") as source:
            head = source.read(_SNIFFED_BYTES)
            if _is_binary(head) or not self._finds_secret(source):
                return
            # In doubt, keep the offsets that a format such as tar relies on.
            stream = Stream(self, keep_length=b"\0" in head or bool(_NOT_TEXT.search(head)))
            clean = path.with_name(f".{os.getpid()}.clean")
            try:
                with clean.open("wb") as target:
                    target.writelines(map(stream.feed, _chunks(source)))
                    target.write(stream.flush())
                clean.chmod(path.stat().st_mode)
                clean.replace(path)
            finally:
                clean.unlink(missing_ok=True)

    def _finds_secret(self, source: BinaryIO) -> bool:
        overlap = b""
        for chunk in _chunks(source):
            if self.data(overlap + chunk) != overlap + chunk:
                return True
            overlap = chunk[-(1 << 16) :]
        return False


def _is_binary(head: bytes) -> bool:
    """A log stays text when a few odd bytes were printed to it. A zip file has checksums, whatever it holds."""
    return head.startswith(b"PK\x03\x04") or (b"\0" in head and len(_NOT_TEXT.findall(head)) > len(head) / 100)


def _chunks(source: BinaryIO) -> Iterator[bytes]:
    source.seek(0)
    while chunk := source.read(_CHUNK_BYTES):
        yield chunk


class Stream:
    """Redacts output that arrives in chunks, which may split a secret anywhere."""

    def __init__(self, redactor: Redactor, *, keep_length: bool = False) -> None:
        self._redactor, self._keep_length = redactor, keep_length
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        cut = self._redactor.undecided(data)
        if len(data) - cut > _CHUNK_BYTES:  # a secret that overlaps itself, repeated without end
            cut = len(data)
        self._held = data[cut:]
        return self._redactor.data(data[:cut], keep_length=self._keep_length)

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._redactor.data(held, keep_length=self._keep_length)
