"""Running an audit somewhere else. Scheduling is the host's; this package sends, watches and brings home."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .backends.base import Host

NAMES = ("hf", "docker", "slurm", "sky")


def named(name: str) -> "Host":
    host: Host = importlib.import_module(f"{__name__}.backends.{name}").HOST
    return host
