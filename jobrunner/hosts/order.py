"""The validated audit as JSON, so that the host runs exactly what was checked here."""

import importlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from .. import __version__
from ..base import digests
from ..base.errors import UserError
from ..base.redact import Redactor
from ..job.loader import Audit, Origin, Step
from ..job.spec import Job
from ..job.writing import with_texts
from ..run.plan import Selection
from ..sdk.params import Mentions
from ..sources.upstream import Upstream

FILE_NAME = "order.json"
_SECRET_KEY = "$secret"


class Revision(BaseModel):
    """`spec`, `sha` and `digests` say what a local `upstream` was on the sender's machine."""

    upstream: dict[str, str] | None
    spec: str | None
    sha: str | None = None
    digests: tuple[str, ...] = ()
    rev: str | None
    folder: str
    command: list[str]
    #: Each stage's attempt when the job was submitted.
    attempts: dict[str, int]


class Order(BaseModel):
    version: str
    name: str
    job: dict[str, Any]
    path: str
    known_file: str | None
    steps: list[dict[str, Any]]
    revisions: list[Revision]
    only: tuple[str, ...]
    skip: tuple[str, ...]
    resume: bool
    fail_on: str
    limit: int | None

    @property
    def selection(self) -> Selection:
        return Selection(self.only, self.skip, self.resume)

    def audit(self, revision: Revision, root: Path) -> Audit:
        """`root` is where the sender's `/` is."""

        def here(path: str) -> Path:
            return root / path.lstrip("/")

        job, path = Job.model_validate(self.job), here(self.path)
        steps = tuple(
            Step(
                stage,
                step["uses"],
                step["params"],
                tuple(step["needs"]),
                step["install"],
                Mentions(
                    path.parent,
                    code=set(map(here, step["code"])),
                    files=set(map(here, step["files"])),
                    remote=set(step["remote"]),
                    working_folders=set(map(here, step["working_folders"])),
                ),
            )
            for stage, step in zip(job.stages, self.steps, strict=True)
        )
        origin = Origin(
            os.path.realpath(path.parent).removeprefix(os.path.realpath(root).rstrip("/")), revision.digests
        )
        audit = Audit(job, path, None, steps, here(self.known_file) if self.known_file else None, origin)
        fields: Any = revision.upstream
        if not fields:
            return audit
        if fields["kind"] != "local":
            return replace(audit, upstream=Upstream(**fields))

        class Moved(Upstream):
            """Keeps its name in the results, whichever folder a container unpacks it to."""

            spec: ClassVar[Any] = revision.spec

        return replace(audit, upstream=Moved(**{**fields, "location": str(here(fields["location"]))}))


def this_version() -> str:
    """With a digest of the code, since not every commit has a number of its own."""
    folders = [Path(importlib.import_module(name).__path__[0]) for name in ("jobrunner", "jobrunner.stages")]
    files = {path for folder in folders for path in folder.rglob("*.py")}
    return f"{__version__}+{digests.of_value(sorted(map(digests.of_file, files)))}"


def check_version(text: str) -> None:
    """Another version may mean other things by the same fields, or have other defaults."""
    if json.loads(text).get("version") != this_version():
        raise UserError(
            "this job was submitted by another version of jobrunner than is installed now, so it was not run; "
            "submit it again, with --resume to keep what the folder has"
        )


def described(step: Step) -> dict[str, Any]:
    return {
        "uses": step.uses,
        "params": step.params,
        "needs": step.needs,
        "install": step.install,
        "code": sorted(map(str, step.mentions.code)),
        "files": sorted(map(str, step.mentions.files)),
        "remote": sorted(step.mentions.remote),
        "working_folders": sorted(map(str, step.mentions.working_folders)),
    }


def dumps(order: Order, redactor: Redactor) -> tuple[str, dict[str, str]]:
    """The order without any text that holds a secret, and the secret variables that carry those texts."""
    variables: dict[str, str] = {}

    def withheld(text: str) -> Any:
        if redactor.text(text) == text:
            return text
        return {_SECRET_KEY: variables.setdefault(text, f"JOBRUNNER_SECRET_{len(variables)}")}

    text = json.dumps(with_texts(order.model_dump(), withheld), indent=1)
    return text, {name: value for value, name in variables.items()}


def loads(text: str) -> Order:
    """Takes the secret variables out of the environment, so that stages do not inherit them."""
    taken: dict[str, str] = {}

    def restored(mapping: dict[str, Any]) -> Any:
        if mapping.keys() != {_SECRET_KEY}:
            return mapping
        name = mapping[_SECRET_KEY]
        if name not in taken:
            taken[name] = os.environ.pop(name)
        return taken[name]

    return Order.model_validate(json.loads(text, object_hook=restored))
