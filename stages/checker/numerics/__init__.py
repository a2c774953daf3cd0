"""How far rounding may move a result, and whether a tensor stays within that."""
