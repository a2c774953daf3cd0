"""Which cases of a recorded call run on private values.

Such a case is judged like any other, but its results quote no element, and no value from an exception's message.
Its reproducer is written from the same case on made-up values.
"""

from collections.abc import Mapping

from ...core.cases import Case
from ..arguments.recipes import Recipe, seed_of
from ..execution.variation import uses_given_values
from ..sources.inference import Inference
from ..subject import Subject
from . import made_up, stand_ins
from .stand_ins import StandIn


class Privacy:
    def __init__(self, subject: Subject, inference: Inference | None, *, is_module: bool) -> None:
        call = subject.call
        self._is_recorded = bool(call and call.is_private)
        self.stand_ins = stand_ins_of(subject)
        self._texts = [*texts_of(self.stand_ins), *(call.texts if call else ())]
        self._sizes: set[int] = set()
        self._keeps_tensors = self._is_private_throughout = False
        if not (call and call.is_private and inference):
            return
        self._sizes = set(inference.values.values())
        drafts = inference.drafts.values()
        kept = [draft.kept for draft in drafts if draft.kept is not None]
        self._keeps_tensors = is_module or not all(made_up.is_only_structure(each, self._sizes) for each in kept)
        draws_exactly = any(made_up.coarse_args(each.draw, each.args, self._sizes) != each.args for each in drafts)
        self._is_private_throughout = self._keeps_tensors or draws_exactly or bool(self.stand_ins)

    def has_recorded_tensors(self, case: Case) -> bool:
        return self._keeps_tensors or (self._is_recorded and uses_given_values(case))

    def is_private(self, case: Case) -> bool:
        return self._is_private_throughout or self.has_recorded_tensors(case)

    def withheld(self, case: Case) -> list[str] | None:
        """As `errors.describe` takes it."""
        return self._texts if self.is_private(case) else None

    def made_up(self, recipes: Mapping[str, Recipe], sizes: Mapping[str, int], seed: int) -> dict[str, Recipe]:
        known = self._sizes | set(sizes.values())
        return {name: made_up.recipe_like(recipe, known, seed_of(seed, name)) for name, recipe in recipes.items()}


def stand_ins_of(subject: Subject) -> list[StandIn]:
    if not (subject.call and subject.call.is_private):
        return []
    every = stand_ins.leaves([subject.call.args, subject.call.kwargs, subject.options])
    return [leaf for leaf in every if isinstance(leaf, StandIn)]


def texts_of(found: list[StandIn]) -> list[str]:
    """The made-up ones too, so that an error reads the same on both."""
    return [str(text) for each in found if isinstance(each, str) for text in (each, each.original)]
