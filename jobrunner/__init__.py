"""Audit a published library from one YAML file. Only `jobrunner.api` is public."""

__version__ = "0.1.0"
