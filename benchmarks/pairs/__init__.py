"""Public bugs as pairs of a broken and a fixed release, with a job for each. benchmarks/faults.py runs them."""
