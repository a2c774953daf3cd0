"""Every case that a subject could be given, and the way from one to its arguments."""

import copy
import re
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from ....internals.launches import own_kernels
from ...core.cases import Case
from ..execution.call import execute
from ..execution.variation import uses_given_values, variations_of
from ..outline import Leaf, Outline, Trust
from ..privacy import stand_ins
from ..privacy.cases import Privacy, stand_ins_of
from ..sources import described, keywords
from ..sources.described import Described, Draft, Source
from ..sources.example import Example
from ..sources.inference import Inference
from ..sources.inputs import FLOAT_DTYPES, GRAD_OUTPUT, check_names
from ..sources.options import Options, pass_options
from ..sources.sides import Sides
from ..subject import Subject, Unusable
from .arguments import Arguments
from .recipes import Cast

# Judging takes several float64 copies on the CPU, and minutes for the output layer of a language model.
_MOST_GIVEN_ELEMENTS = 1 << 24


class Space:
    """With `keeps_given`, an example call's tensors are used as they are, and no size is varied."""

    def __init__(self, subject: Subject, device: str, seed: int, *, keeps_given: bool = False) -> None:
        self.subject, self.device, self.seed = subject, device, seed
        self.sides = Sides(subject, seed)
        self.on_cpu: set[str] = set()
        self._names = list(
            subject.inputs or (subject.call.names if subject.call else ()) or self.sides.positional_names()
        )
        self._inference: Inference | None = None
        self.makes_up = False
        self._stand_ins = stand_ins_of(subject)
        self._source = self._make_source(keeps_given)
        self.privacy = Privacy(subject, self._inference, is_module=self.sides.are_modules)
        self.leaves = self._source.shapes.leaves
        check_names(subject.in_place, [*self.leaves, GRAD_OUTPUT], "in_place: there is no input")
        if not self.leaves:
            raise Unusable("the arguments hold no tensor")
        self.options = self._make_options()
        self.labels = _labels_among(self.leaves)
        self.ignore_option, ignored = self.options.ignore_index()
        if ignored is not None:
            for name in self.labels:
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
            return described.from_inputs(subject.inputs, subject.sizes)
        if subject.example is not None:
            check_names(subject.sizes, list(keywords.parameters(subject.example)), "the example has no parameter")
            return Example(subject.example, self._names, subject.sizes)
        assert subject.call
        self._inference = Inference(subject.call, self._names, self._vet if subject.reference else None, keeps_given)
        self.on_cpu = set(subject.call.on_cpu)
        if subject.call.leaves_cpu_tensors:
            self.on_cpu |= {name for name, tensor in self._inference.tensors.items() if tensor.is_cpu}
        source = self._inference.source()
        sizes = source.shapes.sizes
        check_names(subject.sizes, list(sizes), "no size was inferred that is named")
        for name, listed in subject.sizes.items():
            sizes[name] = replace(sizes[name], default=described.plainest(listed), listed=tuple(listed))
        return source

    def _vet(self, source: Described, sizes: dict[str, int]) -> int | None:
        """Tries the reference's forward pass, in the dtype that was given."""
        assert self._inference
        case, draft = Case(self._inference.dtype), source.draft(sizes, self.seed)
        arguments = Arguments(case, self.seed, draft.args, draft.kwargs, draft.recipes)
        arguments.options = {name: values[0] for name, values in self.subject.listed_options().items()}
        try:
            call = execute(self, "reference", self._finished(arguments, source.shapes.leaves), with_backward=False)
        except Exception:
            return None
        return sum(value.numel() for value in call.values.values())

    def _make_options(self) -> Options:
        source = self._source
        if isinstance(source, Described):  # its integers that follow a size are no options
            return Options(self.subject, self.sides, source.args, source.kwargs, self._names)
        draft = source.draft({name: size.default for name, size in source.shapes.sizes.items()}, self.seed)
        return Options(self.subject, self.sides, draft.args, draft.kwargs, self._names)

    def _make_outline(self) -> Outline:
        subject, source = self.subject, self._source
        if unvaried := self.options.unvaried():
            source.shapes.gaps.append(f"these arguments were never varied: {', '.join(unvaried)}")
        source.shapes.gaps += self._unvaried_values()
        given = self._inference.tensors.values() if self._inference else ()
        can_afford_given = sum(tensor.numel() for tensor in given) <= _MOST_GIVEN_ELEMENTS
        if not can_afford_given:
            source.shapes.gaps.append("the example was too large to be judged at its own sizes")
        return Outline(
            source.shapes,
            self.options.described,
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
            scalars=self.options.spellings(),
            can_afford_given=can_afford_given,
            autocast=subject.autocast,
            own_kernels=tuple(sorted(own_kernels(self.sides.instances[-1]))),
            is_plain_torch=subject.is_plain_torch,
        )

    def _unvaried_values(self) -> list[str]:
        data = [leaf for leaf in self.leaves.values() if leaf.role == "data" and not leaf.bounds]
        names = [leaf.name for leaf in data if not (self.subject.reference and (leaf.free or leaf.open))]
        return [f"large, small and shifted values were not tried for {', '.join(names)}"] if names else []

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
            # Plain torch takes 16 bits without being meant for them, and meets them under autocast anyway.
            narrow = "bf16" if given == "fp32" and not self.subject.is_plain_torch else given
            for dtype in FLOAT_DTYPES if self.subject.reference else ("fp32", narrow):
                dtypes.setdefault(dtype, "guessed")
        return dtypes

    def to_device(self, name: str, value: Tensor, device: str | None = None) -> Tensor:
        """Without waiting for the copy, which would cost a turn at a GPU that all the workers share."""
        return value.to("cpu" if name in self.on_cpu else device or self.device, copy=True, non_blocking=value.is_cpu)

    def arguments(self, case: Case, seed: int | None = None) -> Arguments:
        """Raises whatever an `example` function does at sizes that it rules out."""
        seed = self.seed if seed is None else seed
        draft = self._draft(case, seed)
        arguments = Arguments(case, seed, draft.args, draft.kwargs, draft.recipes, options=dict(self.options.plain))
        arguments.trains_parameters = self.subject.backward
        arguments.wants_grad = [name for name in draft.recipes if self.subject.backward and self.leaves[name].grad]
        arguments.autocast = self.subject.autocast
        for variation in variations_of(case):
            variation.edit(arguments, self)
        return self._finished(arguments, self.leaves)

    def _draft(self, case: Case, seed: int) -> Draft:
        inference = self._inference
        draft = inference.given() if inference and uses_given_values(case) else self._source.draft(case.sizes, seed)
        if self.makes_up:
            draft.recipes = self.privacy.made_up(draft.recipes, case.sizes, seed)
        return draft

    def _finished(self, arguments: Arguments, leaves: Mapping[str, Leaf]) -> Arguments:
        fixed = {name: getattr(torch, leaf.dtype) for name, leaf in leaves.items() if leaf.dtype}
        recipes = arguments.recipes.items()
        arguments.recipes = {name: Cast(recipe, fixed.get(name, arguments.dtype)) for name, recipe in recipes}
        pass_options(arguments, self.sides, self._names)
        if self.makes_up:
            passed = stand_ins.replaced(lambda each: each.plain(each), (arguments.args, arguments.kwargs))
            arguments.args, arguments.kwargs = passed
        else:
            arguments.hidden = self._stand_ins
        arguments.weights = self.sides.weights(arguments.build_options, arguments.dtype)
        return arguments


def _labels_among(leaves: Mapping[str, Leaf]) -> list[str]:
    """The indices in which a label may be ignored: not a model's tokens, nor its predictions."""
    indices = [name for name, leaf in leaves.items() if leaf.role == "index"]
    return [name for name in indices if re.search("label|target", name)] or indices[-1:]
