"""How a workload ended."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    """`detail` is a sentence. `hint` may explain a workload that made no call."""

    ok: bool
    detail: str
    hint: str = ""
    #: Whether all of a test suite could be imported.
    is_whole: bool = True
    notes: list[str] = field(default_factory=list)
