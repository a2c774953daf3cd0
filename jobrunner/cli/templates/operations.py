"""The operations that the template for kernels knows by name, and how to call them."""

from dataclasses import dataclass

_MATRIX, _ROW = "[rows, width]", "[width]"
_X = r"_?(x|a|inp|input|inputs|hidden_states|logits|tensor)"
_WEIGHT, _BIAS, _EPS = r"w|weight|gamma|scale", r"b|bias|beta", r"eps|epsilon|variance_epsilon"


@dataclass(frozen=True)
class Operation:
    #: A pattern for a library's name for it, in small letters and without underscores.
    spelled: str
    #: By name, each tensor's description in the job, and a pattern for a library's name for it.
    inputs: dict[str, tuple[str, str]]
    #: An expression. None if the name does not settle the formula.
    reference: str | None
    has_eps: bool = False

    @property
    def values(self) -> dict[str, str]:
        """What the adapter passes, by a pattern for the argument's name."""
        tensors = {pattern: name for name, (_, pattern) in self.inputs.items()}
        return tensors | ({_EPS: "eps"} if self.has_eps else {})


def elementwise(spelled: str, reference: str | None) -> Operation:
    return Operation(spelled, {"x": (_MATRIX, _X)}, reference)


_GATED = {"gate": (_MATRIX, r"a|x|x1|gate"), "up": (_MATRIX, r"b|y|x2|up")}
OPERATIONS = {
    "rms_norm": Operation(
        "rmsnorm",
        {"x": (_MATRIX, _X), "weight": (_ROW, _WEIGHT)},
        "functional.rms_norm(x, x.shape[-1:], weight, eps)",
        has_eps=True,
    ),
    "layer_norm": Operation(
        "layernorm",
        {"x": (_MATRIX, _X), "weight": (_ROW, _WEIGHT), "bias": (_ROW, _BIAS)},
        "functional.layer_norm(x, x.shape[-1:], weight, bias, eps)",
        has_eps=True,
    ),
    "softmax": elementwise("softmax", "x.softmax(-1)"),
    "log_softmax": elementwise("logsoftmax", "x.log_softmax(-1)"),
    "cross_entropy": Operation(
        "crossentropy(loss)?",
        {"logits": ("[rows, classes]", _X), "target": ("{shape: [rows], below: classes}", r"targets?|labels?")},
        "functional.cross_entropy(logits, target, reduction='none')",
    ),
    "swiglu": Operation("swiglu|silumul", _GATED, "functional.silu(gate) * up"),
    "geglu": Operation("geglu|gelumul", _GATED, None),
    "silu": elementwise("silu|swish", "functional.silu(x)"),
    "relu": elementwise("relu", "x.relu()"),
    "sigmoid": elementwise("sigmoid", "x.sigmoid()"),
    "gelu": elementwise("gelu", None),
    "matmul": Operation("matmul|mm", {"a": ("[rows, inner]", _X), "b": ("[inner, width]", "b|y|other")}, "a @ b"),
}
#: What is passed for these arguments, whatever the operation.
SETTINGS = {r"dim|axis": "-1", r"normalized_shape": "x.shape[-1:]", r"in_?place": "False", r"reduction": "'none'"}
