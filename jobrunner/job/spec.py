"""The job file's model."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..base import limits
from ..base.quantities import seconds, tolerance

BUILTINS = {
    "env": "jobrunner.stages.env",
    "install": "jobrunner.stages.install",
    "pytest": "jobrunner.stages.suite",
    "equivalence": "jobrunner.stages.equivalence",
    "memory": "jobrunner.stages.memory",
    "train": "jobrunner.stages.train",
}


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
    known: dict[str, Annotated[str, Field(min_length=1)]] = {}


class Job(_Model):
    name: str = Field(min_length=1, max_length=100)
    description: str | None = None
    upstream: str | None = Field(None, description="Spelled as for pip, and pinned.")
    package: str | None = Field(None, description="The upstream's name on the index, so that --rev can be a release.")
    timeout: Duration | None = None
    env: Variables = {}
    secrets: Annotated[list[Variable], OneOrMore] = []
    claims: list[Claim] = []
    stages: list[Stage] = Field(min_length=1, max_length=limits.STAGES)
