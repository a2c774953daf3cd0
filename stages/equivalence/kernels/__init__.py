"""A kernel against its reference, over generated cases."""
