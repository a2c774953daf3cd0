"""From a results folder to an audit that is ready to run, or to a list of all that is missing."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from ..base.errors import UserError
from ..base.text import count, some
from ..job import loader, writing, yamlfile
from ..job.loader import Audit, Step
from ..records.recipe import JOB_FILE, UsedFile
from ..run.plan import Selection
from . import finding, secrets
from .received import Received
from .workplace import Workplace

_LISTED_PROBLEMS = 20
_COPY_AGAIN = "copy the whole results folder again"


@dataclass(frozen=True)
class Supplies:
    """What the user gave with --file, --upstream and --set."""

    files: Sequence[Path] = ()
    upstreams: Sequence[str] = ()
    assignments: Sequence[str] = ()


@dataclass
class Prepared:
    """`found` has, by its name in the results, where each file that was not kept is on this machine."""

    audit: Audit
    stages: list[str]
    found: dict[str, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Preparation:
    def __init__(self, received: Received, supplies: Supplies, workplace: Workplace) -> None:
        self._received, self._recipe = received, received.recipe
        self._supplies, self._workplace = supplies, workplace
        self._problems: list[str] = []

    def prepare(self, only: Sequence[str]) -> Prepared:
        """Raises UserError. Runs none of the job's code."""
        audit, found, offers = self._open()
        Selection(only=tuple(only)).check(audit.steps)
        prepared = Prepared(audit, self._received.stages_to_run(audit.steps, only), found)
        self._prepare_stages(prepared, offers)
        self._raise_any()
        return prepared

    def prepare_reproducer(self, stage: str) -> tuple[Audit, Step]:
        """Only the stage's code is needed, and what its install stage needs if that has to run again."""
        audit, found, offers = self._open()
        step = next((step for step in audit.steps if step.name == stage), None)
        if step is None:
            raise UserError(f"{self._received.folder / JOB_FILE} no longer has the stage {stage}")
        if step.install and not self._received.environment_here(step.install):
            self._prepare_stages(Prepared(audit, [step.install], found), offers)
        else:
            self._problems.clear()  # they are about finding the upstream
        self._place(self._received.code_of(stage), ())
        self._raise_any()
        return audit, step

    def _open(self) -> tuple[Audit, dict[str, Path], list[Path]]:
        """The job, where its own files were found, and the places in which to look for others."""
        text = b""
        with self._noting(_COPY_AGAIN):
            text = self._received.kept(JOB_FILE, self._recipe.digest)
        # An install stage may have a local upstream of its own, for which --upstream serves too.
        upstreams = {Path(spec).resolve(): spec for spec in self._supplies.upstreams}
        offers = [*self._supplies.files, *upstreams]
        found = self._place(self._recipe.files, offers)
        self._raise_any()
        audit = self._load(text, [spec for path, spec in upstreams.items() if path not in found.values()])
        # A path that --set gives in place of the old one must have the same content.
        named = [path for step in audit.steps for path in step.mentions.files]
        offers += [path for path in named if not path.is_relative_to(self._workplace.root)]
        return audit, found, offers

    def _prepare_stages(self, prepared: Prepared, offers: Sequence[Path]) -> None:
        for stage in prepared.stages:
            self._prepare_stage(stage, offers, prepared)
        given = [assignment.partition("=")[0] for assignment in self._supplies.assignments]
        prepared.notes += [f"--set gives {some(given, 8)}"] if given else []
        self._problems += secrets.lacking(self._received, prepared.audit, prepared.stages, given)

    @contextmanager
    def _noting(self, remedy: str = "") -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            self._problems.append("; ".join(filter(None, [str(error), remedy])))

    def _raise_any(self) -> None:
        problems = list(dict.fromkeys(self._problems))
        lines = [f"{self._received.folder} cannot be reproduced yet, and nothing ran:", *problems[:_LISTED_PROBLEMS]]
        if more := len(problems[_LISTED_PROBLEMS:]):
            lines.append(f"and {count(more, 'more problem')}; --file also takes a folder to look in")
        if problems:
            raise UserError("\n  ".join(lines))

    def _place(self, files: Mapping[str, UsedFile], offers: Sequence[Path]) -> dict[str, Path]:
        """Returns where those were found that the results do not hold."""
        found = {}
        for name, used in files.items():
            address = self._recipe.address(name)
            with self._noting(_COPY_AGAIN if used.kind == "code" else ""):
                if used.kind == "code":
                    content = self._received.kept(used.kept_as, used.digest)
                    self._workplace.write(address, content, is_executable=used.is_executable)
                    continue
                try:
                    found[name] = finding.file(address, used, offers)
                except ValueError:
                    if used.is_doubtful:
                        continue
                    raise
                bring = {"group": self._workplace.bring_group, "project": self._workplace.bring_project}
                bring.get(used.kind, self._workplace.bring_file)(address, found[name])
        return found

    def _load(self, text: bytes, upstreams: Sequence[str]) -> Audit:
        try:
            job, _ = yamlfile.parse(text)
            recorded = job.pop("upstream", None)
        except (yamlfile.YamlError, TypeError, AttributeError):
            raise UserError(f"{self._received.folder / JOB_FILE} is not a job; {_COPY_AGAIN}") from None
        moved = self._workplace.mover(self._addresses())
        job = writing.with_texts(job, moved)
        assignments = [*self._recorded_settings(job), *secrets.exported(self._recipe), *self._supplies.assignments]
        path = self._workplace.write(self._recipe.address("as-run.yaml"), yamlfile.dump(job).encode())
        return loader.load(str(path), assignments, recorded and self._upstream(recorded, upstreams))

    def _addresses(self) -> set[str]:
        names = {".", *self._recipe.files}
        for recipe in map(self._received.of_stage, self._received.results.stages):
            names |= {*recipe.files, *recipe.made, *recipe.folders, *recipe.python_path}
        return set(map(self._recipe.address, names))

    def _upstream(self, recorded: str, given: Sequence[str]) -> str:
        spec, extras = writing.without_extras(recorded)
        upstream = self._received.results.upstream
        digests = [*self._recipe.upstreams.get(spec, []), *([upstream.digest] if upstream and upstream.digest else [])]
        with self._noting():
            return writing.with_extras(finding.upstream_spec(spec, digests, given), extras)
        return str(self._workplace.root)  # so that the job opens, and what else it lacks is named too

    def _recorded_settings(self, job: dict[str, Any]) -> Iterator[str]:
        """As for --set: each install's lock, and what each stage inherited."""
        for stage in yamlfile.mappings_in(job.get("stages")).values():
            name = str(stage.get("name"))
            recipe = self._received.of_stage(name)
            if locks := [str(self._workplace.path(self._lock(each))) for each in recipe.locks]:
                yield f"{name}.with.lock={json.dumps(locks)}"
            given = dict(recipe.variables)
            if recipe.python_path and not any("PYTHONPATH" in (part.get("env") or ()) for part in (job, stage)):
                folders = [str(self._workplace.path(self._recipe.address(each))) for each in recipe.python_path]
                given["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
            yield from (f"{name}.env.{variable}={json.dumps(value)}" for variable, value in given.items())

    def _lock(self, name: str) -> str:
        return self._recipe.address(f"/.locks/{name}")

    def _prepare_stage(self, stage: str, offers: Sequence[Path], prepared: Prepared) -> None:
        record, recipe = self._received.results.stages[stage], self._received.of_stage(stage)
        if record.stale or (record.started and not record.recipe):
            why = "is stale, so the job that the folder holds is not the one that made it"
            why = why if record.stale else "lacks the list of the files that it used"
            self._problems.append(f"the record of {stage} {why}; run it again with --resume, or name others in --only")
            return
        needed = {name: used for name, used in recipe.files.items() if not self._received.maker_of(name, stage)}
        found = self._place(needed, offers)
        prepared.found |= found
        for name, used in needed.items():
            if used.is_doubtful and name not in found:
                prepared.notes.append(f"{stage} may have read {self._recipe.address(name)}; --file PATH supplies it")
        (step,) = (step for step in prepared.audit.steps if step.name == stage)
        self._require_what_is_scanned(step)
        with self._noting(_COPY_AGAIN):
            for name, digest in recipe.locks.items():
                self._workplace.write(self._lock(name), self._received.kept(name, digest))
            if step.uses == "install" and record.status == "ok" and not recipe.locks:
                raise ValueError(f"{stage} has no lock")
            for name in recipe.folders:
                self._workplace.make_folder(self._recipe.address(name))
        for side in ("a", "b") if step.uses == "diff" else ():
            with self._noting(f"give one like it with --set {stage}.with.{side}.venv=/PATH"):
                self._link_environment(step.params[side]["venv"], prepared)

    def _link_environment(self, venv: str | None, prepared: Prepared) -> None:
        """A side of a diff may be the user's own virtual environment."""
        if venv is None:
            return
        address = self._recipe.address(venv)
        if not os.path.isfile(f"{address}/pyvenv.cfg"):
            raise ValueError(f"the virtual environment {address} is missing")
        self._workplace.link(address, Path(address))
        prepared.notes.append(f"what is installed in {address} is not locked")

    def _require_what_is_scanned(self, step: Step) -> None:
        """With nothing installed, a scan's subject is one of the machine's own packages."""
        scanned = step.params["packages"] if step.uses == "scan" and not step.install else []
        recorded = self._received.of_stage(step.name).packages
        for name in recorded.keys() & {canonicalize_name(module.partition(".")[0]) for module in scanned} - {"torch"}:
            if (here := finding.version_of(name)) != recorded[name]:
                why = f"{step.name} checked {name} {recorded[name]}, and this machine has {here}"
                self._problems.append(f"{why}; pip install {name}=={recorded[name]}")
