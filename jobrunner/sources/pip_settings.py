"""The user's pip settings, as far as they decide what gets installed."""

import ast
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from . import web

#: Where pip looks, and how it gets in.
_PLACES = ("index-url", "extra-index-url", "no-index", "find-links")
_ACCESS = ("trusted-host", "cert", "client-cert", "proxy", "keyring-provider")
#: What it takes from there, and how it builds that.
_CHOICES = ("constraint", "build-constraint", "no-binary", "only-binary", "prefer-binary", "pre", "config-settings")


@cache
def of_install() -> dict[str, str]:
    """What `pip install` reads from its configuration files and from PIP_ variables."""
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    env = {**os.environ, "PIP_QUIET": "0"}  # or the listing is empty
    listing = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace").stdout
    settings = {}
    for section in ("global.", "install.", ":env:."):  # a later one overrides an earlier one
        for line in listing.splitlines():
            if line.startswith(section):
                name, _, quoted = line.removeprefix(section).partition("=")
                if value := ast.literal_eval(quoted):
                    settings[name] = value
    return settings


def as_variables() -> dict[str, str]:
    """For pip's other commands, which do not read the `[install]` section of its configuration."""
    settings = of_install()
    return {f"PIP_{name.upper().replace('-', '_')}": settings[name] for name in _PLACES + _ACCESS if name in settings}


def deciding() -> dict[str, str]:
    """For the key of a cache entry. Without credentials, as some indexes issue new ones every few hours."""
    settings = of_install()
    return {name: web.without_credentials(settings[name]) for name in _PLACES + _CHOICES if name in settings}


def local_paths(*names: str) -> list[Path]:
    """The files and folders on this machine that these settings name."""
    paths = []
    for name in names:
        for location in of_install().get(name, "").split():
            if location.startswith("file://"):
                paths.append(Path(unquote(location.removeprefix("file://"))))
            elif "://" not in location:
                paths.append(Path(location).expanduser().absolute())
    return paths
