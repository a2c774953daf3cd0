"""Which of the script's outermost calls are compared, and when it has done enough."""

from collections import Counter
from typing import Literal


class Pace:
    """A step ends with an optimizer's update. In a script that has no optimizer, each pass of the model is a step.

    Passes that train nothing, as in evaluation and generation, are compared only `steps` at a time.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self.has_optimizer = False
        self.updates = 0
        self._passes_before_training = 0
        self._passes: Counter[str] = Counter()

    @property
    def step(self) -> int:
        return self._passes_before_training + self.updates

    def admit(self, module: str, *, trains: bool, has_weights: bool) -> Literal["compare", "leave out", "stop"]:
        has_trained_enough = self.updates >= self._steps
        if trains and self.has_optimizer:
            return "stop" if has_trained_enough else "compare"
        if self._passes[module] >= self._steps:
            return "stop" if has_weights and (has_trained_enough or not self.has_optimizer) else "leave out"
        if has_weights and not self.has_optimizer:
            self._passes_before_training = max(self._passes_before_training, self._passes[module])
        self._passes[module] += 1
        return "compare"

    def note_training(self) -> None:
        """After a backward pass or an update. A frozen model that feeds the training is compared every time."""
        if self.has_optimizer:
            self._passes.clear()
