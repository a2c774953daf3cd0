"""The forms that a text takes when programs quote it or escape it."""

import base64
import json
import re
from collections.abc import Callable
from urllib.parse import quote, quote_plus

_MARKUP = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_SHORTEST_BASE64 = 12


def _replacing(replacements: dict[str, str]) -> Callable[[str], str]:
    table = str.maketrans(replacements)
    return lambda text: text.translate(table)


def _backslashing(characters: str) -> Callable[[str], str]:
    return _replacing({character: f"\\{character}" for character in characters})


def _json(text: str) -> str:
    return json.dumps(text)[1:-1]


_ESCAPES: dict[str, Callable[[str], str]] = {
    "none": lambda text: text,
    "JSON": _json,
    "JSON in UTF-8": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "JSON with escaped slashes": lambda text: _json(text).replace("/", "\\/"),
    "JSON for a page": lambda text: _replacing({"&": r"\u0026", "<": r"\u003c", ">": r"\u003e"})(_json(text)),
    "Python": lambda text: repr(text)[1:-1],
    "Python, among both quotes": lambda text: repr(f'"{text}')[2:-1],
    "Python bytes": lambda text: repr(text.encode())[2:-1],
    "XML text": _replacing(_MARKUP),
    "XML attribute": _replacing({**_MARKUP, '"': "&quot;", "\n": "&#10;"}),
    "XML, both quotes": _replacing({**_MARKUP, '"': "&quot;", "'": "&apos;"}),
    "HTML": _replacing({**_MARKUP, '"': "&quot;", "'": "&#x27;"}),
    "HTML, decimal apostrophe": _replacing({**_MARKUP, '"': "&quot;", "'": "&#39;"}),
    "HTML from a template": _replacing({**_MARKUP, '"': "&#34;", "'": "&#39;"}),
    "URL": lambda text: quote(text, safe=""),
    "URL in lower case": lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text, safe="")),
    "URL path": quote,
    "URL query": quote_plus,
    "shell, single quotes": _replacing({"'": "'\\''"}),
    "shell, as shlex quotes": _replacing({"'": "'\"'\"'"}),
    "shell, double quotes": _backslashing('\\"$`'),
    "shell, printf %q": _backslashing("\\ !\"$&'()*,;<>?[]^`{|}"),
    "CSV": _replacing({'"': '""'}),
    "YAML and SQL": _replacing({"'": "''"}),
}


def escaped_forms(text: str) -> set[str]:
    """Escaped up to twice, as is the repr of a value inside a JUnit file. Includes the text itself."""
    once = {escape(text) for escape in _ESCAPES.values()}
    return {escape(form) for form in once for escape in _ESCAPES.values()}


def base64_forms(data: bytes) -> set[bytes]:
    """What a base64 text must hold if it holds this, at any of the three offsets. Short ones would match by chance."""
    forms = set()
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + data)
        first, last = (offset * 8 + 5) // 6, (offset + len(data)) * 8 // 6  # the characters that `data` alone decides
        forms.add(encoded[first:last])
    return {form for form in forms if len(form) >= _SHORTEST_BASE64}
