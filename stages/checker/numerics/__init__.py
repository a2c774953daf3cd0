"""How far rounding may move a result, and whether a tensor stays within that."""

#: A limit that allows a relative error of this size judges nothing. It is here for stages that have no torch.
GROSS = 0.3
