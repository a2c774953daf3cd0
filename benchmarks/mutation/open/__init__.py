"""Sound kernels and optimizers that may be studied while working on the checker."""
