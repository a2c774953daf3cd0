"""A function or module against its reference, or against itself, over generated cases."""
