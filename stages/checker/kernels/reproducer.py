"""A short script that shows one fault with nothing but torch, the library and the user's callables.

It has a function `run`, which does what `execute` does. The case's variations add their lines to that, and the evidence
of the failure says how the script ends.
"""

import ast
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from jobrunner.base import recorded

from ...internals.launches import forcing_lines
from ..core.results import Reproducer
from ..faults import scripts
from ..faults.failures import TIMES_FROM, Defect
from .arguments.arguments import Arguments
from .arguments.recipes import Cast, Recipe, Slot, Stored, seed_of, source_of
from .arguments.space import Space
from .execution.call import call_seed
from .execution.memory import dense_strides, placed
from .execution.tensors import TensorId
from .execution.variation import CallVariation, baseline, variations_of
from .facts import KernelResult
from .privacy import stand_ins
from .privacy.stand_ins import StandIn
from .relations.autotune import Config
from .sources import modules

_MOST_INLINE_ELEMENTS = 64
_MOST_STORED_BYTES = 16 << 20


class _NotExpressible(Exception):
    """As when an argument is an object that no literal stands for."""


def write(space: Space, failure: KernelResult, title: str, env: Mapping[str, str]) -> Reproducer | None:
    """Inputs are drawn in the script where there is room, and else stored beside it. Recorded ones always are."""
    subject = space.subject
    if "candidate" not in subject.refs or (subject.reference is not None and "reference" not in subject.refs):
        return None
    is_recorded = failure.is_private and not space.makes_up
    try:
        for stores_everything in (is_recorded, True):
            script = Script(space, failure, stores_everything)
            lines = [*[recorded.MARK] * is_recorded, *script.lines(title, env)]
            if len(lines) <= scripts.MOST_LINES:
                break
    except _NotExpressible:
        return None
    file = io.BytesIO()
    torch.save(script.stored, file)
    if file.tell() > _MOST_STORED_BYTES:
        return None
    return Reproducer("\n".join(lines) + "\n", file.getvalue() if script.stored else None, script.is_costly)


@dataclass(frozen=True)
class _InTheFile:
    key: str

    def __repr__(self) -> str:
        return f"stored[{self.key!r}]"


def _literal(value: Any) -> str:
    if isinstance(value, Slot | _InTheFile | torch.dtype):
        return repr(value)
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if isinstance(value, float) and not abs(value) < float("inf"):
        return f"float('{value}')"
    if type(value) is dict:
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(_literal, value)) + "]"
    if type(value) is tuple:
        return "(" + "".join(f"{_literal(item)}, " for item in value) + ")"
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise _NotExpressible from None
    return repr(value)


def _passed(args: list[Any], kwargs: Mapping[str, Any]) -> str:
    return ", ".join([*map(_literal, args), *(f"{name}={_literal(value)}" for name, value in kwargs.items())])


