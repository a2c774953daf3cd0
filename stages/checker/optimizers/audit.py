"""What the user asked to have checked: one variant of one optimizer. Plain data, so a forking parent may hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .scenario import Scenario


@dataclass(frozen=True)
class Audit:
    """`name` is the optimizer's, and `label` ends each check's name.

    `refs` says where a reproducer finds the callables: `candidate`, and perhaps `reference`, `simulator`, `state`
    and `release`. `vary` gives values to try for an option, in place of those that the checker would choose.
    """

    name: str
    label: str
    refs: Mapping[str, str | None]
    options: Mapping[str, Any] = field(default_factory=dict)
    candidate_options: Mapping[str, Any] = field(default_factory=dict)
    simulator_options: Mapping[str, Any] = field(default_factory=dict)
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    dtype: str = "float32"
    tolerance: float | None = None
    keeps_small_updates: bool | None = None
    huge: bool = False
    device: str = "cpu"
    seed: int = 0
    #: What a reproducer must set.
    env: Mapping[str, str] = field(default_factory=dict)

    def has(self, role: str) -> bool:
        return role in self.refs

    def options_of(self, role: str, scenario: Scenario) -> dict[str, Any]:
        own = {"candidate": self.candidate_options, "simulator": self.simulator_options}.get(role, {})
        return {
            **self.options,
            **own,
            **scenario.options,
            **(scenario.candidate_options if role == "candidate" else {}),
        }
