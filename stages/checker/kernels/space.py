"""Every case that a subject could be given: from a point to its arguments."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from . import inference, keywords, modules, patterns, sources
from .inputs import FLOAT_DTYPES, GRAD_OUTPUT, check_names
from .outline import Leaf, Option, Outline, Trust
from .patterns import PATTERNS
from .point import AS_GIVEN, EVERY_INPUT, OTHER_MODE, Point
from .recipes import DTYPES, Cast, Recipe, Slot
from .sources import Described, Draft, Sized, Source
from .subject import Subject, Unusable

_NOT_PASSED = object()


@dataclass
class Sample:
    """`args` and `kwargs` hold a Slot for each tensor. `build_options` go to a module's factory."""

    point: Point
    args: list[Any]
    kwargs: dict[str, Any]
    recipes: dict[str, Recipe]
    wants_grad: list[str]
    build_options: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: recipe.make() for name, recipe in self.recipes.items()}

    def call(self, function: Callable[..., Any], tensors: Mapping[str, Tensor]) -> Any:
        args, kwargs = pytree.tree_map_only(Slot, lambda slot: tensors[slot.name], (self.args, self.kwargs))
        return function(*args, **kwargs)

    def layout_of(self, name: str) -> str | None:
        targets = (name,) if name == GRAD_OUTPUT else (name, EVERY_INPUT)
        return next((change.value for change in self.point.of_kind("layout") if change.target in targets), None)


