"""The candidate and the reference as things to call, whether they are functions, modules or factories of modules."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from . import keywords, modules
from .point import OTHER_MODE
from .sample import Sample
from .subject import Subject

Side = Literal["candidate", "reference"]


class Sides:
    """Each list here has the reference first, if there is one, and the candidate last."""

    def __init__(self, subject: Subject, device: str, seed: int) -> None:
        self.subject, self.device, self.seed = subject, device, seed
        self._given = [side for side in (subject.reference, subject.candidate) if side is not None]
        self.are_modules = subject.builds_modules or all(isinstance(side, nn.Module) for side in self._given)
        self.factories = self._given if subject.builds_modules else []
        self._references: dict[str, tuple[nn.Module, dict[str, Tensor]]] = {}
        self.instances: list[Any] = self._given
        if self.are_modules:
            listed = subject.listed_options().items()
            options = {name: values[0] for name, values in listed if self.is_for_factory(name)}
            built = [self._reference(options)[0], modules.build(subject.candidate, options, seed)]
            self.instances = built[-len(self._given) :]
        self.functions = [_forward_of(instance) for instance in self.instances]

    def is_for_factory(self, option: str) -> bool:
        return bool(self.factories) and all(option in keywords.parameters(factory) for factory in self.factories)

    def positional_names(self) -> list[str]:
        signatures = [keywords.parameters(function).values() for function in reversed(self.functions)]
        named = [[each.name for each in signature if each.kind != each.KEYWORD_ONLY] for signature in signatures]
        return max(named, key=len)

    def _reference(self, options: Mapping[str, Any]) -> tuple[nn.Module, dict[str, Tensor]]:
        """It is built first, and only copied later: a candidate's factory may patch its classes."""
        key = repr(sorted(options.items()))
        if key not in self._references:
            reference = modules.build(self._given[0], options, self.seed)
            candidate = modules.build(self.subject.candidate, options, self.seed)
            self._references[key] = reference, modules.shared_weights(reference, candidate, self.seed)
        return self._references[key]

    def weights(self, options: Mapping[str, Any], dtype: torch.dtype) -> dict[str, Tensor]:
        shared = self._reference(options)[1] if self.are_modules else {}
        return {name: value.to(dtype) if value.is_floating_point() else value for name, value in shared.items()}

    def function(
        self, side: Side, sample: Sample, dtype: torch.dtype, weights: dict[str, Tensor], device: str | None = None
    ) -> Callable[..., Any]:
        """Without a reference, the candidate stands in for it."""
        is_reference = side == "reference" and self.subject.reference is not None
        if not self.are_modules:
            return self._given[0] if is_reference else self.subject.candidate
        if is_reference:
            module = copy.deepcopy(self._reference(sample.build_options)[0])
        else:
            module = modules.build(self.subject.candidate, sample.build_options, self.seed)
        if sample.point.value_of("call") == OTHER_MODE:
            module.train(not module.training)
        return modules.load(module, weights, dtype, device or self.device)


def _forward_of(instance: Any) -> Callable[..., Any]:
    instance = getattr(instance, "_orig_mod", instance)
    return instance.forward if isinstance(instance, nn.Module) else instance
