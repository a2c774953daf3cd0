"""Writing a run's recipe: the job and its code into the results folder, and the rest into results.json."""

import os
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ...base import digests, providers
from ...job import scripts
from ...job.loader import Step
from ...records.recipe import FOLDER, JOB_FILE, Recipe, StageRecipe, UsedFile
from ...records.results import Record
from ...records.store import saving, write_atomically
from ..context import RunContext
from ..inputs import groups, paths, signatures, variables
from ..inputs.recorder import Used
from . import job_text, kinds

_NAMED_FILES = 100
_WHOLLY_READ_BYTES = 2 << 30


class Keeper:
    """For one run."""

    def __init__(self, context: RunContext, local_digest: str | None) -> None:
        self._context, self._scope, audit = context, context.scope, context.audit
        working_folders = {path for step in audit.steps for path in step.mentions.working_folders}
        self._own_folders = {self._scope.job_folder, *map(os.path.realpath, working_folders)}
        self._search_path = set(map(os.path.realpath, sys.path if sys.flags.safe_path else sys.path[1:]))
        self._text, withheld = job_text.of_audit(audit, context.redactor)
        upstreams = {}
        if audit.upstream and local_digest:
            upstreams[audit.upstream.spec] = [local_digest, *audit.origin.digests] if audit.origin else [local_digest]
        self.recipe = Recipe(
            digest=digests.of_bytes(self._text.encode()),
            folder=context.redactor.text(audit.origin.folder if audit.origin else self._scope.job_folder),
            upstreams=context.redactor.value(upstreams),
            withheld=withheld,
            secrets=[name for name in audit.job.secrets if os.environ.get(name)],
        )

    def keep_job(self) -> None:
        audit = self._context.audit
        self._write(JOB_FILE, self._text.encode())
        named = {path for step in audit.steps for path in step.mentions.code | scripts.of_step(step, audit.folder)}
        found = {*map(self._as_spelled, named), *map(str, scripts.with_local_imports(named))}
        files = self._described(path for path in found if not kinds.is_the_machines(path, self._own_folders))
        # The job cannot be opened without these, wherever they lie.
        files |= self._described(self._as_spelled(path) for step in audit.steps for path in step.mentions.code)
        upstreams = [path for step in audit.steps for path in _own_local_upstream(step, audit.folder)]
        self.recipe.files = files | self._installed(
            {self._as_spelled(path): digests.of_local(path) for path in upstreams}
        )

    def keep_stage(self, step: Step, record: Record, used: Used) -> StageRecipe:
        is_install = step.uses == "install"
        code = {self._as_spelled(path) for path in step.mentions.code}
        data = self._named_data(step, used)
        own = {path for path in used.read - data if not kinds.is_the_machines(path, self._own_folders)}
        files = self._described((own - used.doubtful) | code, data | (own & used.doubtful), used.doubtful)
        self.recipe.files |= {name: files[name] for name in self.recipe.files.keys() & files.keys()}
        made = {path for path in used.made if os.path.exists(path) and not paths.installed_root(path)}
        roots = set(filter(None, map(paths.installed_root, used.read)))
        recipe = StageRecipe(
            files=files | self._installed(record.info.get("local_requirements", {}) if is_install else {}),
            made=self._names(groups.gather(made, _NAMED_FILES)),
            folders=self._names({os.path.dirname(path) for path in made} - made)[:_NAMED_FILES],
            python_path=self._names(self._python_path(own)),
            variables=variables.harmless_values(record.inputs.variables if record.inputs else {}),
            packages=providers.versions(root for root in roots if os.path.dirname(root) in self._search_path),
            locks=self._locks(record) if is_install else {},
        )
        if recipe.packages and not step.install and not is_install:
            pins = "".join(f"{name}=={version}\n" for name, version in recipe.packages.items())
            self._write(f"stages/{step.name}/{record.attempt}/requirements-machine.txt", pins.encode())
        return StageRecipe(**self._context.redactor.value(recipe.model_dump()))

    def _named_data(self, step: Step, used: Used) -> set[str]:
        """What the stage's parameters point at, but for a scan's tests, and for an install all but its wheels."""
        named = used.named | set(map(self._as_spelled, step.mentions.files))
        if step.uses == "install":  # its new lock replaces any that it was given
            return {path for path in named if path.endswith(".whl")}
        return set() if step.uses == "scan" else named

    def _as_spelled(self, path: Path) -> str:
        """Under the name by which the job finds it, though that may be a link's."""
        audit = self._context.audit
        name = path.relative_to(audit.folder) if path.is_relative_to(audit.folder) else path
        return signatures.absolute(self._scope.job_folder, str(name))

    def _name(self, path: str) -> str:
        return os.path.relpath(path, self._scope.job_folder) if paths.installed_root(path) else self._scope.name(path)

    def _names(self, found: Iterable[str]) -> list[str]:
        return sorted(self._name(path) for path in found if path.isprintable())

    def _described(
        self, read: Iterable[str], data: Collection[str] = (), doubtful: Collection[str] = ()
    ) -> dict[str, UsedFile]:
        """By name. `data` is never copied, whatever it holds."""
        found, others = {}, {path for path in data if path.isprintable() and os.path.isfile(path)}
        for path in filter(str.isprintable, read):
            with suppress(OSError):
                kind = kinds.kind_of(path, self._context.redactor)
                if kind == "data":
                    others.add(path)
                else:
                    found[path] = self._copy(path) if kind == "code" else UsedFile(kind=kind)
        allowance = _WHOLLY_READ_BYTES
        for key, members in sorted(groups.gather(others, _NAMED_FILES).items()):
            with suppress(OSError):
                is_doubtful = all(path in doubtful for path in members)
                if key not in others:
                    found[key] = UsedFile(kind="group", digest=groups.Signer().sign(key, others))
                elif kinds.kind_of(key, self._context.redactor) == "secret":
                    found[key] = UsedFile(kind="secret")
                else:
                    is_sampled = os.path.getsize(key) > allowance
                    allowance -= 0 if is_sampled else os.path.getsize(key)
                    found[key] = UsedFile(kind="data", digest=signatures.content_digest(key, sampled=is_sampled))
                found[key].is_doubtful = is_doubtful
        return {self._context.redactor.text(self._name(path)): found[path] for path in sorted(found)}

    def _copy(self, path: str) -> UsedFile:
        content = Path(path).read_bytes()
        kept_as = f"{FOLDER}/{kinds.place_of_copy(self._context.redactor.text(self._name(path)))}"
        self._write(kept_as, content)
        return UsedFile(
            kind="code", digest=digests.of_bytes(content), kept_as=kept_as, is_executable=os.access(path, os.X_OK)
        )

    def _write(self, name: str, content: bytes) -> None:
        path = self._context.store.folder / name
        with saving(path):
            if not path.is_file() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)

    def _python_path(self, own: Collection[str]) -> set[str]:
        """Those of PYTHONPATH, and of editable installs, that lead to the job's modules."""
        modules = [path for path in own if path.endswith(".py") and not paths.installed_root(path)]
        return {
            entry
            for entry in self._search_path
            if any(paths.is_within(path, [entry]) and _is_module_of(path, entry) for path in modules)
        }

    def _installed(self, local: dict[str, str]) -> dict[str, UsedFile]:
        """`local` has the digests of archives and of projects' folders, by their paths."""
        return {
            self._name(path): UsedFile(kind="project" if os.path.isdir(path) else "data", digest=digest)
            for path, digest in local.items()
        }

    def _locks(self, record: Record) -> dict[str, str]:
        names = (name for name in record.artifacts if Path(name).name.startswith("requirements"))
        return {name: digests.of_local(self._context.store.folder / name) for name in names}


def _own_local_upstream(step: Step, folder: Path) -> list[Path]:
    """That of an install stage which does not take the job's."""
    spec = step.params["upstream"] if step.uses == "install" else None
    return [folder / spec] if spec and folder / spec in step.mentions.files else []


def _is_module_of(path: str, entry: str) -> bool:
    first = Path(entry, Path(path).relative_to(entry).parts[0])
    return str(first) == path or (first / "__init__.py").is_file() or str(first) == os.path.dirname(path)
