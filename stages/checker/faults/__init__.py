"""From failing cases to faults, for kernels and optimizers alike: their causes, their words and their proof."""
