"""Scripts for `jobrunner diff` to compare."""
