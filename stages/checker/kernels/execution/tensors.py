"""The name of each tensor that a call takes or leaves."""

from dataclasses import dataclass, replace
from typing import Literal

from ..sources.inputs import GRAD_OUTPUT

# How each kind is named in results, in a title, and in a reproducer.
_FORMS = {
    "output": ("{}", "{}", "{}"),
    "input": ("{}", "the caller's {}", "given[{!r}]"),
    "written": ("{} after the call", "{} after the call", "given[{!r}]"),
    "parameter": ("parameter {}", "the parameter {}", "function.get_parameter(own({!r}))"),
    "buffer": ("buffer {}", "the buffer {}", "function.get_buffer(own({!r}))"),
    "upstream": (GRAD_OUTPUT + " of {}", "the upstream gradient", "seeds[{!r}]"),
}


@dataclass(frozen=True)
class TensorId:
    """An output's `name` is the Python that reaches it, such as `output[0]`. A `written` input is an output too."""

    kind: Literal["output", "input", "written", "parameter", "buffer", "upstream"]
    name: str
    is_gradient: bool = False

    @property
    def gradient(self) -> "TensorId":
        return replace(self, is_gradient=True)

    @property
    def leaf(self) -> "TensorId":
        return replace(self, is_gradient=False)

    def __str__(self) -> str:
        return "gradient of " * self.is_gradient + _FORMS[self.kind][0].format(self.name)

    @property
    def noun(self) -> str:
        return f"the {self}" if self.is_gradient or str(self) == "output" else _FORMS[self.kind][1].format(self.name)

    @property
    def code(self) -> str:
        if not self.is_gradient:
            return _FORMS[self.kind][2].format(self.name)
        leaf = f"leaves[{self.name!r}]" if self.kind == "input" else self.leaf.code
        return f"torch.zeros_like({leaf}) if {leaf}.grad is None else {leaf}.grad"
