"""What `jobrunner init` writes. A library is only read for this: none of its code runs."""
