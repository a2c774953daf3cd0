"""What relations plan their cases from: each side's options, and ordinary runs that suit this optimizer."""

import inspect
import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from .any_optimizer import AnyOptimizer, Combined, keywords_of
from .cases import MOST_STEPS, Edit, OptimizerCase, Relation
from .playing import Player, play
from .run_script import Interface
from .scenario import MATRIX, VECTOR, Scenario, Shape
from .subject import Side, Subject

DECAY = "weight_decay"
#: Decoupled decay then takes 5 % of a weight in each step, and coupled decay is half the size of the gradient.
STRONG_DECAY = {"lr": 0.1, DECAY: 0.5}
_SHORT_VECTOR: Shape = (259,)


@dataclass(frozen=True)
class Defaults:
    """One side's options, with the values that they have under the user's settings."""

    values: dict[str, Any]
    #: Those that its parameter groups hold.
    in_groups: set[str]
    takes_any_keyword: bool


@dataclass
class Plan:
    interface: Interface
    cases: list[OptimizerCase] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)


def plain_value(value: Any) -> Any:
    if isinstance(value, Tensor) and value.numel() == 1:
        return float(f"{value.item():.6g}")
    return tuple(value) if isinstance(value, list) else value


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def parts_of(optimizer: AnyOptimizer) -> list[AnyOptimizer]:
    return optimizer.parts if isinstance(optimizer, Combined) else [optimizer]


class Planner:
    """It runs the reference, to learn what matters to it. The candidate is only constructed, if there is one."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.audit = subject, subject.audit
        roles: dict[str, Side] = {"candidate": "candidate", "reference": "truth", "simulator": "simulator"}
        sides = {role: side for role, side in roles.items() if self.audit.has(role)}
        takes_names = tuple(role for role in sides if "names" in keywords_of(subject.callables[role]))
        #: Only a reference shows a wrong end of a long vector, and a preconditioner takes minutes for one.
        self.vector = VECTOR if self.audit.has("reference") else _SHORT_VECTOR
        #: A factory that shares parameters out by name needs some of each kind in every run.
        self.companions: tuple[Shape, ...] = (MATRIX, self.vector, MATRIX, MATRIX) if takes_names else ()
        self.plain = Scenario(shapes=(*self.companions, MATRIX))
        built = {}
        for role, side in sides.items():
            with suppress(Exception):  # every case will meet this error again, and report it
                built[role] = Player(subject, side, self.plain).optimizer
        self.defaults = {role: self._defaults(side, built.get(role)) for role, side in sides.items()}
        self.known = self.defaults.get("reference", self.defaults["candidate"]).values
        self.takes_vectors = self._takes_vectors()

        self.can_set_decay = all(is_number(each.values.get(DECAY)) for each in self.defaults.values())
        # Weight decay has cases of its own. Elsewhere it would drown out small gradients, and blur causes.
        self.base = self.scaled(replace(self.plain, options={DECAY: 0.0} if self.can_set_decay else {}))
        self.steady = self.scaled(replace(self.base, steady=True))
        self.as_given = replace(self.base, options={})

        modes = {role: any(callable(getattr(part, "eval", None)) for part in parts_of(built[role])) for role in built}
        returns_list = any(isinstance(optimizer, Combined) for optimizer in built.values())
        self.plan = Plan(Interface(takes_names, returns_list, any(modes.values()), subject.takes_groups))
        notes = self.plan.notes
        if not self.takes_vectors:
            notes.append("it takes only matrices, so no other shape was tried")
        if not self.audit.has("reference"):
            notes.append("with no reference, it was held only against itself, and its updates were not judged")
        if modes.get("candidate") and modes.get("reference") is False:
            notes.append("its weights are read after eval(), which the reference lacks, so they may be other weights")

    def _defaults(self, side: Side, optimizer: AnyOptimizer | None) -> Defaults:
        keywords = keywords_of(self.subject.factory(side))
        values = {key: each.default for key, each in keywords.items() if each.default is not inspect.Parameter.empty}
        takes_any_keyword = any(each.kind is each.VAR_KEYWORD for each in keywords.values())
        if optimizer is None:
            values = {}
        elif takes_any_keyword:  # the signature does not say what else it takes, but its own defaults do
            values = {**getattr(parts_of(optimizer)[0], "defaults", {}), **values}
        values = {key: plain_value(value) for key, value in (values | self.subject.given_options(side)).items()}
        in_groups = {key for group in getattr(optimizer, "param_groups", ()) for key in group}
        return Defaults(values, in_groups, takes_any_keyword)

    def _takes_vectors(self) -> bool:
        """Muon does not."""
        for shape in (self.vector, MATRIX):
            with suppress(Exception):
                scenario = replace(self.plain, shapes=(*self.plain.shapes, shape), steps=1)
                play(self.subject, self.subject.model, scenario)
                Player(self.subject, "candidate", scenario)
                return shape == self.vector
        return True  # it fails whatever the shape, which the cases will report

    def update_size(self, scenario: Scenario) -> float:
        """The reference's, from weights of zero, or else a guess from the learning rate.

        An optimizer that is its own reference would change its inputs with each release, and two releases could not
        be compared. So it gets the guess too, in float32, which has precision to spare.
        """
        is_own_reference = self.subject.callables.get("reference") is self.subject.factory("candidate")
        is_torch = getattr(self.subject.factory("candidate"), "__module__", "").startswith("torch.")
        must_guess = is_own_reference and not is_torch and self.subject.dtype == torch.float32
        if self.audit.has("reference") and not must_guess:
            with suppress(Exception):
                update = play(self.subject, "truth", replace(scenario, weight_scale=0.0)).updates[-1]
                size = float(update.square().mean().sqrt())
                if 0 < size < math.inf:
                    return size
        rate = self.known.get("lr")
        return scenario.steps * (rate if rate and is_number(rate) else 1e-3) * min(1.0, scenario.gradient_scale)

    def scaled(self, scenario: Scenario, factor: float = 1.0) -> Scenario:
        """Weights of the order of the update, so that neither hides in the other's rounding.

        The scale is a power of four, so that it seldom changes when the reference does.
        """
        return replace(scenario, weight_scale=4.0 ** round(math.log(factor * self.update_size(scenario), 4)))

    def case(self, relation: Relation, start: Scenario, **where: Any) -> OptimizerCase:
        return OptimizerCase(self.audit.dtype, (("steps", MOST_STEPS),), relation=relation, start=start, where=where)

    def job_decay(self) -> list[Edit]:
        """What brings `base` back to the job's own options."""
        edit = Edit(phrase=f"{DECAY} is {self.known.get(DECAY)}", cause=f"option {DECAY}", unset=(DECAY,))
        return [edit] if self.can_set_decay else []

    def strong_decay(self) -> Edit:
        """So much that even 16-bit weights show it."""
        options = {key: value for key, value in STRONG_DECAY.items() if is_number(self.known.get(key))}
        phrase, fields = "there is weight decay", {"weight_scale": 1.0}
        return Edit(phrase=phrase, cause=f"option {DECAY}", oddness=2, options=options, fields=fields)
