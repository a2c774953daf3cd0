"""The job keys of a kernel or a module. The runner imports this: no torch here."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from jobrunner.sdk.params import ONE_OR_MORE, Before, Ref, Settings, Texts

from ..checker.kernels.sources.inputs import FLOAT_DTYPES, GRAD_OUTPUT, Input, check_names, check_settings, size_names
from ..checker.language.timeline import Timeline
from ..shared.devices import Dtype


def _as_input(value: Any, _: Any) -> Any:
    if isinstance(value, list):
        return {"shape": value}
    if isinstance(value, dict) and isinstance(value.get("also"), str):
        return {**value, "also": [value["also"]]}
    return value


def _for_every_dtype(value: Any, _: Any) -> Any:
    return dict.fromkeys(FLOAT_DTYPES, value) if isinstance(value, str) else value


@dataclass(frozen=True)
class Kernel(Settings):
    candidate: Ref
    reference: Ref | None = None
    inputs: dict[str, Annotated[Input, Before(_as_input, also="list")]] | None = None
    example: Ref | None = None
    options: dict[str, Any] = field(default_factory=dict)
    dtypes: Annotated[list[Dtype], ONE_OR_MORE] | None = None
    sizes: dict[str, Annotated[list[int], ONE_OR_MORE]] = field(default_factory=dict)
    backward: bool = True
    surrogate: bool = False
    in_place: Texts = field(default_factory=list)
    tolerance: Annotated[dict[Dtype, float], Before(_for_every_dtype)] = field(default_factory=dict)
    huge: bool = False
    timing: dict[str, int] | None = None

    def __post_init__(self) -> None:
        self.check_that_it_is_described()
        check_settings(
            self.dtypes, self.sizes, self.options, {str(key): share for key, share in self.tolerance.items()}
        )
        if self.inputs:
            check_names([*self.sizes, *(self.timing or {})], size_names(self.inputs.values()), "no input has the size")
            check_names(self.in_place, [*self.inputs, GRAD_OUTPUT], "in_place: there is no input")
            for name in self.options.keys() & self.inputs.keys():
                raise ValueError(f"'{name}' is both an input and an option")

    def check_that_it_is_described(self) -> None:
        if bool(self.inputs) == bool(self.example):
            raise ValueError("describe the arguments with either `inputs` or `example`")


@dataclass(frozen=True)
class Module(Kernel):
    """A language model of transformers needs no description of its arguments, and then gets only its own relations."""

    sequence: Timeline | None = None

    @property
    def is_described(self) -> bool:
        return bool(self.inputs or self.example)

    def check_that_it_is_described(self) -> None:
        needs_arguments = (self.reference, self.sequence, self.sizes, self.in_place, self.tolerance, self.huge)
        if self.is_described or any(needs_arguments) or self.timing is not None:
            super().check_that_it_is_described()
