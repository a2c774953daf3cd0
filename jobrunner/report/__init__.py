"""Results, presented."""
