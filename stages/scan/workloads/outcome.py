"""How a workload ended."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    """`detail` is a sentence. `hint` may explain a workload that made no call."""

    ok: bool
    detail: str
    hint: str = ""
    #: Why it may have calls that were not seen, and what would help.
    gap: str = ""
    #: The same for each test file. It is empty for a file that had its turn.
    files: dict[str, str] = field(default_factory=dict)
    #: Whether all of a test suite could be imported.
    is_importable: bool = True
    #: Of a test suite: how many tests were `found`, `run` and, of those, `skipped`.
    tests: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
