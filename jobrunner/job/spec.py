"""The job file's model."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from ..base import limits
from ..base.quantities import seconds, tolerance
from .yamlfile import guessed

BUILTINS = {
    "env": "jobrunner.stages.env",
    "install": "jobrunner.stages.install",
    "pytest": "jobrunner.stages.suite",
    "equivalence": "jobrunner.stages.equivalence",
    "scan": "jobrunner.stages.scan",
    "diff": "jobrunner.stages.diff",
    "memory": "jobrunner.stages.memory",
    "train": "jobrunner.stages.train",
}
#: The built-in stages that run a user's command, `run`, in a `directory`.
WITH_A_COMMAND = ("scan", "diff")


def _stage_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise ValueError(f"'{name}' is not a stage name: up to 100 letters, digits, _ - and ., from a letter or digit")
    return name


def _variable(name: str) -> str:
    if not name or "=" in name or "\0" in name:
        raise ValueError("this is not the name of an environment variable")
    return name


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Duration = Annotated[float, BeforeValidator(seconds, json_schema_input_type=float | str)]
Tolerance = Annotated[float | str, BeforeValidator(tolerance)]
Variable = Annotated[str, AfterValidator(_variable)]
Variables = dict[
    Variable, Annotated[str, BeforeValidator(lambda value: value, json_schema_input_type=str | float | bool)]
]
OneOrMore = BeforeValidator(_listed, json_schema_input_type=str | list[str])


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class _Bounded(_Model):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class MetricRule(_Bounded):
    better: Literal["lower", "higher"] | None = None
    tolerance: Tolerance | None = None
    unit: str | None = None
    timing: bool | None = Field(None, description="It depends on the hardware, and is compared on samples only.")


class Claim(_Bounded):
    claim: str = Field(description="The paper's statement.")
    claimed: str | None = Field(None, description="The paper's figure, as it should be shown.")
    stage: str
    metric: str | None = None
    checks: Annotated[list[str], OneOrMore] = []

    @model_validator(mode="after")
    def _testable(self) -> Self:
        if not self.metric and not self.checks:
            raise ValueError("a claim needs a metric or checks")
        if bool(self.metric) == (self.min is None and self.max is None):
            raise ValueError("a claim's metric needs a min or a max, and a min or a max needs a metric")
        return self


def _outcome(value: Any) -> Any:
    return "wrong" if value == "failed" else value


KnownOutcome = Annotated[
    Literal["wrong", "crashed", "hung"],
    BeforeValidator(_outcome, json_schema_input_type=Literal["wrong", "failed", "crashed", "hung"]),
]


def _share(value: Any) -> float:
    try:
        amount = tolerance(value)
    except ValueError:
        raise ValueError(f"'{value}' is not a relative error; write one such as 0.001 or 0.1%") from None
    return float(amount.removesuffix("%")) / 100 if isinstance(amount, str) else amount


class Known(_Model):
    """An expected failure. It excuses only the failing cases that agree with every key given."""

    reason: str = Field(min_length=1)
    outcome: KnownOutcome | None = None
    tensor: Annotated[list[str], OneOrMore] = Field([], description="The outputs or gradients that may be wrong.")
    error: Annotated[float, BeforeValidator(_share, json_schema_input_type=float | str)] | None = Field(
        None, description="The most that each may be off, as a relative error."
    )
    where: Annotated[dict[str, Any], AfterValidator(guessed)] = Field(
        {}, description="Sizes and options of the case. A list allows any of its values."
    )
    message: str | None = Field(None, min_length=1, description="Part of the failure's message; * matches anything.")


def _known_entries(value: Any) -> Any:
    entries = value if isinstance(value, list) else [value]
    if not entries or not all(entry and isinstance(entry, str | dict) for entry in entries):
        raise ValueError("give the reason why it is expected, or {reason, outcome, tensor, error, where, message}")
    return [{"reason": entry} if isinstance(entry, str) else entry for entry in entries]


def _known_as_typed(entries: list[Known]) -> Any:
    """The shortest form that a job file could have."""
    dumped = [entry.model_dump(exclude_defaults=True) for entry in entries]
    shortest = [entry["reason"] if len(entry) == 1 else entry for entry in dumped]
    return shortest[0] if len(shortest) == 1 else shortest


KnownEntries = Annotated[
    list[Known],
    BeforeValidator(_known_entries, json_schema_input_type=str | Known | list[str | Known]),
    PlainSerializer(_known_as_typed),
]


class Stage(_Model):
    name: Annotated[str, AfterValidator(_stage_name)]
    uses: str | None = Field(None, description="A built-in stage or a Python file. Defaults to the name.")
    run: str | None = Field(None, min_length=1, description="A bash script.")
    params: dict[str, Any] = Field({}, alias="with")
    needs: Annotated[list[str], OneOrMore] = []
    required: bool = False
    timeout: Duration | None = None
    stall_timeout: Duration | None = None
    retries: int = Field(0, ge=0, le=100)
    env: Variables = {}
    metrics_from: str | None = Field(None, min_length=1)
    metrics: dict[str, Annotated[MetricRule, BeforeValidator(lambda rule: {} if rule is None else rule)]] = {}
    known: dict[str, KnownEntries] = {}


class Job(_Model):
    name: str = Field(min_length=1, max_length=100)
    description: str | None = None
    upstream: str | None = Field(None, description="Spelled as for pip, and pinned.")
    package: str | None = Field(None, description="The upstream's name on the index, so that --rev can be a release.")
    timeout: Duration | None = None
    env: Variables = {}
    secrets: Annotated[list[Variable], OneOrMore] = []
    claims: list[Claim] = []
    known: str | None = Field(None, min_length=1, description="A file of known faults, as `jobrunner accept` writes.")
    stages: list[Stage] = Field(min_length=1, max_length=limits.STAGES)
