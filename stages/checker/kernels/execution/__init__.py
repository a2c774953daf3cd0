"""Running one call, forward and backward."""
