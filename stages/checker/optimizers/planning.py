"""Choosing an optimizer's cases. Each differs from the ordinary run in one way, so a failure names its cause."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from . import behaviour_cases, option_cases, options
from .any_optimizer import Combined, keywords_of
from .cases import ACCURACY_QUESTIONS, MATRIX, ORDINARY, VECTOR, Case, Cause, Habits, Plan, Scenario, Shape
from .option_cases import DECAY_CAUSE
from .options import DECAY
from .playing import Player, play
from .subject import Side, Subject

GRADIENT_SCALES = (1e-8, 1e-7, 1e-6, 1e-5, 1e-3, 1.0, 1e3, 1e6)
EXTREME_GRADIENTS = ("small gradients", "large gradients")
_LONG_STEPS, _TRAJECTORY_STEPS, _SMALL_UPDATE_STEPS = 200, 100, 128
# The last is tall, and large and round enough for the libraries that quantise only such parameters.
_ODD_SHAPES: tuple[Shape, ...] = ((1,), (31,), (33,), (7, 11, 13), VECTOR, (256, 128))
_ODD_MATRICES: tuple[Shape, ...] = ((1, 1), (1, 31), (33, 1), (77, 13), (256, 128))
_RARE_SHAPES: dict[str, Shape] = {"a scalar": (), "a convolution": (8, 32, 4, 4)}
_STEP_NAMES = {"at first": "the first steps", "later": "later steps"}
_SMALL_STEPS_PER_SPACING = 8
# Of another layout against the plain one, without a reference. Quantised groups may follow the memory's order.
_LAYOUT_LEEWAY = 0.25


def _has_modes(optimizer: Any) -> bool:
    return any(callable(getattr(part, "eval", None)) for part in getattr(optimizer, "parts", [optimizer]))


class _Planner:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.audit = subject, subject.audit
        sides: dict[str, Side] = {"candidate": "candidate", "reference": "truth", "simulator": "simulator"}
        self.sides = {role: side for role, side in sides.items() if self.audit.has(role)}
        self.takes_names = tuple(role for role in self.sides if "names" in keywords_of(subject.callables[role]))
        #: A factory that shares parameters out by name needs some of each kind in every run.
        self.companions: tuple[Shape, ...] = (MATRIX, VECTOR) if self.takes_names else ()
        self.plain = Scenario(shapes=(*self.companions, MATRIX))
        self.defaults = {role: options.defaults_of(subject, side, self.plain) for role, side in self.sides.items()}
        self.known = self.defaults.get("reference", self.defaults["candidate"]).values
        self.takes_vectors = self._takes_vectors()

        self.can_set_decay = all(options.is_number(each.values.get(DECAY)) for each in self.defaults.values())
        # Weight decay has cases of its own. Elsewhere it would drown out small gradients, and blur causes.
        undecayed = options.with_options(self.plain, **{DECAY: 0.0}) if self.can_set_decay else self.plain
        self.base = self._scaled(undecayed)
        self.steady = self._scaled(replace(undecayed, steady=True))

    def _takes_vectors(self) -> bool:
        """Muon does not."""
        for shape in (VECTOR, MATRIX):
            with suppress(Exception):
                scenario = replace(self.plain, shapes=(*self.plain.shapes, shape), steps=1)
                play(self.subject, self.subject.model, scenario)
                Player(self.subject, "candidate", scenario)
                return shape == VECTOR
        return True  # it fails whatever the shape, which the cases will report

    def _references_take(self, scenario: Scenario) -> bool:
        """For inputs that many methods have no form for. There is then no case, rather than one that did not run."""
        first_step = replace(scenario, steps=1)
        with suppress(Exception):
            play(self.subject, self.subject.model, first_step)
            if self.audit.has("reference"):
                play(self.subject, self.subject.baseline, first_step)
            return True
        return False

    def _update_size(self, scenario: Scenario) -> float:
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
        if not options.is_number(rate) or not rate:
            rate = 1e-3
        return scenario.steps * rate * min(1.0, scenario.gradient_scale)

    def _scaled(self, scenario: Scenario, factor: float = 1.0) -> Scenario:
        """Weights of the order of the update, so that neither hides in the other's rounding.

        The scale is a power of four, so that it seldom changes when the reference does.
        """
        return replace(scenario, weight_scale=4.0 ** round(math.log(factor * self._update_size(scenario), 4)))

    def _built(self) -> dict[str, Any]:
        """By role, the optimizers that can be constructed."""
        built = {}
        for role, side in self.sides.items():
            with suppress(Exception):
                built[role] = Player(self.subject, side, self.plain).optimizer
        return built

    def habits(self) -> Habits:
        built = self._built().values()
        return Habits(
            takes_names=self.takes_names,
            returns_list=any(isinstance(optimizer, Combined) for optimizer in built),
            has_modes=any(map(_has_modes, built)),
        )

    def _long_run(self, scale: float) -> Scenario:
        return replace(self._scaled(replace(self.base, gradient_scale=scale), factor=4), steps=_LONG_STEPS)

    def gradient_scales(self) -> Iterator[Case]:
        """A simulator shares its method's weak spots, so it sets the limit at scale 1, where the method is at ease."""
        limits = torch.finfo(self.subject.dtype)
        for scale in GRADIENT_SCALES:
            size = "small" if scale < 1 else "large"
            cause = Cause(f"{size} gradients", f"when gradients are as {size} as {scale:.0e}")
            case = Case(
                f"gradient_scale/{scale:.0e}",
                "",
                "overall error",
                self._long_run(scale),
                ORDINARY if scale == 1 else cause,
                explained_by=("option eps",) if scale < 1 else (),
                where={"gradient_scale": scale},
                simulated_in=self._long_run(1.0) if self.audit.has("simulator") else None,
            )
            if not 10 * limits.tiny < scale < limits.max / 10:
                case = replace(case, settled=("not run", f"{self.audit.dtype} cannot hold such gradients"))
            yield case

    def trajectory(self) -> Case:
        """The user's options, untouched. Its inputs depend on nothing that a release could change."""
        # Weights of unit size, unless they have only 16 bits and would then lose most updates.
        weight_scale = 1.0 if self.subject.dtype == torch.float32 else 1 / 64
        scenario = replace(self.plain, steps=_TRAJECTORY_STEPS, weight_scale=weight_scale)
        cause = Cause("trajectory", "under the job's own options")
        return Case("trajectory", "", "overall error", scenario, cause, explained_by=(DECAY_CAUSE,))

    def shapes_and_layouts(self) -> Iterator[Case]:
        steady = self.steady
        yield Case("sizes", "one matrix", "worst error", steady, ORDINARY)
        odd = replace(steady, shapes=(*self.companions, *(_ODD_SHAPES if self.takes_vectors else _ODD_MATRICES)))
        cause = Cause("sizes", "in parameters of some shapes")
        yield Case("sizes", "many shapes", "worst error", odd, cause)
        for name, shape in _RARE_SHAPES.items():
            scenario = replace(steady, shapes=(*steady.shapes, shape))
            if self._references_take(scenario):
                yield Case("sizes", name, "worst error", scenario, cause, may_refuse=True)

        cause = Cause("late", "when a parameter has no gradient in some steps")
        for name, steps in (("at first", range(4)), ("later", range(3, 7))):
            scenario = replace(steady, shapes=(*steady.shapes, MATRIX), absent_steps=steps, steps=12)
            yield Case("late_gradient", _STEP_NAMES[name], "worst error", scenario, cause, where={"absent": name})
        if options.is_number(self.known.get("lr")):
            scenario = replace(scenario, own_group={"lr": self.known["lr"]})
            of_group = Cause("idle group", "when a whole group has no gradients")
            yield Case(
                "late_gradient", "a whole group", "worst error", scenario, of_group, ("late",), {"absent": "group"}
            )

        # A kernel that walks raw memory is right while the two layouts agree, so they must also differ.
        for what, subject_and_verb in (
            ("both", "a parameter and its gradient are"),
            ("parameter", "a parameter is"),
            ("gradient", "a gradient is"),
        ):
            scenario = replace(steady, transposed=what)  # type: ignore[arg-type]
            cause = Cause("transposed", f"when {subject_and_verb} transposed")
            name, where = f"{what} transposed", {"transposed": what}
            case = Case("transposed", name, "worst error", scenario, cause, where=where, may_refuse=True)
            if not self.audit.has("reference"):
                case = replace(case, question="same", control=steady, leeway=_LAYOUT_LEEWAY)
            yield case

    def zero_gradients(self) -> Iterator[Case]:
        steady, cause = self.steady, Cause("zeros", "when a gradient is all zeros")
        for name, steps in (("at first", range(3)), ("later", range(3, 6))):
            scenario = replace(steady, zero_steps=steps)
            yield Case("zero_gradient", _STEP_NAMES[name], "worst error", scenario, cause, where={"zeros": name})
        scenario = replace(steady, zero_steps=range(3), weight_scale=0.0)
        of_weights, where = Cause("zero weights", "when the weights start at zero"), {"zeros": "weights too"}
        yield Case("zero_gradient", "zero weights", "worst error", scenario, of_weights, ("zeros",), where)
        if self.can_set_decay:
            scenario = replace(options.strongly_decayed(steady, self.known), zero_steps=range(steady.steps))
            where = {"zeros": "always"}
            yield Case(
                "zero_gradient", "every step, with decay", "overall error", scenario, cause, (DECAY_CAUSE,), where
            )

        cause = Cause("sparse", "when most of a gradient is zero")
        scenario = replace(steady, sparse="values")
        yield Case("sparse_gradient", "mostly zeros", "worst error", scenario, cause, ("zeros",), {"sparse": "values"})
        scenario = replace(steady, sparse="tensor")
        if self._references_take(scenario):
            cause, where = Cause("sparse tensor", "when a gradient is a sparse tensor"), {"sparse": "tensor"}
            yield Case("sparse_gradient", "sparse tensor", "worst error", scenario, cause, ("sparse",), where)

    def small_updates(self) -> Case:
        scenario = replace(self.steady, steps=_SMALL_UPDATE_STEPS, even_weights=True)
        limits = torch.finfo(self.subject.dtype)
        step = self._update_size(scenario) / scenario.steps
        scale = 2.0 ** math.ceil(math.log2(_SMALL_STEPS_PER_SPACING * step / limits.eps))
        cause = Cause("small updates", "when they are far smaller than the spacing of 16-bit weights")
        case = Case("small_updates", "", "bias", replace(scenario, weight_scale=scale), cause)
        if 4 * scale > limits.max:
            return replace(case, settled=("not run", f"{self.audit.dtype} cannot hold weights that are large enough"))
        return case

    def cases(self, habits: Habits) -> list[Case]:
        audit = self.audit
        found = [self.trajectory(), *self.gradient_scales(), *self.shapes_and_layouts(), *self.zero_gradients()]
        if audit.has("reference"):
            reference, candidate = self.defaults["reference"], self.defaults["candidate"]
            # Two parameters, as an option may leak from one to the next, or treat vectors differently.
            first = self.companions or (VECTOR if self.takes_vectors else MATRIX,)
            pair = replace(self.base, shapes=(*first, MATRIX))
            found += option_cases.all_cases(self.subject, pair, reference, candidate)
            if self.subject.dtype != torch.float32:
                found.append(self.small_updates())
        found += list(option_cases.in_the_other_loop(self.subject, self.base, found, self.defaults["candidate"]))
        if not audit.has("reference"):
            found = [
                replace(case, question="finite") if case.question in ACCURACY_QUESTIONS else case for case in found
            ]

        as_given = replace(self.base, options={})
        if audit.has("simulator"):
            cause = Cause("steps", title="a step is not the one that the simulator takes")
            explained_by = (ORDINARY.key, *(case.cause.key for case in found if case.check.startswith("option/")))
            found.append(Case("steps", "", "simulated steps", as_given, cause, explained_by))
        second = (33,) if self.takes_vectors else (33, 7)
        decayed = options.strongly_decayed(as_given, self.known) if self.can_set_decay else None
        return [
            *found,
            *behaviour_cases.checkpoints(as_given, second, habits, found, self.defaults["candidate"]),
            *behaviour_cases.contracts(audit, as_given, second, decayed),
        ]

    def notes(self) -> list[str]:
        notes = []
        if not self.takes_vectors:
            notes.append("it takes only matrices, so no other shape was tried")
        if not self.audit.has("reference"):
            notes.append("with no reference, it was held only against itself, and its updates were not judged")
        modes = {role: _has_modes(optimizer) for role, optimizer in self._built().items()}
        if modes.get("candidate") and modes.get("reference") is False:
            notes.append("its weights are read after eval(), which the reference lacks, so they may be other weights")
        return notes


def plan(subject: Subject) -> Plan:
    """Runs the reference, to learn what matters to it. The candidate is only constructed, if there is a reference."""
    planner = _Planner(subject)
    habits = planner.habits()
    return Plan(planner.cases(habits), habits, planner.notes())
