"""The model of results.json. Fields may be added within a version; readers keep those they do not know."""

import base64
import json
import math
import zlib
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic.json_schema import SkipJsonSchema

from ..base import causes, ranking
from ..base.text import count, some
from .inputs import Inputs
from .metrics import Chart, Metric
from .model import Model, Number, omitted
from .recipe import Recipe, StageRecipe

SCHEMA_VERSION = 1
Status = Literal[
    "ok", "incomplete", "failed", "crashed", "timeout", "interrupted", "blocked", "skipped", "pending", "running"
]
CheckState = Literal["passed", "failed", "known", "unjudged"]
FailureKind = Literal["wrong", "crashed", "hung"]
EnvironmentChange = Literal["altered", "added packages", "added files"]
Severity = Literal["wrong", "crash", "contract"]
FAILING_TESTS = ("failed", "error")
UNNAMED_TENSOR = "result"
#: Stands for whichever tensor an earlier version measured, and did not name.
UNRECORDED_TENSOR = ""
CHECKER_STAGES = ("equivalence", "scan")
CAN_NARROW = (*CHECKER_STAGES, "pytest")
_NARROWING_KEYS = {"select": "selected only {}", "only": "checked only {}", "skip": "left out {}"}
_UNPACKED_BYTES = 256 << 20


class FailingCase(Model):
    """One of the ways in which a check failed. `where` has the case's sizes and options; `fault` is a fault's key."""

    outcome: FailureKind = "wrong"
    where: dict[str, Any] = {}
    message: str = ""
    fault: str | None = None
    #: The relative error of each output or gradient that is wrong. It is infinite where no number describes it.
    errors: dict[str, Number] = {}
    #: In place of `errors`, where an earlier version did not keep one for every wrong tensor.
    some_errors: dict[str, Number] = {}
    #: The name of its type, or "fatal" for a signal or an error of the device.
    exception: str = ""
    #: The size of its errors is a matter of chance.
    erratic: bool = False

    @property
    def recorded_errors(self) -> dict[str, float]:
        return self.errors or self.some_errors


class Check(Model):
    ok: bool
    detail: str = ""
    known: str | None = omitted(None)
    kind: FailureKind | None = omitted(None)
    data: dict[str, Any] = omitted({})

    @property
    def state(self) -> CheckState:
        """A check whose cases were all refused, vacuous or not run has `ok` set, yet shows nothing."""
        if not self.ok:
            return "known" if self.known else "failed"
        return "unjudged" if self.data.get("unjudged") else "passed"

    def listed_cases(self) -> list[FailingCase]:
        """Those in `data["failures"]`. A user's stage may keep anything under that name."""
        listed = self.data.get("failures")
        if isinstance(listed, list) and all(isinstance(case, dict) and "outcome" in case for case in listed):
            with suppress(ValidationError):
                return [FailingCase(**{"message": self.detail, **case}) for case in listed]
        return []

    def failing_cases(self) -> list[FailingCase]:
        """Unless it lists them, a failing check is one case, in the words of pytest or of the user."""
        if self.ok:
            return []
        if listed := self.listed_cases():
            return listed
        outcome, exception = self.kind or self.data.get("outcome"), causes.exception_named(self.detail)
        if outcome in ("crashed", "hung"):
            return [FailingCase(outcome=outcome, message=self.detail, exception=exception)]
        return [FailingCase(message=self.detail, errors=self._own_error(), exception=exception)]

    def _own_error(self) -> dict[str, float]:
        """As in `ctx.check(name, False, error=0.02)`. NaN and infinity may have been stored as text."""
        error = self.data.get("error")
        if type(error) not in (int, float) and error not in ("NaN", "Infinity", "-Infinity"):
            return {}
        size = abs(float(str(error)))
        return {str(self.data.get("tensor", UNNAMED_TENSOR)): math.inf if math.isnan(size) else size}


class Fault(Model):
    """One cause of failing checks or tests."""

    title: str
    severity: Severity
    reach: Literal["common", "rare"] = Field(default="common", description="Whether ordinary code meets it.")
    location: str | None = Field(default=None, description="`file:line` of the library's function or kernel.")
    #: Set if it is not the library's: an exception in the job's own code, or a lack of memory.
    origin: Literal["job", "memory"] | None = omitted(None)
    checks: list[str]
    known: str | None = None
    reproducer: str | None = None
    why_no_reproducer: str = omitted("")
    key: str = Field(default="", description="The same for the same fault in another run.")
    needs: list[str] = omitted([])
    #: Those of its needs that make it rare, in words that are the same for any function.
    rare_needs: list[str] = omitted([])
    regardless: list[str] = omitted([])
    smallest: str = omitted("")
    detail: str = omitted("")
    #: Further particulars, by heading.
    evidence: dict[str, str] = omitted({})
    traceback: str = omitted("")
    #: By pattern, a `known` entry or a list of them.
    accept: dict[str, dict[str, Any] | list[dict[str, Any]]] = omitted({})
    #: Set if an earlier attempt found it. `stale` says that something has changed since.
    attempt: int | None = omitted(None)
    stale: bool = omitted(False)
    #: From the stage, for making `accept`: see `known.entries.Hints`.
    axes: SkipJsonSchema[list[str]] = Field(default=[], exclude=True)
    patterns: SkipJsonSchema[list[str]] = Field(default=[], exclude=True)
    words: SkipJsonSchema[str] = Field(default="", exclude=True)

    @property
    def rare_condition(self) -> str:
        """Empty for a common fault. Earlier versions stored only `needs`."""
        return " and ".join(self.rare_needs or self.needs) if self.reach == "rare" else ""

    @property
    def rank(self) -> tuple[int, ...]:
        """A sort key, worst first."""
        return *ranking.rank(self.severity, self.reach), bool(self.origin)


