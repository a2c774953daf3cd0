"""Taking the paths of the auditor's machine out of text that will be published."""

import re
from collections.abc import Iterable
from pathlib import Path

_QUOTED = re.compile(r"""(?P<quote>["'])(?:file://)?(?P<path>(?:~|\.\.(?:/\.\.)+)?/[^"'\n/][^"'\n]*)(?P=quote)""")
_NAME = r"""[^\s/"'`:;,()\[\]{}<>|=*\\]+"""
_BARE = re.compile(
    rf"(?:(?<![\w.)\]}}/~*>%])|(?<=-[IL]))(?:file://)?(?P<path>(?:~|(?:\.\./)*\.\.|/{_NAME})(?:/+{_NAME})+/?)",
)
# What follows these is a module's own path, which is the same on every machine.
_IMPORT_ROOT = re.compile(r".*/(?:site-packages|dist-packages|lib/python3\.\d+|source)/")
_UNIVERSAL = ("/dev/", "/usr/bin/env")


def without_paths(text: str, folders: Iterable[Path] = ()) -> str:
    """An installed file keeps its path within the package, any other file its name, and a folder becomes `.`.

    So a reproducer still runs from a folder that holds the user's files. Outside quotes a space ends a path, so the
    `folders` that may hold one must be named.
    """
    for folder in sorted(map(str, folders), key=len, reverse=True):
        text = text.replace(folder, folder.replace(" ", "_"))
    text = _QUOTED.sub(_quoted, text)
    return _BARE.sub(lambda found: _shortened(found["path"]), text)


def _quoted(found: re.Match[str]) -> str:
    path = found["path"]
    # A list of paths, or a sentence that starts with one: the bare pattern takes them one by one.
    if ":" in path or " /" in path:
        return found[0]
    return found["quote"] + _shortened(path) + found["quote"]


def _shortened(path: str) -> str:
    if path.startswith(_UNIVERSAL):
        return path
    if root := _IMPORT_ROOT.match(path):
        return path[root.end() :] or "."
    full_stop = "." if path.endswith(".") else ""
    name = path.rstrip(".").rpartition("/")[2]
    is_home = re.fullmatch(r"/(?:home|Users)/[^/]+", path)  # a user's name may have a dot in it
    is_file = not is_home and re.search(r".\.[A-Za-z]\w*(?:\.\d+)*$", name)
    return name + full_stop if is_file else "."
