"""From a job's name or path, and the command line's overrides, to a validated audit."""

import dataclasses
import importlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..base import limits
from ..base.errors import UserError, suggest
from ..sdk.params import Mentions
from ..sources import upstream
from ..sources.upstream import Upstream
from . import known_file, overrides, yamlfile
from .problems import Problems
from .spec import BUILTINS, Job, Stage


@dataclass(frozen=True)
class Step:
    """A stage, ready to run. `uses` is None for a `run:` stage; `needs` includes the install before it."""

    stage: Stage
    uses: str | None
    params: dict[str, Any]
    needs: tuple[str, ...]
    install: str | None
    mentions: Mentions

    @property
    def name(self) -> str:
        return self.stage.name

    @property
    def is_builtin(self) -> bool:
        return self.uses in BUILTINS


class Origin(NamedTuple):
    """Of a job that runs on a copy of its files: its own folder, and the digests of its local upstream there."""

    folder: str
    digests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Audit:
    job: Job
    path: Path
    upstream: Upstream | None
    steps: tuple[Step, ...]
    #: Its entries are among those of the stages.
    known_file: Path | None = None
    origin: Origin | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent


class _Body(NamedTuple):
    """What a stage runs, as far as it could be read."""

    uses: str | None
    params: dict[str, Any]
    mentions: Mentions


def shipped_jobs() -> dict[str, Path]:
    folder = Path(importlib.import_module("jobrunner.jobs").__path__[0])
    return {path.parent.name: path for path in sorted(folder.glob("*/job.yaml"))}


def find_job(source: str) -> Path:
    path = Path(source)
    for candidate in (path, shipped_jobs().get(source), path / "job.yaml"):
        if candidate and candidate.exists() and not candidate.is_dir():
            return candidate.absolute()
    raise UserError(f"{source}: no such job file or shipped job; {suggest(source, shipped_jobs())}")


def load(
    source: str, assignments: Sequence[str] = (), upstream_spec: str | None = None, rev: str | None = None
) -> Audit:
    """Raises UserError with every problem found. Runs none of the job's code."""
    path = find_job(source)
    shown = source if Path(source).absolute() == path else str(path)
    document, unreadable = _read(path, shown)
    for assignment in assignments:
        document = overrides.apply(document, assignment)
    problems = Problems(shown, document)
    for error in unreadable:
        problems.at(error.line or 1, str(error))
    raw_stages = document.get("stages")
    if isinstance(raw_stages, list) and len(raw_stages) > limits.STAGES:
        problems.add(["stages"], f"more than {limits.STAGES} stages")
        problems.raise_any()
    try:
        job = Job.model_validate(_without_empty_keys(document))
    except ValidationError as error:
        problems.add_invalid([], Job, error)
    # These read the raw data, so that they are reported together with the model's own errors.
    stages = yamlfile.mappings_in(raw_stages)
    _check_names(stages, document.get("claims"), problems)
    bodies = {index: _body(index, raw, path.parent, problems) for index, raw in stages.items()}
    installs = [index for index, body in bodies.items() if body.uses == "install" and not _own_upstream(stages[index])]
    if installs and not (upstream_spec or document.get("upstream")):
        problems.add(["stages", installs[0]], "an install stage needs the job's `upstream`, or --upstream")
    pinned = _upstream(document, path.parent, upstream_spec, rev, problems)
    known = _known_file(document, path.parent, problems)
    problems.raise_any()
    if known:
        job = _with_known(job, known_file.read(known))
    return Audit(job, path, pinned, _steps(job, bodies.values()), known)


def _own_upstream(raw_stage: dict[str, Any]) -> Any:
    given = raw_stage.get("with")
    return given.get("upstream") if isinstance(given, dict) else None


def _steps(job: Job, bodies: Iterable[_Body]) -> tuple[Step, ...]:
    steps, install = [], None
    for stage, (uses, params, mentions) in zip(job.stages, bodies, strict=True):
        listed = [install, *stage.needs] if install else stage.needs
        needs = tuple(dict.fromkeys(listed))
        steps.append(Step(stage, uses, params, needs, None if uses == "install" else install, mentions))
        if uses == "install":
            install = stage.name
    return tuple(steps)


def _read(path: Path, shown: str) -> tuple[yamlfile.Mapping, list[yamlfile.YamlError]]:
    document, problems = yamlfile.read(path, shown)
    if not isinstance(document, yamlfile.Mapping):
        found = "the file is empty" if document is None else "this is not a job"
        raise UserError(f"{shown}:1: {found}; a job has `name:` and `stages:` (`jobrunner init` writes one)")
    return document, problems


def _known_file(document: dict[str, Any], folder: Path, problems: Problems) -> Path | None:
    given = document.get("known")
    if not isinstance(given, str) or not given:
        return None
    path = Path(given).absolute() if getattr(given, "from_command_line", False) else folder / given
    if not os.path.isfile(path):
        problems.add(["known"], f"there is no file {path}; `jobrunner accept` writes one, and it may be empty")
    return path


