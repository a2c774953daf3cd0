"""Audit a published library from one YAML file. Only `jobrunner.api` and `jobrunner.testing` are public."""

__version__ = "0.1.0"
