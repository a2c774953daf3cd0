"""A short script that shows one fault with nothing but torch, the library and the user's callables."""

import ast
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from jobrunner.base import recorded

from ...internals.launches import forcing_lines
from ...internals.switches import poisoning_lines
from ..core.results import Reproducer
from ..faults import scripts
from . import draws, endings, huge, layouts, modules, quotient, stand_ins
from .evidence import CaseResult, Defect
from .inputs import GRAD_OUTPUT
from .point import HUGE_FAMILIES, OTHER_MODE, TUNED
from .prober import Prober
from .recipes import DTYPES, Cast, Recipe, Slot, Stored, seed_of, source_of
from .sample import Sample
from .stand_ins import StandIn
from .trial import upstream_draw, written_name

_MOST_INLINE_ELEMENTS = 64
_MOST_STORED_BYTES = 16 << 20
# A script that dies or hangs cannot choose its exit code, so it runs itself as a child and judges that.
_IN_A_CHILD = [
    "if 'REPRODUCER_CHILD' not in os.environ:",
    "    command = ['timeout', '120', sys.executable, *sys.argv]",
    "    code = __import__('subprocess').run(command, env={**os.environ, 'REPRODUCER_CHILD': '1'}).returncode",
    "    sys.exit(code if code in (0, 2) else 1)",
]


class _NotExpressible(Exception):
    """An argument is an object that no literal stands for."""


def write(prober: Prober, failure: CaseResult, title: str, env: Mapping[str, str]) -> Reproducer | None:
    """Inputs are drawn in the script where there is room, and else stored beside it. Recorded ones always are."""
    subject = prober.space.subject
    if "candidate" not in subject.refs or (subject.reference is not None and "reference" not in subject.refs):
        return None
    is_recorded = failure.is_private and not prober.space.makes_up
    try:
        for stores_everything in (is_recorded, True):
            writer = _Writer(prober, failure, stores_everything)
            lines = [*[recorded.MARK] * is_recorded, *writer.lines(title, env)]
            if len(lines) <= scripts.MOST_LINES:
                break
    except _NotExpressible:
        return None
    file = io.BytesIO()
    torch.save(writer.stored, file)
    if file.tell() > _MOST_STORED_BYTES:
        return None
    is_costly = failure.outcome == "hung" or writer.tall is not None
    return Reproducer("\n".join(lines) + "\n", file.getvalue() if writer.stored else None, is_costly)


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


def _arguments(args: list[Any], kwargs: Mapping[str, Any]) -> str:
    return ", ".join([*map(_literal, args), *(f"{name}={_literal(value)}" for name, value in kwargs.items())])


