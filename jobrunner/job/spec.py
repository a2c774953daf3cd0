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
    min: float | None = Field(None, description="The metric's lower bound.")
    max: float | None = Field(None, description="The metric's upper bound.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class MetricRule(_Bounded):
    better: Literal["lower", "higher"] | None = Field(None, description="The good direction, for `compare`.")
    tolerance: Tolerance | None = Field(None, description="How far it may move the other way: `1%` or `0.05`.")
    unit: str | None = Field(None, description="Shown in reports.")
    timing: bool | None = Field(None, description="Treat it as a timing, compared by its samples.")


class Claim(_Bounded):
    claim: str = Field(description="The paper's statement.")
    claimed: str | None = Field(None, description="The paper's figure, shown beside the measured one.")
    stage: str = Field(description="The stage that gives the evidence.")
    metric: str | None = Field(None, description="A metric of that stage.")
    checks: Annotated[list[str], OneOrMore] = Field([], description="Patterns of checks or tests that must pass.")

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

    reason: str = Field(min_length=1, description="Shown beside the failure.")
    outcome: KnownOutcome | None = Field(None, description="How it may fail.")
    tensor: Annotated[list[str], OneOrMore] = Field([], description="What may be wrong, such as `gradient of x`.")
    error: Annotated[float, BeforeValidator(_share, json_schema_input_type=float | str)] | None = Field(
        None, description="The largest relative error: `0.001` or `0.1%`."
    )
    where: Annotated[dict[str, Any], AfterValidator(guessed)] = Field(
        {}, description="Conditions of the case. A list allows any of its values."
    )
    message: str | None = Field(None, min_length=1, description="Part of the failure's message; `*` matches anything.")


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
    name: Annotated[str, AfterValidator(_stage_name)] = Field(description="Letters, digits, `_`, `-` and `.`.")
    uses: str | None = Field(None, description="A built-in stage or a Python file; by default the name.")
    run: str | None = Field(None, min_length=1, description="A bash script, in place of `uses`.")
    params: dict[str, Any] = Field({}, alias="with", description="The stage's parameters.")
    needs: Annotated[list[str], OneOrMore] = Field([], description="Earlier stages that must be `ok`.")
    required: bool = Field(False, description="Exit 3 if this stage is not `ok`.")
    timeout: Duration | None = Field(None, description="The time limit of each attempt.")
    stall_timeout: Duration | None = Field(None, description="Stop it after this long without output or progress.")
    retries: int = Field(0, ge=0, le=100, description="More attempts to make while it is not `ok`.")
    env: Variables = Field({}, description="Environment variables, which override the job's.")
    metrics_from: str | None = Field(
        None, min_length=1, description="Read the JSON that follows this text on stdout as metrics."
    )
    metrics: dict[str, Annotated[MetricRule, BeforeValidator(lambda rule: {} if rule is None else rule)]] = Field(
        {}, description="Rules for metrics, by name or pattern."
    )
    known: dict[str, KnownEntries] = Field({}, description="Expected failures, by pattern.")


class Job(_Model):
    name: str = Field(min_length=1, max_length=100, description="Names the reports and the default results folder.")
    description: str | None = Field(None, description="Shown in reports.")
    upstream: str | None = Field(None, description="The library to audit, spelled as for pip and pinned.")
    package: str | None = Field(None, description="Its name on the index, so that `--rev` can name a release.")
    timeout: Duration | None = Field(None, description="The time limit of the whole job.")
    env: Variables = Field({}, description="Environment variables for every stage.")
    secrets: Annotated[list[Variable], OneOrMore] = Field(
        [], description="Variables whose values are kept out of results."
    )
    claims: list[Claim] = Field([], description="Statements to test.")
    known: str | None = Field(None, min_length=1, description="A file of known faults.")
    stages: list[Stage] = Field(
        min_length=1, max_length=limits.STAGES, description="The stages, in the order that they run."
    )