class Script:
    """In `run`, `unusual` is true for the call under test, and `given` and `seeds` are as in an Execution."""

    TESTED = "run(candidate, values, unusual=True)"

    def __init__(self, space: Space, failure: KernelResult, stores_everything: bool) -> None:
        self.space, self.outline, self.failure, self.case = space, space.outline, failure, failure.origin
        self.defect, self.arguments = failure.defects[0], space.arguments(failure.origin)
        #: The callable whose plain call is right, and the arguments of that call.
        self.other = "reference" if space.outline.has_reference else "candidate"
        self.control = space.arguments(baseline(self.case, space.outline))
        #: Lines of `run`, in their order. The last gives what it returns.
        self.set_up: list[str] = []
        self.before_forward: list[str] = []
        self.after_forward: list[str] = []
        self.before_backward: list[str] = []
        self.result: list[str] = []
        #: The lines after it, which choose the exit code.
        self.before_ending: list[str] = []
        self.ending: list[str] = []
        #: By input, its strides and offset in a buffer of NaN.
        self.placements: dict[str, tuple[list[int], int]] = {}
        self.surrounds_inputs, self.is_costly = not self.defect.is_finite, failure.outcome == "hung"
        self.stored: dict[str, Any] = {}
        self._stores_everything = stores_everything
        self._functions: dict[Callable[..., Any], None] = {}
        self._values: list[str] = []

    def quote(self, function: Callable[..., Any]) -> str:
        """Returns its name."""
        self._functions[function] = None
        return function.__name__

    def if_needed(self, variation: CallVariation) -> str:
        """What goes before a variation's statement, which only the call under test runs if it is silent."""
        return "if unusual: " if variation.is_silent(self.outline) else ""

    def call(self, arguments: Arguments) -> str:
        """They have stand-ins only if the case runs on recorded values."""

        def in_the_file(stand_in: StandIn) -> _InTheFile:
            if self.space.makes_up:  # an object, for which nothing was made up
                raise _NotExpressible
            key = f"argument {len(self.stored)}"
            self.stored[key] = stand_in.original
            return _InTheFile(key)

        return f"function({_passed(*stand_ins.replaced(in_the_file, (arguments.args, arguments.kwargs)))})"

    def values(self, name: str, arguments: Arguments) -> str:
        """Defines a dictionary of their tensors, and returns the Python for its items."""
        items = [
            f"{each!r}: {self._expression(f'{name} {each}', recipe, arguments.tensors[each])}"
            for each, recipe in arguments.recipes.items()
        ]
        if len(items) == 1 or self._stores_everything:
            self._values.append(f"{name} = {{{', '.join(items)}}}")
        else:
            self._values += [f"{name} = {{", *(f"    {item}," for item in items), "}"]
        return f"{name}.items()"

    def input_of(self, defect: Defect) -> str:
        """The input whose gradient it is."""
        if not (isinstance(defect.tensor, TensorId) and defect.tensor.kind == "input"):
            raise _NotExpressible
        return defect.tensor.name

    def judging(self, verb: str, limit: float, scale: float = 0) -> list[str]:
        """The last lines, once `error` is known. With a `scale` they state it as the fault's title does."""
        factor, unit = (1.0, " times") if self.defect.error >= TIMES_FROM else (100, " %")
        factor, unit = (factor / scale, unit) if scale else (1, "")
        said, explained = f"{self.defect.tensor} {verb} by", f"where rounding explains {factor * limit:.3g}{unit}"
        return [
            f"print({said!r}, f'{{{factor:.6g} * error:.3g}}{unit}, {explained}')",
            f"sys.exit(int(not error <= {limit:.6g}))",
        ]

    def remaining(self, defect: Defect, condition: str = TESTED) -> list[str]:
        """The last lines, for a fault that remains while this is true."""
        return [
            f"remains = bool({condition})",
            f"print({defect.statement!r} if remains else 'fixed')",
            "sys.exit(int(remains))",
        ]

    def _expression(self, key: str, recipe: Recipe, value: torch.Tensor) -> str:
        parts = list(recipe.parts())
        if not self._stores_everything and not any(isinstance(part, Stored) for part in parts):
            for part in parts:
                if not isinstance(part, Cast):
                    self.quote(part.function)
            return repr(recipe)
        if 0 < value.numel() <= _MOST_INLINE_ELEMENTS and not self._stores_everything and not value.is_complex():
            return f"torch.tensor({_literal(value.tolist())}, dtype={value.dtype})"
        self.stored[key] = value
        return f"stored[{key!r}]"

    def lines(self, title: str, env: Mapping[str, str]) -> list[str]:
        self.values("values", self.arguments)
        for variation in variations_of(self.case):
            variation.write(self)
        self._write_evidence()
        body = [*self._function(), *self._forward(), *self._backward(), *self.result]
        subject = self.space.subject
        opening = scripts.opening(title, subject.refs, env)
        position = opening.index("import torch")
        opening[position + 1 : position + 1] = subject.set_up
        if self.failure.outcome != "wrong" and not self.defect.evidence:
            opening[position:position] = scripts.IN_A_CHILD
        return [
            *opening,
            *[f"stored = torch.load({scripts.TENSORS_FILE}{self._trusting()})"] * bool(self.stored),
            *(line.replace("draws.", "") for function in self._functions for line in source_of(function)),
            *self._values,
            f"def run(function, values, wide=None, unusual=False, seed={call_seed(self.space.seed)}):",
            *(f"    {line}" for line in body),
            *self.before_ending,
            *self.ending,
        ]

    def _trusting(self) -> str:
        has_objects = any(isinstance(each, stand_ins.Object) for each in self.arguments.hidden)
        return ", weights_only=False" if has_objects else ""

    def _write_evidence(self) -> None:
        defect = self.defect
        if self.failure.outcome != "wrong":
            self.result = ["torch.cuda.synchronize()"] * (self.space.device == "cuda")
            self.ending = scripts.expecting(defect.evidence, self.TESTED)
            return
        if defect.evidence is None:
            raise _NotExpressible
        if isinstance(defect.tensor, TensorId):
            self.result = [f"result = {defect.tensor.code}", "return torch.as_tensor(result).detach().cpu()"]
        defect.evidence.write(self, defect)

    def _function(self) -> list[str]:
        space, arguments, lines = self.space, self.arguments, []
        if self.outline.is_module:
            self.stored["weights"] = arguments.weights
            built = f"function({_passed([], arguments.build_options)})"
            built = built if space.subject.builds_modules else "__import__('copy').deepcopy(function)"
            options = arguments.build_options
            own = space.sides.renamed("candidate", options), space.sides.kept_dtypes("candidate", options)
            load, weights = self.quote(modules.load), "{own(name): x for name, x in stored['weights'].items()}"
            lines += [
                f"names, dtypes = {own} if function is candidate else ({{}}, {{}})",
                "own = lambda name: names.get(name, name)",
                f"function = {load}({built}, {weights}, wide or {arguments.dtype}, {space.device!r}, dtypes)",
            ]
        if self.failure.configs > 1:
            configs = [each.value for each in self.case.each(Config)]
            lines += forcing_lines(f"{configs[0]!r} if unusual else 0" if configs else "0")
        seeding = "torch.manual_seed(seed); __import__('random').seed(seed)"
        return [
            *lines,
            *self.set_up,
            seeding + "; __import__('numpy').random.seed(seed)" * space.subject.is_plain_torch,
        ]

    def _either(self, tested: str, control: str) -> str:
        return tested if tested == control else f"({tested} if unusual else {control})"

    def _forward(self) -> list[str]:
        space, arguments = self.space, self.arguments
        device = f"'cpu' if name in {sorted(space.on_cpu)} else " * bool(space.on_cpu) + repr(space.device)
        wanted = self._either(repr(arguments.wants_grad), repr(self.control.wants_grad))
        lines = [
            f"convert = lambda name, x: x.to({device}, wide if wide and x.is_floating_point() else x.dtype, copy=True)",
            f"leaves = {{name: convert(name, x).requires_grad_(name in {wanted}) for name, x in values.items()}}",
            "given = {name: x.clone() for name, x in leaves.items()}",
        ]
        dense = {name: (dense_strides(value.shape), 0) for name, value in arguments.tensors.items()}
        if placements := (dense if self.surrounds_inputs else {}) | self.placements:
            lines += [
                f"for name, (strides, offset) in {placements}.items() if unusual else ():",
                f"    given[name].data = {self.quote(placed)}(given[name], strides, offset)",
            ]
        call = self.call(arguments)
        is_same = (arguments.args, arguments.kwargs) == (self.control.args, self.control.kwargs)
        call = f"output = {call if is_same else self._either(call, self.call(self.control))}"
        if arguments.autocast:
            call = f"with torch.autocast({space.device!r}, {arguments.arithmetic}, enabled=not wide): {call}"
        lines += [*self.before_forward, call, *self.after_forward]
        if self.outline.has_reference and TensorId("output", "output") in (self.defect.tensor, *self.failure.flowing):
            lines.append("output = output[0] if isinstance(output, (tuple, list)) else output")
        return lines

    def _backward(self) -> list[str]:
        if not self.failure.flowing:
            return []
        draw, seed = self.quote(self.arguments.draw_upstream), self.arguments.seed
        seeds = [
            f"{str(name)!r}: {draw}({list(shape)}, {seed_of(seed, str(name))}).to({self.arguments.arithmetic})"
            for name, shape in self.failure.flowing.items()
        ]
        return [
            f"outputs, seeds = [{', '.join(name.code for name in self.failure.flowing)}], {{{', '.join(seeds)}}}",
            "seeds = {name: y.to(x.detach()) for x, (name, y) in zip(outputs, seeds.items())}",
            *self.before_backward,
            "flowing = [(x, y) for x, y in zip(outputs, seeds.values()) if x.requires_grad]",
            "if flowing: torch.autograd.backward(*zip(*flowing))",
        ]
