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
    #: The code under test.
    candidate: Ref
    #: Plain PyTorch that also works in float64.
    reference: Ref | None = None
    #: The positional arguments by name, each a shape or the keys of an input.
    inputs: dict[str, Annotated[Input, Before(_as_input, also="list")]] | None = None
    #: In place of `inputs`, a function that returns `(args, kwargs)` with fp32 CPU tensors. Its integer parameters are
    #: the sizes.
    example: Ref | None = None
    #: Keywords for candidate and reference. A list is swept, so write `[[1, 2]]` to pass one.
    options: dict[str, Any] = field(default_factory=dict)
    #: The dtypes that must work. By default fp32, bf16 and fp16 are tried, and may be refused.
    dtypes: Annotated[list[Dtype], ONE_OR_MORE] | None = None
    #: The only sizes to try, such as `{head: [64, 128]}`.
    sizes: dict[str, Annotated[list[int], ONE_OR_MORE]] = field(default_factory=dict)
    #: Whether there is a backward pass.
    backward: bool = True
    #: The backward pass is not meant to be the derivative.
    surrogate: bool = False
    #: Inputs that it may overwrite, or `grad_output`.
    in_place: Texts = field(default_factory=list)
    #: A relative error, or one per dtype, in place of the derived limit.
    tolerance: Annotated[dict[Dtype, float], Before(_for_every_dtype)] = field(default_factory=dict)
    #: Also try over 2³¹ elements. The output must be computed row by row.
    huge: bool = False
    #: Sizes at which to time both, such as `{rows: 8192}`.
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

    #: How it takes a sequence, for the checks of causality and masks.
    sequence: Timeline | None = None

    @property
    def is_described(self) -> bool:
        return bool(self.inputs or self.example)

    def check_that_it_is_described(self) -> None:
        needs_arguments = (self.reference, self.sequence, self.sizes, self.in_place, self.tolerance, self.huge)
        if self.is_described or any(needs_arguments) or self.timing is not None:
            super().check_that_it_is_described()