class Tests(Model):
    counts: dict[str, int] = {}
    failures: dict[str, Check] = Field(
        default={}, description="The first failing tests, those that are not `known` first."
    )
    flaky: list[str] = []
    kinds: dict[str, FailureKind] = Field(default={}, description="Every failing test that crashed or hung.")
    packed: str = Field(
        default="", description="Every test's outcome: a JSON object by test id, zlib-compressed, in base64."
    )

    def outcomes(self) -> dict[str, str]:
        """Raises ValueError if the field is damaged."""
        if not self.packed:
            return {}
        try:
            unpacked = zlib.decompressobj().decompress(base64.b64decode(self.packed), _UNPACKED_BYTES)
        except zlib.error as error:
            raise ValueError(str(error)) from None
        outcomes: dict[str, str] = json.loads(unpacked)
        return outcomes

    @staticmethod
    def pack(outcomes: dict[str, str]) -> str:
        return base64.b64encode(zlib.compress(json.dumps(outcomes, sort_keys=True).encode())).decode()


class Scope(Model):
    """How many parts the stage set out to judge, and how many of them it did."""

    planned: int
    judged: int
    unjudged: dict[str, str] = Field(default={}, description="The first of the other parts, each with the reason.")

    @property
    def shortfall(self) -> str:
        """What was not judged, in one line that gives the first reason."""
        why = next(iter(self.unjudged.values()))
        alike = [part for part, reason in self.unjudged.items() if reason == why]
        such_as = ":" if len(alike) == len(self.unjudged) else ", such as"
        return (
            f"{self.planned - self.judged:,} of {count(self.planned, 'part')} not judged{such_as} {some(alike)}: {why}"
        )


class Usage(Model):
    cpu_secs: float
    peak_rss_bytes: int = Field(description="Of the stage's largest process.")
    peak_gpu_bytes: int | None = Field(default=None, description="Above what was in use when the stage started.")


class Attempt(Model):
    """An attempt that a later one replaced. `record` is the path of its whole record."""

    attempt: int
    status: Status
    reason: str | None = None
    secs: float | None = None
    record: str
    stale_because: str | None = omitted(None)


