"""From validated targets and the options of `submit` to the request that a host is given."""

import math
import os
import secrets
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..base import digests
from ..base.errors import UserError
from ..job.loader import Audit
from ..records import reading
from ..records.results import Results
from ..report import terminal
from ..run import runner, staleness
from ..run.plan import Selection
from ..run.target import Target
from . import named, order
from .backends.base import BUNDLE, Request
from .bundle import Bundle
from .order import Order, Revision

_LISTED_FILES = 20


@dataclass(frozen=True)
class Options:
    """What `submit` was asked for, besides the job. `on` is the host's name."""

    on: str
    selection: Selection
    fail_on: str = "any"
    dry_run: bool = False
    flavor: str | None = None
    image: str | None = None
    bucket: str | None = None
    namespace: str | None = None
    host_options: Sequence[str] = ()

    def host_flags(self) -> list[tuple[str, str]]:
        """Each flag that was given for the host, with its value."""
        single = {
            "--flavor": self.flavor,
            "--image": self.image,
            "--bucket": self.bucket,
            "--namespace": self.namespace,
        }
        given = [(flag, value) for flag, value in single.items() if value]
        return given + [("--host-option", word) for word in self.host_options if word]


def check_options(options: Options, audit: Audit) -> None:
    host, given = named(options.on), dict(options.host_flags())
    for flag in given:
        if flag not in host.takes:
            raise UserError(f"{flag} means nothing with --on {options.on}")
    for flag, example in host.needs:
        if flag not in given:
            raise UserError(f"--on {options.on} needs {flag}, for example {flag} {example}")
    if (options.image or "").startswith("-"):
        raise UserError(f"--image: '{options.image}' is not the name of an image")
    if options.namespace == "":
        raise UserError("--namespace is empty; name the organisation, or leave it out to pay yourself")
    if host.allowance is not None and audit.job.timeout is None:
        raise UserError(f"{host.title} needs a time limit, and the job has no `timeout`; add --set timeout=1h")


def assemble(targets: Sequence[Target], options: Options, scratch: Path) -> tuple[Request, str]:
    """The request and its order. Lists the bundle, and writes it unless this is a dry run."""
    host, audit = named(options.on), targets[0].audit
    redactor = runner.redactor_for(audit)
    name = f"jobrunner-{secrets.token_hex(5)}"
    limit = None if host.allowance is None else math.ceil(audit.job.timeout or 0) + host.allowance
    try:
        bundle = None if host.shares_files else Bundle(scratch)
        if bundle:
            audit = bundle.add_job(audit, redactor)
        ordered = Order(
            version=order.this_version(),
            name=name,
            job=audit.job.model_dump(by_alias=True, exclude_unset=True),
            path=str(audit.path),
            known_file=str(audit.known_file) if audit.known_file else None,
            steps=[order.described(step) for step in audit.steps],
            revisions=[_revision(index, target, options, bundle) for index, target in enumerate(targets)],
            only=options.selection.only,
            skip=options.selection.skip,
            resume=options.selection.resume,
            fail_on=options.fail_on,
            limit=limit,
        )
        order_text, withheld = order.dumps(ordered, redactor)
        if bundle:
            for line in bundle.listing(None if options.dry_run else _LISTED_FILES):
                terminal.say(line)
            if not options.dry_run:
                bundle.write(scratch / BUNDLE, order_text)
    except OSError as error:
        raise UserError(f"cannot send {error.filename or 'the bundle'}: {error.strerror}") from None
    request = Request(
        name=name,
        folders=[target.folder for target in targets],
        scratch=scratch,
        limit=limit,
        flavor=options.flavor,
        image=options.image,
        bucket=options.bucket,
        namespace=options.namespace,
        host_options=options.host_options,
        secrets=_secrets(audit) | withheld,
    )
    return request, order_text


def _revision(index: int, target: Target, options: Options, bundle: Bundle | None) -> Revision:
    earlier, upstream = _earlier_results(target), target.audit.upstream
    sent, sha, folder = upstream, None, target.folder.absolute()
    if bundle:
        if upstream:
            sent = bundle.add_upstream(upstream)
            if sent.kind != upstream.kind:  # a commit, sent as an archive
                sha = upstream.pin
        if earlier:
            bundle.add_earlier(index, target.folder, earlier, options.selection.resume)
        folder = Path(os.path.normpath(folder))
        if folder.is_relative_to(Path.cwd()):
            folder = folder.relative_to(Path.cwd())
    redactor = runner.redactor_for(target.audit)
    host_flags = [f"{flag}={value}" for flag, value in options.host_flags()]
    rerun = ["jobrunner", "submit", *target.command[2:], f"--on={options.on}", *host_flags]
    return Revision(
        upstream=asdict(sent) if sent else None,
        spec=upstream.spec if upstream else None,
        sha=sha,
        digests=tuple(filter(None, [staleness.local_digest(target.audit)])),
        rev=target.rev,
        folder=str(folder),
        command=[redactor.text(word) for word in rerun],
        attempts={name: record.attempt for name, record in earlier.stages.items()} if earlier else {},
    )


def _earlier_results(target: Target) -> Results | None:
    """Refuses another audit's folder as the runner would, but before any machine is paid for."""
    path = target.folder / reading.FILE_NAME
    if not path.exists():
        return None
    results, upstream = reading.parse(path), target.audit.upstream
    redactor = runner.redactor_for(target.audit)
    name = redactor.text(target.audit.job.name)
    spec = redactor.text(upstream.spec) if upstream else None
    held_spec = results.upstream.spec if results.upstream else None
    is_same_upstream = held_spec == spec
    if not is_same_upstream and results.upstream and upstream and upstream.kind == "local":  # it may have been moved
        is_same_upstream = results.upstream.local_digest == digests.of_local(Path(upstream.location))
    if results.job == name and is_same_upstream:
        return results
    raise UserError(
        f"{target.folder} holds the results of {results.job} on {held_spec or 'no upstream'}, "
        f"not of {name} on {spec or 'no upstream'}; choose another folder with --out"
    )


def _secrets(audit: Audit) -> dict[str, str]:
    """Only those that the job lists: the audited code can read them."""
    found = {name: os.environ[name] for name in audit.job.secrets if name in os.environ}
    if "HF_TOKEN" in audit.job.secrets and "HF_TOKEN" not in found:
        from huggingface_hub import get_token

        if token := get_token():
            found["HF_TOKEN"] = token
    in_job = {*audit.job.env, *(name for stage in audit.job.stages for name in stage.env)}
    for name in audit.job.secrets:
        if name not in found and name not in in_job:
            terminal.say(f"{name} is listed under `secrets` but is not set, so the job will not have it", sys.stderr)
    return found