class _Writer:
    def __init__(self, prober: Prober, failure: CaseResult, stores_everything: bool) -> None:
        assert failure.origin and failure.symptom
        self.space, self.failure, self.symptom = prober.space, failure, failure.symptom
        self.point, self.stores_everything = failure.origin.point, stores_everything
        self.has_reference = self.space.subject.reference is not None
        self.tall = huge.Tall(self.space, failure.origin) if failure.origin.family in HUGE_FAMILIES else None
        self.script = prober.script(self.tall.few.point if self.tall else self.point, with_backward=True)
        self.sample = self.script.sample
        self.plain_sample = prober.script(prober.baseline(self.sample.point), with_backward=True).sample
        self.defect = self.symptom.defects[0] if self.symptom.defects else Defect("", "", "")
        self.tensor = self.defect.tensor
        self.has_quotients = self.symptom.flaw in ("quotient", "idle output")
        self.has_backward = bool(failure.flowing) and failure.aspect not in ("forward", "output_type")
        self.has_backward &= self.symptom.flaw != "no gradient"
        self.stored: dict[str, Any] = {}
        self.functions: dict[Callable[..., Any], None] = {}

    def lines(self, title: str, env: Mapping[str, str]) -> list[str]:
        subject = self.space.subject
        body = [*self._values(), *self._run(), *self._earlier_call(), *self._ending()]
        opening = scripts.opening(title, subject.refs, env)
        position = opening.index("import torch") + 1
        opening[position:position] = [f"import {module}" for module in subject.imports]
        if self.symptom.flaw == "died":
            opening[position - 1 : position - 1] = _IN_A_CHILD
        if self.stored:
            opening.append(f"stored = torch.load({scripts.TENSORS_FILE})")
        quoted = [line.replace("draws.", "") for function in self.functions for line in source_of(function)]
        return [*opening, *quoted, *body]

    def _use(self, function: Callable[..., Any]) -> str:
        self.functions[function] = None
        return function.__name__

    def _passed(self, sample: Sample) -> str:
        """A sample has stand-ins only if it runs on recorded values."""

        def in_the_file(stand_in: StandIn) -> _InTheFile:
            key = f"argument {len(self.stored)}"
            self.stored[key] = stand_in.original
            return _InTheFile(key)

        return _arguments(*stand_ins.replaced(in_the_file, (sample.args, sample.kwargs)))

    def _expression(self, key: str, recipe: Recipe, value: torch.Tensor) -> str:
        parts = list(recipe.parts())
        if not self.stores_everything and not any(isinstance(part, Stored) for part in parts):
            for part in parts:
                if not isinstance(part, Cast):
                    self._use(part.function)
            return repr(recipe)
        if value.numel() <= _MOST_INLINE_ELEMENTS and not self.stores_everything and not value.is_complex():
            return f"torch.tensor({_literal(value.tolist())}, dtype={value.dtype})"
        self.stored[key] = value
        return f"stored[{key!r}]"

    def _dictionary(self, name: str, sample: Sample) -> list[str]:
        items = [
            f"{each!r}: {self._expression(f'{name} {each}', recipe, sample.tensors[each])}"
            for each, recipe in sample.recipes.items()
        ]
        if len(items) == 1 or self.stores_everything:
            return [f"{name} = {{{', '.join(items)}}}"]
        return [f"{name} = {{", *(f"    {item}," for item in items), "}"]

    def _values(self) -> list[str]:
        lines = self._dictionary("values", self.sample)
        if other := self.script.before or self.script.between:
            lines += self._dictionary("other_values", other)
        return lines

    def _run(self) -> list[str]:
        """A function that makes the case's call. `unusual` switches on what only the candidate's call has."""
        device = repr(self.space.device)
        if self.space.on_cpu:
            device = f"'cpu' if name in {sorted(self.space.on_cpu)} else {device}"
        body = [
            *self._set_up(),
            f"convert = lambda name, x: x.to({device}, wide if wide and x.is_floating_point() else x.dtype, copy=True)",
            *self._arguments(),
            *(self._other_call() if self.script.before else ()),
            *self._remember(),
            f"output = function({self._passed(self.sample)})",
            *(self._other_call() if self.script.between else ()),
        ]
        if self.has_reference and "output" in (self.tensor, *self.failure.flowing):
            body.append("output = output[0] if isinstance(output, (tuple, list)) else output")
        body += [*self._backward(), *self._result()]
        return ["def run(function, values, wide=None, unusual=False):", *(f"    {line}" for line in body)]

    def _set_up(self) -> list[str]:
        space, call, lines = self.space, self.point.value_of("call"), []
        if space.outline.is_module:
            self.stored["weights"] = self.sample.weights
            built = f"function({_arguments([], self.sample.build_options)})"
            if not space.subject.builds_modules:
                built = "__import__('copy').deepcopy(function)"
            dtype = f"wide or {DTYPES[self.point.dtype]}"
            lines.append(f"function = {self._use(modules.load)}({built}, stored['weights'], {dtype}, {space.device!r})")
        if call == OTHER_MODE:
            lines.append("function.train(not function.training)")
        if call == "no_grad":
            lines.append("torch.set_grad_enabled(not unusual)")
        if call == "poisoned":
            lines += poisoning_lines("unusual")
        if self.failure.is_tuned and self.point.value_of("config") != TUNED:
            config = self.point.value_of("config") or 0
            lines += forcing_lines(f"{config} if unusual else 0")
        if space.subject.autocast:
            lines.append(f"torch.autocast({space.device!r}, {DTYPES[space.subject.autocast]}).__enter__()")
        return [*lines, f"torch.manual_seed({space.seed})"]

    def _arguments(self) -> list[str]:
        sample, value = self.sample, "convert(name, x)"
        if self.tall:
            height = f"{self.tall.height} if unusual and name in {self.tall.long} else len(x)"
            value = f"{self._use(huge.repeated)}({value}, {height})"
        wanted = repr(sample.wants_grad)
        if self.plain_sample.wants_grad != sample.wants_grad:
            wanted = f"({wanted} if unusual else {self.plain_sample.wants_grad})"
        lines = [f"leaves = {{name: {value}.requires_grad_(name in {wanted}) for name, x in values.items()}}"]
        if self.tall:
            copied = f"x.clone() if name in {list(self.space.outline.in_place)} else x"
            return [*lines, f"given = {{name: {copied} for name, x in leaves.items()}}"]
        lines.append("given = {name: x.clone() for name, x in leaves.items()}")
        is_about_memory = self.symptom.flaw == "stray write" or self.symptom.is_not_finite
        placements = {
            name: layouts.placement(sample.layout_of(name), value.shape)
            for name, value in sample.tensors.items()
            if sample.layout_of(name) or is_about_memory
        }
        if placements:
            lines += [
                f"for name, (strides, offset) in {placements}.items() if unusual else ():",
                f"    given[name].data = {self._use(layouts.placed)}(given[name], strides, offset)",
            ]
        return lines

    def _other_call(self) -> list[str]:
        other = self.script.before or self.script.between
        assert other
        given = "{name: convert(name, x).requires_grad_(name in %s).clone() for name, x in other_values.items()}"
        call = f"(lambda given: function({self._passed(other)}))({given % other.wants_grad})"
        return [call if self.has_reference or self.space.outline.is_module else f"unusual and {call}"]

    def _accessor(self, name: str) -> str:
        """Python for one of the names that results use."""
        if name.startswith("gradient of "):
            leaf = name.removeprefix("gradient of ")
            return f"{self._accessor(leaf) if leaf.startswith('parameter ') else f'leaves[{leaf!r}]'}.grad"
        if name.startswith(f"{GRAD_OUTPUT} of "):
            return f"seeds[{list(self.failure.flowing).index(name.removeprefix(f'{GRAD_OUTPUT} of '))}]"
        for kind in ("parameter", "buffer"):
            if name.startswith(f"{kind} "):
                return f"function.get_{kind}({name.removeprefix(f'{kind} ')!r})"
        leaf = name.removesuffix(written_name(""))
        return f"given[{leaf!r}]" if leaf in self.sample.recipes else name

    def _remember(self, *, is_upstream: bool = False) -> list[str]:
        """A watched tensor's whole storage, as it is before the call."""
        if self.symptom.flaw not in ("changed", "stray write") or self.tensor.startswith(GRAD_OUTPUT) != is_upstream:
            return []
        return [
            f"watched = {self._accessor(self.tensor)}.detach()",
            "storage = lambda: watched.new_empty(0).set_(watched.untyped_storage()).double().nan_to_num(0.123).clone()",
            "before = storage()",
        ]

    def _backward(self) -> list[str]:
        if not self.has_backward:
            return []
        seeds = []
        for index, path in enumerate(self.failure.flowing):
            output = f"outputs[{index}]"
            shape = f"[{len(self.tall.rows)}, *{output}.shape[1:]]" if self.tall else f"{output}.shape"
            seed = f"{self._use(upstream_draw(self.sample))}({shape}, {seed_of(self.space.seed, path)})"
            seeds.append(f"{seed}.to({DTYPES[self.point.dtype]}).to({output}.detach())")
        outputs = ", ".join(map(self._accessor, self.failure.flowing))
        lines = [f"outputs = [{outputs}]", f"seeds = [{', '.join(seeds)}]"]
        if self.tall:
            spread = f"{self._use(huge.only_at)}(x, {self.tall.height}, {self.tall.rows})"
            lines.append(f"seeds = [{spread} if unusual else x for x in seeds]")
        if layout := self.sample.layout_of(GRAD_OUTPUT):
            placements = [layouts.placement(layout, shape) for shape in self.failure.flowing.values()]
            placed = f"{self._use(layouts.placed)}(x, *layout) if unusual else x"
            lines.append(f"seeds = [{placed} for x, layout in zip(seeds, {placements})]")
        lines += self._remember(is_upstream=True)
        if self.point.value_of("call") == "twice":
            every = "[*leaves.values(), *function.parameters()]" if self.space.outline.is_module else "leaves.values()"
            lines += [
                "if unusual: torch.autograd.backward(outputs, [x.clone() for x in seeds], retain_graph=True)",
                f"for leaf in {every}: leaf.grad = None",
            ]
        if self.has_quotients:
            lines.append("total = sum((x.detach().double() * seed).sum() for x, seed in zip(outputs, seeds))")
        return [*lines, "torch.autograd.backward(outputs, seeds)"]

    def _result(self) -> list[str]:
        flaw = self.symptom.flaw
        if flaw in ("raised", "died"):
            return ["torch.cuda.synchronize()"] if self.space.device == "cuda" else []
        if flaw == "no gradient":
            return [f"return not {self._accessor(self.tensor)}.requires_grad"]
        if flaw in ("changed", "stray write"):
            inside = "differs.as_strided(watched.shape, watched.stride(), watched.storage_offset())"
            counted = inside if flaw == "changed" else f"differs.sum() > {inside}.sum()"
            return ["differs = storage() != before", f"return ({counted}).any()"]
        lines = [f"result = {self._accessor(self.tensor)}"]
        if self.tensor.startswith("gradient of "):
            lines.append(
                f"result = torch.zeros_like({lines[0][len('result = ') : -len('.grad')]}) if result is None else result"
            )
        if self.tall and self.tensor.removeprefix("gradient of ") not in self.sample.recipes.keys() - self.tall.long:
            lines.append(f"result = result[{self.tall.rows}] if unusual else result")
        return [*lines, f"return {'total, ' if self.has_quotients else ''}torch.as_tensor(result).detach().cpu()"]

    def _earlier_call(self) -> list[str]:
        if not self.point.of_kind("layout"):
            return []
        return ["run(candidate, values)  # as in the audit: a library may cache a plan for the usual layout"]

    def _ending(self) -> list[str]:
        if not self.has_quotients:
            return endings.ending(self.failure, "reference" if self.has_reference else "candidate")
        name = self.tensor.removeprefix("gradient of ")
        if name not in self.sample.recipes:
            raise _NotExpressible
        self._use(draws.normal)
        self._use(quotient.direction)
        return endings.of_quotient(self.defect, name, quotient.seeds(self.space, name), quotient.STEPS[-1])
