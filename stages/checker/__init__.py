"""The library behind `equivalence`, `scan` and `jobrunner.testing`. It needs only torch and the standard library."""
