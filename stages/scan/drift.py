"""Sketches of a recorded call, by which `compare` tells whose numbers changed.

A small tensor could be worked out from its sketch, so the call runs on made-up inputs and weights. They depend on
little but the shapes, so that two runs of a script that sets no seed get the same.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import torch
from torch import Tensor, nn

from jobrunner.base.sketches import Sketch

from ..checker.core import errors, sketching
from ..checker.core.allowance import BASIC
from ..checker.core.investigation import Investigation, Rounds, Task
from ..checker.kernels.arguments import draws
from ..checker.kernels.arguments.arguments import Arguments
from ..checker.kernels.arguments.recipes import Recipe, Stored, seed_of
from ..checker.kernels.arguments.space import Space
from ..checker.kernels.execution.call import Values, differ, execute
from ..checker.kernels.oracle import widening
from ..checker.kernels.privacy import made_up, stand_ins
from ..checker.kernels.subject import Subject
from ..checker.numerics.rounding import between_releases, roundoff
from ..internals import global_state
from .recording.nan_watch import within

_MOST_SKETCHES = 16


class Drift(Investigation):
    """It judges nothing, and so can leave nothing unjudged."""

    def __init__(self, name: str, load: Callable[[], Subject], *, device: str, seed: int, case: str) -> None:
        super().__init__(name)
        self._load, self._device, self._seed, self._case = load, device, seed, case

    def rounds(self) -> Rounds:
        (reply,) = yield [Task(None, "sketch", BASIC)]
        self.findings.sketches += [message for message in reply.messages if isinstance(message, Sketch)]
        if not self.findings.sketches:
            why = reply.messages[0] if reply.messages else reply.cut or "it could not be run on made-up values"
            self.findings.not_covered.append(f"{self._case} left no sketch, so `compare` sees no drift: {why}")

    def prepare(self) -> None:
        """Its one task loads a subject of its own, as it replaces the weights."""

    def perform(self, request: None) -> Iterator[Any]:
        subject = self._load()
        objects = [each for each in stand_ins.leaves(_passed(subject)) if isinstance(each, stand_ins.Object)]
        held = _make_up_all_within([subject.candidate, *(each.original for each in objects)], self._seed)
        if held is None:
            yield "it holds a NumPy array, which may be private"
            return
        space = Space(subject, self._device, self._seed, keeps_given=True)
        why = "made-up values give no finite result"
        for recipe_for in (_by_sign_alone, _by_range):
            arguments = space.arguments(space.outline.plain())
            given = arguments.recipes.items()
            arguments.recipes = {name: recipe_for(each.make(), seed_of(self._seed, name)) for name, each in given}
            try:
                with global_state.kept([]):
                    if found := self._sketches(space, arguments, held):
                        yield from found
                        return
            except Exception as error:
                why = f"on made-up values it raised {type(error).__name__}"
                errors.raise_if_out_of_memory(error)
        yield why

    def _sketches(self, space: Space, arguments: Arguments, held: list[Tensor]) -> list[Sketch]:
        values = _results(space, arguments)
        if not all(value.isfinite().any() and not value.isnan().any() for value in values.values()):
            return []
        again = _results(space, arguments)
        truth = _wider_results(space, arguments, values)
        inputs = sketching.digest_of([*arguments.tensors.values(), *held], self._seed, space.outline.scalars)
        least = between_releases(roundoff(arguments.arithmetic))
        found: list[Sketch] = []
        for name, value in list(values.items())[:_MOST_SKETCHES]:
            # A call with a random source of its own would seem to change in every comparison.
            own_error = max(_distance(value, other[name]) for other in (again, truth))
            rounding = max(least, 2 * own_error) if value.is_floating_point() else 0.0
            if own_error < 0.5 and (value.is_floating_point() or not differ(value, again[name])):
                title = f"{arguments.case.dtype} {self._case} made up"
                found.append(sketching.sketch(title, str(name), value, inputs, rounding, headline=not found))
        return found


def _passed(subject: Subject) -> list[Any]:
    return [subject.call.args, subject.call.kwargs] if subject.call else []


def _results(space: Space, arguments: Arguments, **settings: Any) -> Values:
    call = execute(space, "candidate", arguments, with_backward=space.subject.backward, **settings)
    values = call.forward_values(() if call.values else call.written_inputs())
    values |= call.backward(call.draw_upstream(call.values))
    return {name: value for name, value in values.items() if value.numel()}


def _wider_results(space: Space, arguments: Arguments, values: Values) -> Values:
    """They show how far rounding moves it. Where there are none, `values` themselves."""
    wide = torch.float64 if arguments.arithmetic == torch.float32 else torch.float32
    if wide == torch.float64 and not space.subject.is_plain_torch:
        return values
    try:
        found = _results(space, arguments, convert=widening(wide), wide=wide)
    except Exception:
        return values
    # Random numbers differ with the dtype, and so does what an extension reads.
    return {name: found[name] if _distance(each, found.get(name)) < 0.1 else each for name, each in values.items()}


def _distance(value: Tensor, other: Tensor | None) -> float:
    if other is None or other.shape != value.shape:
        return math.inf
    value, other = (each.double().nan_to_num(0.0, 0.0, 0.0) for each in (value, other))
    return float((value - other).norm()) / (float(value.norm()) or 1)


def _by_range(tensor: Tensor, seed: int) -> Recipe:
    recipe = made_up.recipe_like(Stored("", tensor), tensor.shape, seed)
    drawn = recipe.make()
    is_rising = tensor.is_floating_point() and tensor.ndim == 1 and bool((tensor.diff() > 0).all())  # such as times
    return Stored("", (drawn.sort().values if is_rising else drawn).to(tensor.dtype))


def _by_sign_alone(tensor: Tensor, seed: int) -> Recipe:
    shape = list(tensor.shape)
    if not tensor.numel() or tensor.is_complex() or tensor.dtype == torch.bool:
        return _by_range(tensor, seed)
    if made_up.is_only_structure(tensor, shape):
        return Stored("", tensor)
    if not tensor.is_floating_point():
        drawn = draws.integers(shape, seed, 0, 2 if int(tensor.max()) > 0 else 1)  # valid wherever a larger one was
    elif tensor.double().min() >= 0:
        drawn = draws.uniform(shape, seed, 0.05, 0.95)
    else:
        drawn = draws.normal(shape, seed)
    return Stored("", drawn.to(tensor.dtype))


def _make_up_all_within(roots: list[Any], seed: int) -> list[Tensor] | None:
    """Overwrites the tensors that these modules and objects hold, and returns them. None if other arrays remain."""
    tensors: dict[int, Tensor] = {}
    seen: set[int] = set()
    for root in roots:  # it grows by the attributes of each module
        for value in within(root, most=math.inf):
            if isinstance(value, numpy.ndarray):
                return None
            if isinstance(value, Tensor):
                tensors[id(value)] = value
            elif isinstance(value, nn.Module) and id(value) not in seen:
                seen.add(id(value))
                roots.append(vars(value))
    for number, tensor in enumerate(tensors.values()):
        tensor.data = _weight_like(tensor, seed_of(seed, number)).to(tensor.device, tensor.dtype)
    return list(tensors.values())


def _weight_like(tensor: Tensor, seed: int) -> Tensor:
    """A vector may be a variance. A matrix keeps the scale of what it multiplies."""
    shape, values = list(tensor.shape), tensor.detach().cpu()
    is_learned = isinstance(tensor, nn.Parameter) or tensor.ndim < 2
    if not (tensor.is_floating_point() and is_learned):
        return _by_sign_alone(values, seed).make()
    if tensor.ndim < 2:
        return draws.uniform(shape, seed, 0.5, 1.5)
    return draws.normal(shape, seed, 0, 1 / math.sqrt(math.prod(shape[1:]) or 1))
