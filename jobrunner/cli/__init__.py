"""The `jobrunner` command line."""

from .dispatch import main

__all__ = ["main"]