class Space:
    def __init__(self, subject: Subject, device: str, seed: int, *, keeps_given: bool = False) -> None:
        self.subject, self.device, self.seed, self.keeps_given = subject, device, seed, keeps_given
        self.sides = [side for side in (subject.reference, subject.candidate) if side is not None]
        self.is_module = subject.builds_modules or all(isinstance(side, nn.Module) for side in self.sides)
        self.on_cpu = set(subject.call.on_cpu) if subject.call else set()
        self._pairs: dict[str, tuple[nn.Module, dict[str, Tensor]]] = {}
        self._listed = {name: _as_list(values) for name, values in subject.options.items()}
        self._factories = self.sides if subject.builds_modules else []
        self._instances = self._build_instances()
        self._functions = [_forward_of(instance) for instance in self._instances]
        self.names = list(subject.call.names if subject.call else ()) or self._positional_names()
        self._inference: inference.Inference | None = None
        self.source = self._make_source()
        self._values: dict[str, list[Any]] = {}
        self.outline = self._make_outline()

    def _is_for_factory(self, name: str) -> bool:
        return bool(self._factories) and all(name in keywords.parameters(factory) for factory in self._factories)

    def _build_instances(self) -> list[Any]:
        if not self.is_module:
            return self.sides
        options = {name: values[0] for name, values in self._listed.items() if self._is_for_factory(name)}
        self._weights(options)
        return [self._pair(options)[0], modules.build(self.subject.candidate, options, self.seed)][-len(self.sides) :]

    def _positional_names(self) -> list[str]:
        named = (keywords.parameters(function).values() for function in reversed(self._functions))
        return max(([each.name for each in found if each.kind != each.KEYWORD_ONLY] for found in named), key=len)

    def _make_source(self) -> Source:
        subject = self.subject
        if subject.inputs is not None:
            self.names = list(subject.inputs)
            return sources.from_inputs(subject.inputs, subject.sizes)
        if subject.example is not None:
            check_names(subject.sizes, list(keywords.parameters(subject.example)), "the example has no parameter")
            return sources.Example(subject.example, self.names, subject.sizes)
        assert subject.call
        vetting = self._vet if subject.reference else None
        self._inference = inference.Inference(subject.call, self.names, vetting, self.keeps_given)
        if subject.call.leaves_cpu_tensors:
            self.on_cpu |= {name for name, tensor in self._inference.tensors.items() if tensor.is_cpu}
        source = self._inference.source()
        sizes = source.arguments.sizes
        check_names(subject.sizes, list(sizes), "no size was inferred that is named")
        for name, listed in subject.sizes.items():
            sizes[name] = replace(sizes[name], default=sources.plainest(listed), listed=tuple(listed))
        return source

    def _vet(self, source: Described, sizes: dict[str, int]) -> bool:
        """Forward only, in the dtype that was given."""
        assert self._inference
        draft, dtype = source.draft(sizes, self.seed), self._inference.dtype
        sample = Sample(
            Point(dtype, ()), draft.args, draft.kwargs, _cast(draft.recipes, source.arguments.leaves, dtype), []
        )
        for name, values in self._listed.items():
            self._pass(sample, name, values[0])
        try:
            sample.weights = self._weights(sample.build_options)
            function = self.function("reference", sample, DTYPES[dtype], sample.weights)
            with torch.no_grad():
                sample.call(function, {name: self.to_device(name, value) for name, value in sample.tensors.items()})
        except Exception:
            return False
        return True

    def to_device(self, name: str, value: Tensor) -> Tensor:
        return value.to("cpu" if name in self.on_cpu else self.device, copy=True)

    def _make_outline(self) -> Outline:
        subject, arguments = self.subject, self.source.arguments
        check_names(subject.in_place, [*arguments.leaves, GRAD_OUTPUT], "in_place: there is no input")
        if not arguments.leaves:
            raise Unusable("the arguments hold no tensor")
        options = self._find_options()
        if (ignored := self._ignore_index({})) is not None:
            for name, leaf in arguments.leaves.items():
                if leaf.role == "index" and not leaf.sentinels:
                    arguments.leaves[name] = replace(leaf, sentinels=(ignored,))
        return Outline(
            arguments,
            options,
            dtypes=self._dtypes(),
            has_reference=subject.reference is not None,
            is_module=self.is_module,
            is_inferred=self._inference is not None,
            guesses_gradients=self._inference is not None and not self._inference.is_marked,
            backward=subject.backward,
            huge=subject.huge,
            layouts=subject.layouts,
            in_place=tuple(subject.in_place),
            inputs=inference.as_inputs(self.source) if self._inference and isinstance(self.source, Described) else {},
        )

    def _dtypes(self) -> dict[str, Trust]:
        if self.subject.dtypes:
            return dict.fromkeys(self.subject.dtypes, "listed")
        follows = self.is_module or any(leaf.dtype is None for leaf in self.source.arguments.leaves.values())
        if not self._inference:
            return dict.fromkeys(FLOAT_DTYPES if follows else FLOAT_DTYPES[:1], "likely")
        given = self._inference.dtype
        if not follows or self.subject.autocast:
            return {given: "listed"}
        # Without a reference, one dtype of each width is all that can be held against another.
        tried = FLOAT_DTYPES if self.subject.reference else ("fp32", "bf16" if given == "fp32" else given)
        return {given: "listed"} | {dtype: "guessed" for dtype in tried if dtype != given}

    def _find_options(self) -> dict[str, Option]:
        """Those that the user lists, the scalars of an example call, and the keywords that both sides accept."""
        sizes = {name: size.default for name, size in self.source.arguments.sizes.items()}
        draft = self.source if isinstance(self.source, Described) else self.source.draft(sizes, self.seed)
        passed = dict(zip(sources.positional_names(draft.args, self.names), draft.args, strict=True)) | draft.kwargs
        defaults = _common_defaults(self._factories) | _common_defaults(self._functions, len(draft.args))
        defaults = {name: default for name, default in defaults.items() if name not in passed}
        if self._inference:
            defaults |= {name: value for name, value in passed.items() if _is_plain_value(value)}

        options, unvaried = {}, []
        for name in {**defaults, **self._listed}:
            is_only_further = name in passed and self._inference is not None
            if name in self._listed and not is_only_further:
                values, trust = self._listed[name], "listed"
                default = values[0]
            else:
                default = defaults.get(name)
                annotations = [keywords.annotation_of(each, name) for each in (*self._factories, *self._functions)]
                others, trust = keywords.other_values(name, default, annotations)
                if not self.subject.reference:
                    # Nothing would show that an integer is now out of range for a kernel that does not check it.
                    others, trust = ([] if type(default) is int or trust == "guessed" else others), "guessed"
                others += [each for each in self._listed.get(name, ()) if each != default and each not in others]
                values = [_NOT_PASSED, *others]
                unvaried += [] if others else [name]
            self._values[name] = values
            options[name] = Option(keywords.label(default), tuple(map(keywords.label, values[1:])), trust)  # type: ignore[arg-type]
        self._passed = passed
        own = keywords.with_defaults(keywords.parameters(self._functions[-1]))
        positional = list(keywords.parameters(self._functions[-1]))[: len(draft.args)]
        unvaried += [name for name in own if name not in (*options, *passed, *positional)]
        if unvaried:
            self.source.arguments.gaps.append(f"these arguments were never varied: {', '.join(unvaried)}")
        return options

    def _ignore_index(self, chosen: Mapping[str, Any]) -> int | None:
        """The label that both sides say they ignore."""
        name = keywords.IGNORE_INDEX
        told = [
            chosen.get(name),
            self._listed.get(name, [None])[0],
            self._passed.get(name),
            _common_defaults(self._factories).get(name),
            _common_defaults(self._functions).get(name),
        ]
        if all(hasattr(instance, name) for instance in self._instances):
            told.append(getattr(self._instances[0], name))
        return next((value for value in told if type(value) is int), None)

    def _pass(self, sample: Sample, name: str, value: Any) -> None:
        if value is _NOT_PASSED:
            return
        positional = sources.positional_names(sample.args, self.names)
        if self._is_for_factory(name):
            sample.build_options[name] = value
        elif name in positional:
            sample.args[positional.index(name)] = value
        else:
            sample.kwargs[name] = value

    def sample(self, point: Point, seed: int | None = None) -> Sample:
        """Raises whatever an `example` function does at sizes that it rules out."""
        if self._inference and point.value_of("call") == AS_GIVEN:
            draft = self._inference.given()
        else:
            draft = self.source.draft(point.sizes, self.seed if seed is None else seed)
        chosen = {
            change.target: next(
                each for each in self._values[change.target][1:] if keywords.label(each) == change.value
            )
            for change in point.of_kind("option")
        }
        leaves = self.source.arguments.leaves
        recipes = _cast(self._edited(draft, point, chosen), leaves, point.dtype)
        absent = [change.value for change in point.of_kind("absent")]
        args, kwargs = pytree.tree_map_only(
            Slot, lambda slot: None if slot.name in absent else slot, (draft.args, draft.kwargs)
        )
        recipes = {name: recipe for name, recipe in recipes.items() if name not in absent}
        only = point.value_of("only_grad")
        has_backward = self.subject.backward and point.value_of("call") != "no_grad"
        wants_grad = [name for name in recipes if has_backward and leaves[name].grad and only in (None, name)]
        sample = Sample(point, args, kwargs, recipes, wants_grad)
        for name, values in self._values.items():
            self._pass(sample, name, chosen.get(name, values[0]))
        dtype = DTYPES[point.dtype]
        weights = self._weights(sample.build_options).items()
        sample.weights = {name: value.to(dtype) if value.is_floating_point() else value for name, value in weights}
        return sample

    def _edited(self, draft: Draft, point: Point, chosen: Mapping[str, Any]) -> dict[str, Recipe]:
        recipes, leaves = dict(draft.recipes), self.source.arguments.leaves
        for change in point.of_kind("values"):
            pattern = PATTERNS[change.value]
            for name, leaf in leaves.items():
                if change.target not in (name, EVERY_INPUT) or not pattern.suits(leaf):
                    continue
                args = pattern.args_for(point.dtype)
                if pattern.function is patterns.ignored:
                    args += (chosen.get(keywords.IGNORE_INDEX, self._sentinel(leaf, change.value)),)
                elif pattern.function is patterns.padded:
                    args += _labels_for(name, recipes, leaves)
                recipes[name] = Recipe(pattern.function, recipes[name], *args)
        for change in point.of_kind("layout"):
            if change.value == "broadcast":
                recipes[change.target] = Recipe(patterns.equal_rows, recipes[change.target])
        return recipes

    def _sentinel(self, leaf: Leaf, pattern: str) -> int:
        """Where several are declared, the patterns take turns at them."""
        labels = [label for label, each in PATTERNS.items() if each.function is patterns.ignored]
        return leaf.sentinels[labels.index(pattern) % len(leaf.sentinels)]

    def _pair(self, options: dict[str, Any]) -> tuple[nn.Module, dict[str, Tensor]]:
        """The reference is built first, and only copied later: a candidate's factory may patch its classes."""
        key = repr(sorted(options.items()))
        if key not in self._pairs:
            reference = modules.build(self.sides[0], options, self.seed)
            candidate = modules.build(self.subject.candidate, options, self.seed)
            self._pairs[key] = reference, modules.shared_weights(reference, candidate, self.seed)
        return self._pairs[key]

    def _weights(self, options: dict[str, Any]) -> dict[str, Tensor]:
        return self._pair(options)[1] if self.is_module else {}

    def function(self, side: str, sample: Sample, dtype: torch.dtype, weights: dict[str, Tensor]) -> Callable[..., Any]:
        """What to call. Without a reference, the candidate stands in for it."""
        is_reference = side == "reference" and self.subject.reference is not None
        if not self.is_module:
            return self.sides[0] if is_reference else self.subject.candidate
        if is_reference:
            module = copy.deepcopy(self._pair(sample.build_options)[0])
        else:
            module = modules.build(self.subject.candidate, sample.build_options, self.seed)
        if sample.point.value_of("call") == OTHER_MODE:
            module.train(not module.training)
        return modules.load(module, weights, dtype, self.device)


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