class Record(Model):
    status: Status = "pending"
    reason: str | None = None
    #: It failed for its faults, and for no other reason.
    only_faults: bool = omitted(False)
    started: float | None = None
    secs: float | None = None
    exit_code: int | None = None
    signal: str | None = None
    stderr: str = ""
    logs: dict[str, str] = {}
    attempt: int = 0
    stale: bool = False
    stale_because: str | None = omitted(None)
    checks: dict[str, Check] = {}
    metrics: dict[str, Metric] = {}
    artifacts: list[str] = []
    faults: list[Fault] = Field(default=[], description="The causes of the failing checks and tests, worst first.")
    #: Faults of earlier attempts that this one did not get far enough to find again or to rule out.
    earlier_faults: list[Fault] = omitted([])
    scope: Scope | None = omitted(None)
    uses: str | None = omitted(None)
    tests: Tests | None = omitted(None)
    charts: dict[str, Chart] = omitted({})
    sketches: dict[str, str] = omitted({})
    info: dict[str, Any] = omitted({})
    notes: list[str] = omitted([])
    progress: dict[str, Any] = omitted({})
    stacks: str = omitted("")
    usage: Usage | None = omitted(None)
    machine: dict[str, str] = omitted({})
    compile_cache: Literal["cold", "warm"] | None = omitted(None)
    settings: dict[str, Any] = omitted({})
    fingerprint: str | None = omitted(None)
    inputs: Inputs | None = omitted(None)
    recipe: StageRecipe | None = omitted(None)
    environment_change: EnvironmentChange | None = omitted(None)
    ended_early: bool = omitted(False)
    rerun: str | None = omitted(None)
    history: list[Attempt] = omitted([])
    record_version: int = Field(default=1, description="A record without it is upgraded when the file is opened.")

    @property
    def is_acceptable(self) -> bool:
        return self.status in ("ok", "skipped")

    @property
    def went_wrong(self) -> bool:
        """It ran, and ended badly through no doing of the user's."""
        return self.status in ("failed", "crashed", "timeout")

    @property
    def needs_attention(self) -> bool:
        """It ran and is not ok, so its logs are worth a look."""
        return self.went_wrong or self.status in ("incomplete", "interrupted")

    @property
    def has_trouble_besides_faults(self) -> bool:
        """It died, or failed for another reason than its faults, so that its own stderr is the best evidence."""
        return self.needs_attention and not self.only_faults

    @property
    def fails_the_job(self) -> bool:
        return self.went_wrong or self.status == "blocked"

    @property
    def did_not_run(self) -> bool:
        return self.status in ("blocked", "skipped", "pending")

    @property
    def is_unfinished(self) -> bool:
        """The run was stopped, or is still going, before this stage had an answer."""
        return self.status in ("interrupted", "running", "pending")

    @property
    def can_be_continued(self) -> bool:
        """It was cut short, so --resume hands its artifacts to the next attempt."""
        return self.status in ("interrupted", "timeout", "crashed")

    @property
    def narrowing(self) -> list[str]:
        """What the user left out of a built-in stage, in phrases."""
        params = self.settings.get("with") if self.uses in CAN_NARROW else None
        if not isinstance(params, dict):
            return []
        phrases = [words.format(some(params[key])) for key, words in _NARROWING_KEYS.items() if params.get(key)]
        if params.get("stop_at_first_fault") and self.status == "failed":
            phrases.append("stopped at its first fault")
        return phrases

    @property
    def cases_cut(self) -> int:
        """How many cases the checker planned and did not run."""
        depth = self.info.get("depth") if self.uses in CHECKER_STAGES else None
        return depth["planned"] - depth["run"] if depth else 0

    @property
    def ran_to_its_end(self) -> bool:
        """An `incomplete` stage did not: it stopped short of what it was asked."""
        return self.status in ("ok", "failed") and not self.ended_early

    @property
    def unjudged(self) -> dict[str, str]:
        """The first of the parts that it set out to judge and did not, each with the reason."""
        return self.scope.unjudged if self.scope else {}

    @property
    def shortfall(self) -> str:
        """Those in one line, or nothing. A stage that failed may have a shortfall too."""
        return self.scope.shortfall if self.scope and self.scope.unjudged else ""

    @property
    def has_judged_all(self) -> bool:
        return self.ran_to_its_end and not self.unjudged

    @property
    def is_whole(self) -> bool:
        """Nor was anything left out or cut short, so a fault that it does not have was looked for."""
        return self.has_judged_all and not self.narrowing and not self.cases_cut

    def passing(self) -> list[str]:
        """The names of the tests and checks that passed."""
        outcomes = self.tests.outcomes() if self.tests else {}
        tests = [name for name, outcome in outcomes.items() if outcome == "passed"]
        return tests + [name for name, check in self.checks.items() if check.state == "passed"]

    @property
    def failures(self) -> dict[str, Check]:
        """The failing checks and the listed failing tests, known ones included."""
        failing = {name: check for name, check in self.checks.items() if not check.ok}
        return failing | (self.tests.failures if self.tests else {})


class UpstreamRecord(Model):
    spec: str
    version: str | None = None
    digest: str | None = Field(default=None, description="Of the source tree that was installed.")
    local_digest: str | None = Field(
        default=None, description="Of a local upstream, as it was when the last run began."
    )


class ClaimRecord(Model):
    claim: str
    claimed: str | None = None
    measured: str | None = None
    verdict: Literal["holds", "fails", "untested"]
    stage: str
    metric: str | None = omitted(None)
    min: float | None = omitted(None)
    max: float | None = omitted(None)
    checks: list[str] = omitted([])


class Results(Model):
    schema_version: int = SCHEMA_VERSION
    job: str
    description: str | None = None
    status: Literal["running", "ok", "incomplete", "failed", "interrupted"] = "running"
    sha: str | None = None
    upstream: UpstreamRecord | None = None
    started: float | None = None
    finished: float | None = None
    jobrunner: str | None = Field(default=None, description="The version that last wrote the file.")
    narrowed: list[str] = Field(default=[], description="What the user left out of the run.")
    claims: list[ClaimRecord] = []
    recipe: Recipe | None = omitted(None)
    stages: dict[str, Record] = {}
    removed_stages: dict[str, Record] = Field(default={}, description="Records of stages that the job no longer has.")

    @property
    def narrowing(self) -> list[str]:
        """As `narrowed`, also for results that were stored without it."""
        phrases = [f"{name}: {phrase}" for name, record in self.stages.items() for phrase in record.narrowing]
        left_out: dict[str, list[str]] = {}
        for name, record in self.stages.items():
            if record.status == "skipped" and not record.attempt:
                left_out.setdefault(record.reason or "left out", []).append(name)
        return phrases + [f"{some(names)}: {reason}" for reason, names in left_out.items()]