def _with_known(job: Job, by_stage: known_file.ByStage) -> Job:
    """The file may serve other jobs too, so it can name stages that this one lacks."""
    stages = []
    for stage in job.stages:
        known = dict(stage.known)
        for pattern, entries in by_stage.get(stage.name, {}).items():
            known[pattern] = [*known.get(pattern, []), *entries]
        stages.append(stage.model_copy(update={"known": known}))
    return job.model_copy(update={"stages": stages})


def _without_empty_keys(document: dict[str, Any]) -> dict[str, Any]:
    """`with:` over commented-out lines means no parameters, and `x-` keys only hold anchors."""

    def filled(mapping: Any, optional: tuple[str, ...]) -> Any:
        if not isinstance(mapping, dict):
            return mapping
        return {key: value for key, value in mapping.items() if value is not None or key not in optional}

    job = filled(document, ("env", "secrets", "claims"))
    job = {key: value for key, value in job.items() if not key.startswith("x-")}
    if isinstance(job.get("stages"), list):
        job["stages"] = [filled(stage, ("with", "env", "needs", "metrics", "known")) for stage in job["stages"]]
    return job


def _check_names(stages: dict[int, dict[str, Any]], claims: Any, problems: Problems) -> None:
    names = dict.fromkeys(str(raw.get("name")) for raw in stages.values())
    earlier: set[str] = set()
    for index, raw in stages.items():
        for need in _raw_needs(raw):
            if need not in earlier:
                why = "stages run in the order listed, so it must come first" if need in names else suggest(need, names)
                problems.add(["stages", index, "needs"], f"'{need}' is not an earlier stage; {why}")
        name = raw.get("name")
        if isinstance(name, str):
            if name in earlier:
                problems.add(["stages", index, "name"], f"a second stage is named '{name}'")
            earlier.add(name)
    for index, claim in yamlfile.mappings_in(claims).items():
        stage = claim.get("stage")
        if isinstance(stage, str) and stage not in names:
            problems.add(["claims", index, "stage"], f"there is no stage '{stage}'; {suggest(stage, names)}")


def _raw_needs(stage: dict[str, Any]) -> list[str]:
    needs = stage.get("needs")
    if isinstance(needs, list):
        return [str(need) for need in needs]
    return [needs] if isinstance(needs, str) else []


def _body(index: int, raw: dict[str, Any], folder: Path, problems: Problems) -> _Body:
    place: list[str | int] = ["stages", index]
    mentions, given = Mentions(folder), raw.get("with") or {}
    if "run" in raw:
        if raw["run"] is None or not str(raw["run"]).strip():
            problems.add([*place, "run"], "the command is empty")
        for key in ("uses", "with"):
            if raw.get(key):
                problems.add([*place, key], f"a stage has either `run` or `{key}`, not both")
        return _Body(None, {}, mentions)
    uses = raw.get("uses") or raw.get("name")
    if not isinstance(uses, str) or not isinstance(given, dict):
        return _Body(None, {}, mentions)
    if uses.endswith(".py"):
        file = Path(uses).absolute() if getattr(uses, "from_command_line", False) else Path(uses)
        if not (folder / file).is_file():
            problems.add([*place, "uses"], f"there is no file {folder / file}")
        mentions.code.add(folder / file)
        return _Body(str(file), yamlfile.guessed(given), mentions)
    if uses not in BUILTINS:
        hint = "" if raw.get("uses") else ", and this one has no `run` or `uses`"
        problems.add([*place, "uses"], f"'{uses}' is not a built-in stage{hint}; {suggest(uses, BUILTINS)}")
        return _Body(None, {}, mentions)
    model = params_model(uses)
    try:
        params = TypeAdapter(model).validate_python(given, context=mentions)
    except ValidationError as error:
        problems.add_invalid([*place, "with"], model, error)
        return _Body(str(uses), {}, mentions)
    return _Body(str(uses), _as_json(params), mentions)


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, list | tuple) else yamlfile.guessed(value)


def params_model(builtin: str) -> Any:
    return importlib.import_module(BUILTINS[builtin]).Params


def _upstream(
    document: dict[str, Any], folder: Path, spec: str | None, rev: str | None, problems: Problems
) -> Upstream | None:
    """`spec` and `rev` are the values of --upstream and --rev."""
    in_file = document.get("upstream")
    pinned, package = None, None
    if spec is not None:
        try:
            pinned = upstream.parse(spec, Path.cwd())
        except ValueError as error:
            problems.at("--upstream", str(error))
    elif isinstance(in_file, str):
        package = str(document["package"]) if document.get("package") else None
        start = Path.cwd() if getattr(in_file, "from_command_line", False) else folder
        try:
            pinned = upstream.parse(in_file, start)
        except ValueError as error:
            problems.add(["upstream"], str(error))
    elif rev is not None:
        problems.at("--rev", "the job has no upstream to pin")
    if pinned is None or rev is None:
        return pinned
    try:
        return pinned.at(rev, package)
    except ValueError as error:
        problems.at("--rev", str(error))
        return None
