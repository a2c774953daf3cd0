"""Sound kernels and their plain references. benchmarks/sound_kernels.py runs them."""
