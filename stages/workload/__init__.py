"""What the `memory` and `train` stages share: one GPT, one training step, and the ways to watch it."""