def _forward_of(instance: Any) -> Callable[..., Any]:
    instance = getattr(instance, "_orig_mod", instance)
    return instance.forward if isinstance(instance, nn.Module) else instance


def _is_plain_value(value: Any) -> bool:
    return not any(isinstance(leaf, Slot | Sized) for leaf in pytree.tree_leaves(value))


def _common_defaults(functions: list[Any], positional: int = 0) -> dict[str, Any]:
    """The keywords that all of them accept after this many positional arguments, with the first one's defaults."""
    every = [keywords.with_defaults(dict(list(keywords.parameters(each).items())[positional:])) for each in functions]
    if not every:
        return {}
    return {name: parameter.default for name, parameter in every[0].items() if all(name in other for other in every)}


def _cast(recipes: dict[str, Recipe], leaves: Mapping[str, Leaf], dtype: str) -> dict[str, Recipe]:
    fixed = {name: getattr(torch, leaf.dtype) for name, leaf in leaves.items() if leaf.dtype}
    return {name: Cast(recipe, fixed.get(name, DTYPES[dtype])) for name, recipe in recipes.items()}


def _labels_for(name: str, recipes: dict[str, Recipe], leaves: Mapping[str, Leaf]) -> tuple[Recipe, ...]:
    """The integers that pick one column in each row of this tensor, if there are such."""
    rows = recipes[name].make().shape[:-1]
    integers = (recipes[other] for other, leaf in leaves.items() if leaf.dtype in ("int32", "int64"))
    return tuple(recipe for recipe in integers if recipe.make().shape == rows)[:1]
