"""What the `memory` and `train` stages share: the models, one training step, and the ways to watch it."""
