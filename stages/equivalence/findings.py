"""What one case showed, and how an exception is told apart from a refusal."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["running", "passed", "wrong", "crashed", "hung", "refused", "vacuous", "not run"]
FAILURES = ("wrong", "crashed", "hung")
_DELIBERATE = (NotImplementedError, ValueError, AssertionError)
_NAMES_A_LIMIT = re.compile(
    r"contiguous|stride|layout|align|dtype|half|float16|fp16|bf16|support|not implemented|exceed", re.IGNORECASE
)


@dataclass(frozen=True)
class Finding:
    """`running` announces the aspect that a crash or a hang would now belong to."""

    aspect: str
    outcome: Outcome
    detail: str = ""
    data: dict[str, Any] = field(default_factory=dict)


def from_error(aspect: str, error: Exception, *, may_refuse: bool) -> Finding:
    """`may_refuse` is for a case whose layout or dtype the candidate need not support."""
    first, *rest = str(error).strip().splitlines() or [""]
    # Triton quotes the kernel's source, and names the cause last.
    cause = f"{first} {rest[-1].strip()}" if rest and "Compil" in type(error).__name__ else first
    text = f"{type(error).__name__}: {cause}".strip()[:300].removesuffix(":")
    is_clear = isinstance(error, _DELIBERATE) or (
        isinstance(error, RuntimeError | TypeError) and _NAMES_A_LIMIT.search(text)
    )
    is_refusal = may_refuse and is_clear and not re.search(r"CUDA error|\[CUDA\]|illegal|misaligned", text)
    return Finding(aspect, "refused" if is_refusal else "crashed", text)
