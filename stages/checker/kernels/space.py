"""Every case that a subject could be given: from a point to its arguments."""

import copy
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from . import keywords, patterns, sources, stand_ins, trees
from .inference import Inference
from .inputs import FLOAT_DTYPES, GRAD_OUTPUT, check_names
from .options import Options, pass_options
from .outline import Leaf, Outline, Trust
from .patterns import PATTERNS
from .point import AS_GIVEN, EVERY_INPUT, Change, Point
from .privacy import Privacy, stand_ins_of
from .recipes import DTYPES, Cast, Recipe, Slot
from .sample import Sample
from .sides import Sides
from .sources import Described, Source
from .subject import Subject, Unusable

# Judging takes several float64 copies on the CPU, and minutes for the output layer of a language model.
_MOST_GIVEN_ELEMENTS = 1 << 24


class Space:
    """With `keeps_given`, an example call's tensors are used as they are, and no size is varied."""

    def __init__(self, subject: Subject, device: str, seed: int, *, keeps_given: bool = False) -> None:
        self.subject, self.device, self.seed = subject, device, seed
        self.sides = Sides(subject, device, seed)
        self.on_cpu: set[str] = set()
        self._names = list(
            subject.inputs or (subject.call.names if subject.call else ()) or self.sides.positional_names()
        )
        self._inference: Inference | None = None
        self.makes_up = False
        self._source = self._make_source(keeps_given)
        self.privacy = Privacy(subject, self._inference, is_module=self.sides.are_modules)
        self.leaves = self._source.arguments.leaves
        check_names(subject.in_place, [*self.leaves, GRAD_OUTPUT], "in_place: there is no input")
        if not self.leaves:
            raise Unusable("the arguments hold no tensor")
        self._options = self._make_options()
        self._labels = _labels_among(self.leaves)
        if (ignored := self._options.ignore_index()) is not None:
            for name in self._labels:
                self.leaves[name] = replace(self.leaves[name], sentinels=self.leaves[name].sentinels or (ignored,))
        self.outline = self._make_outline()

    def made_up(self) -> "Space":
        """The same cases, on made-up values in place of recorded ones."""
        twin = copy.copy(self)
        twin.makes_up = True
        return twin

    def _make_source(self, keeps_given: bool) -> Source:
        subject = self.subject
        if subject.inputs is not None:
            return sources.from_inputs(subject.inputs, subject.sizes)
        if subject.example is not None:
            check_names(subject.sizes, list(keywords.parameters(subject.example)), "the example has no parameter")
            return sources.Example(subject.example, self._names, subject.sizes)
        assert subject.call
        self._inference = Inference(subject.call, self._names, self._vet if subject.reference else None, keeps_given)
        self.on_cpu = set(subject.call.on_cpu)
        if subject.call.leaves_cpu_tensors:
            self.on_cpu |= {name for name, tensor in self._inference.tensors.items() if tensor.is_cpu}
        source = self._inference.source()
        sizes = source.arguments.sizes
        check_names(subject.sizes, list(sizes), "no size was inferred that is named")
        for name, listed in subject.sizes.items():
            sizes[name] = replace(sizes[name], default=sources.plainest(listed), listed=tuple(listed))
        return source

    def _vet(self, source: Described, sizes: dict[str, int]) -> bool:
        """Whether the reference's forward pass takes these arguments, in the dtype that was given."""
        assert self._inference
        draft, dtype = source.draft(sizes, self.seed), self._inference.dtype
        sample = Sample(
            Point(dtype, ()), draft.args, draft.kwargs, _cast(draft.recipes, source.arguments.leaves, dtype), []
        )
        sample.hidden = stand_ins_of(self.subject)
        listed = {name: values[0] for name, values in self.subject.listed_options().items()}
        pass_options(sample, listed, self.sides, self._names)
        try:
            weights = self.sides.weights(sample.build_options, DTYPES[dtype])
            function = self.sides.function("reference", sample, DTYPES[dtype], weights)
            with torch.no_grad():
                sample.call(function, {name: self.to_device(name, value) for name, value in sample.tensors.items()})
        except Exception:
            return False
        return True

    def _make_options(self) -> Options:
        source = self._source
        if isinstance(source, Described):  # its integers that follow a size are no options
            return Options(self.subject, self.sides, source.args, source.kwargs, self._names)
        draft = source.draft({name: size.default for name, size in source.arguments.sizes.items()}, self.seed)
        return Options(self.subject, self.sides, draft.args, draft.kwargs, self._names)

    def _make_outline(self) -> Outline:
        subject, source = self.subject, self._source
        if unvaried := self._options.unvaried():
            source.arguments.gaps.append(f"these arguments were never varied: {', '.join(unvaried)}")
        given = self._inference.tensors.values() if self._inference else ()
        can_afford_given = sum(tensor.numel() for tensor in given) <= _MOST_GIVEN_ELEMENTS
        if not can_afford_given:
            source.arguments.gaps.append("the example was too large to be judged at its own sizes")
        return Outline(
            source.arguments,
            self._options.described,
            dtypes=self._dtypes(),
            has_reference=subject.reference is not None,
            is_module=self.sides.are_modules,
            is_inferred=self._inference is not None,
            guesses_gradients=self._inference is not None and not self._inference.is_marked,
            backward=subject.backward,
            huge=subject.huge,
            layouts=subject.layouts,
            in_place=tuple(subject.in_place),
            inputs=source.as_inputs() if self._inference and isinstance(source, Described) else {},
            scalars=self._options.spellings(),
            can_afford_given=can_afford_given,
        )

    def _dtypes(self) -> dict[str, Trust]:
        if self.subject.dtypes:
            return dict.fromkeys(self.subject.dtypes, "listed")
        matters = self.sides.are_modules or any(leaf.dtype is None for leaf in self.leaves.values())
        if not self._inference:
            return dict.fromkeys(FLOAT_DTYPES if matters else FLOAT_DTYPES[:1], "likely")
        given = self._inference.dtype
        dtypes: dict[str, Trust] = {given: "listed"}
        if matters and not self.subject.autocast:
            # Without a reference, one dtype of each width is all that can be held against another.
            for dtype in FLOAT_DTYPES if self.subject.reference else ("fp32", "bf16" if given == "fp32" else given):
                dtypes.setdefault(dtype, "guessed")
        return dtypes

    def to_device(self, name: str, value: Tensor, device: str | None = None) -> Tensor:
        """Without waiting for the copy, which would cost a turn at a GPU that all the workers share."""
        return value.to("cpu" if name in self.on_cpu else device or self.device, copy=True, non_blocking=value.is_cpu)

    def sample(self, point: Point, seed: int | None = None) -> Sample:
        """Raises whatever an `example` function does at sizes that it rules out."""
        seed = self.seed if seed is None else seed
        if self._inference and point.value_of("call") == AS_GIVEN:
            draft = self._inference.given()
        else:
            draft = self._source.draft(point.sizes, seed)
        if self.makes_up:
            draft.recipes = self.privacy.made_up(draft.recipes, point, seed)
        options = self._options.chosen(point)
        absent = [change.value for change in point.of_kind("absent")]
        edited = self._edited(draft.recipes, point, options)
        recipes = _cast({name: each for name, each in edited.items() if name not in absent}, self.leaves, point.dtype)
        args, kwargs = trees.with_each(
            Slot, lambda slot: None if slot.name in absent else slot, draft.args, draft.kwargs
        )
        only = point.value_of("only_grad")
        has_backward = self.subject.backward and point.value_of("call") != "no_grad"
        wants_grad = [name for name in recipes if has_backward and self.leaves[name].grad and only in (None, name)]
        sample = Sample(point, args, kwargs, recipes, wants_grad)
        pass_options(sample, options, self.sides, self._names)
        if self.makes_up:
            sample.args, sample.kwargs = stand_ins.replaced(lambda each: each.plain(each), (sample.args, sample.kwargs))
        else:
            sample.hidden = self.privacy.stand_ins
        sample.weights = self.sides.weights(sample.build_options, DTYPES[point.dtype])
        return sample

    def _edited(self, ordinary: dict[str, Recipe], point: Point, options: Mapping[str, Any]) -> dict[str, Recipe]:
        recipes, changes = dict(ordinary), point.of_kind("values")
        sets_ignore_index = any(change.target == keywords.IGNORE_INDEX for change in point.of_kind("option"))
        sentinel = options[keywords.IGNORE_INDEX] if sets_ignore_index else None
        if type(sentinel) is int and not any(PATTERNS[change.value].function is patterns.ignored for change in changes):
            for name in self._labels:  # or the option would change nothing
                recipes[name] = Recipe(patterns.ignored, recipes[name], *PATTERNS["some ignored"].args, sentinel)
        for change in changes:
            for name, leaf in self.leaves.items():
                if change.target in (name, EVERY_INPUT) and PATTERNS[change.value].suits(leaf):
                    args = self._pattern_args(change, leaf, point.dtype, recipes, sentinel)
                    recipes[name] = Recipe(PATTERNS[change.value].function, recipes[name], *args)
        for change in point.of_kind("layout"):
            if change.value == "broadcast":
                recipes[change.target] = Recipe(patterns.equal_rows, recipes[change.target])
        return recipes

    def _pattern_args(
        self, change: Change, leaf: Leaf, dtype: str, recipes: dict[str, Recipe], sentinel: Any
    ) -> tuple[Any, ...]:
        pattern = PATTERNS[change.value]
        args = pattern.args_for(dtype)
        if pattern.function is patterns.ignored:
            # Where several are declared, the patterns take turns at them.
            turn = [label for label, each in PATTERNS.items() if each.function is patterns.ignored].index(change.value)
            return (*args, sentinel if type(sentinel) is int else leaf.sentinels[turn % len(leaf.sentinels)])
        if pattern.function is patterns.padded:
            rows = recipes[leaf.name].make().shape[:-1]
            integers = (recipes[name] for name, other in self.leaves.items() if other.dtype in ("int32", "int64"))
            return (*args, *[recipe for recipe in integers if recipe.make().shape == rows][:1])
        return (*args, *leaf.bounds) if pattern.family == "bounds" else args


def _labels_among(leaves: Mapping[str, Leaf]) -> list[str]:
    """The indices in which a label may be ignored: not a model's tokens, nor its predictions."""
    indices = [name for name, leaf in leaves.items() if leaf.role == "index"]
    return [name for name in indices if re.search("label|target", name)] or indices[-1:]


def _cast(recipes: dict[str, Recipe], leaves: Mapping[str, Leaf], dtype: str) -> dict[str, Recipe]:
    fixed = {name: getattr(torch, leaf.dtype) for name, leaf in leaves.items() if leaf.dtype}
    return {name: Cast(recipe, fixed.get(name, DTYPES[dtype])) for name, recipe in recipes.items()}
