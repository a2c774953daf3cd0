"""From validated targets to started jobs, without ever starting one twice."""

import argparse
import fcntl
import math
import os
import secrets
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from ..base import digests
from ..base.errors import UserError
from ..base.redact import Redactor
from ..cli.commands import options
from ..cli.commands.options import Target
from ..job.loader import Audit
from ..records import reading
from ..records.results import Results
from ..records.store import Store, saving
from ..report import terminal
from ..run import runner
from . import named, order, watch
from . import receipt as receipts
from .backends.base import BUNDLE, Host, HostError, Refused, Request, Unanswered
from .bundle import Bundle
from .order import Order, Revision
from .receipt import Receipt

_HOST_OPTIONS = ("flavor", "image", "bucket", "host_option")
_LISTED_FILES = 20
# A request whose answer was lost may take a moment to show.
_LOOKUP_PAUSES = (0, 1, 3)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def check_options(host: Host, args: argparse.Namespace, audit: Audit) -> None:
    for option in _HOST_OPTIONS:
        if getattr(args, option) and option not in host.takes:
            raise UserError(f"{_flag(option)} means nothing with --on {args.on}")
    for option, example in host.needs:
        if not getattr(args, option):
            raise UserError(f"--on {args.on} needs {_flag(option)}, for example {_flag(option)} {example}")
    if (args.image or "").startswith("-"):
        raise UserError(f"--image: '{args.image}' is not the name of an image")
    if host.allowance is not None and audit.job.timeout is None:
        raise UserError(f"{host.title} needs a time limit, and the job has no `timeout`; add --set timeout=1h")


def claim(folder: Path, asks_to_continue: bool, stack: ExitStack) -> None:
    """Refuse a folder that is being filled. An ended job's results come home before a new job is sent."""
    if not folder.is_dir():
        Store(folder).close()
    lock = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, lock)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"another `jobrunner submit` is using {folder}") from None
    except OSError:
        pass  # a file system without locks
    if (last := receipts.read(folder)) and last.exit_code is None:
        _settle_last(last, asks_to_continue)
    Store(folder).close()


def _settle_last(last: Receipt, asks_to_continue: bool) -> None:
    folder = last.folder
    try:
        state = named(last.host).state(last)
    except HostError as error:
        raise UserError(f"{folder} waits for a job, and {error}; if that job is gone, delete {last.path}") from None
    if state.is_active:
        raise watch.Left(f"{folder} already has a job ({state.detail}), so nothing was submitted.", [last], 2)
    watch.follow([last])
    if last.delivered and not asks_to_continue:
        raise UserError(f"an earlier job's results have just come home to {folder}; submit again to run it anew")


def _earlier(target: Target) -> Results | None:
    """The runner's own refusal of another audit's folder, before any machine is paid for."""
    if not (path := target.folder / reading.FILE_NAME).exists():
        return None
    results, upstream, redactor = reading.parse(path), target.audit.upstream, runner.redactor_for(target.audit)
    name, spec = redactor.text(target.audit.job.name), upstream and redactor.text(upstream.spec)
    held = results.upstream and results.upstream.spec
    digest = results.upstream and results.upstream.local_digest
    local = Path(upstream.location) if upstream and upstream.kind == "local" else None
    if results.job == name and (held == spec or (local and digest == digests.of_local(local))):
        return results
    raise UserError(
        f"{target.folder} holds the results of {results.job} on {held or 'no upstream'}, "
        f"not of {name} on {spec or 'no upstream'}; choose another folder with --out"
    )


def _rerun(target: Target, args: argparse.Namespace) -> list[str]:
    given = [(option, getattr(args, option)) for option in _HOST_OPTIONS[:-1]]
    given += [("host_option", value) for value in args.host_option]
    words = [*target.command[2:], f"--on={args.on}", *(f"{_flag(option)}={value}" for option, value in given if value)]
    return ["jobrunner", "submit", *words]


def _secrets(audit: Audit) -> dict[str, str]:
    """Only those that the job lists: the audited code can read them."""
    found = {name: os.environ[name] for name in audit.job.secrets if name in os.environ}
    if "HF_TOKEN" in audit.job.secrets and "HF_TOKEN" not in found:
        from huggingface_hub import get_token

        found |= {"HF_TOKEN": token} if (token := get_token()) else {}
    in_job = {*audit.job.env, *(name for stage in audit.job.stages for name in stage.env)}
    for name in audit.job.secrets:
        if name not in found and name not in in_job:
            terminal.say(f"{name} is listed under `secrets` but is not set, so the job will not have it", sys.stderr)
    return found


def _revision(index: int, target: Target, args: argparse.Namespace, bundle: Bundle | None) -> Revision:
    earlier, upstream = _earlier(target), target.audit.upstream
    sent = bundle.add_upstream(upstream) if bundle and upstream else upstream
    if bundle and earlier:
        bundle.add_earlier(index, target.folder, earlier, args.resume)
    folder = Path(os.path.abspath(target.folder)) if bundle else target.folder.absolute()
    return Revision(
        upstream=asdict(sent) if sent else None,
        spec=upstream.spec if upstream else None,
        sha=upstream.pin if upstream and sent and sent.kind != upstream.kind else None,
        rev=target.rev,
        folder=str(folder.relative_to(Path.cwd()) if bundle and folder.is_relative_to(Path.cwd()) else folder),
        command=[*map(runner.redactor_for(target.audit).text, _rerun(target, args))],
        attempts={name: record.attempt for name, record in earlier.stages.items()} if earlier else {},
    )


def assemble(host: Host, targets: Sequence[Target], args: argparse.Namespace, scratch: Path) -> tuple[Request, str]:
    """The request and its order. Lists the bundle, and writes it unless this is a dry run."""
    audit, asked = targets[0].audit, options.selection(args)
    redactor = runner.redactor_for(audit)
    name = f"jobrunner-{secrets.token_hex(5)}"
    limit = None if host.allowance is None else math.ceil(audit.job.timeout or 0) + host.allowance
    try:
        bundle = None if host.shares_files else Bundle(scratch)
        audit = bundle.add_job(audit, redactor) if bundle else audit
        ordered = Order(
            name=name,
            job=audit.job.model_dump(by_alias=True, exclude_unset=True),
            path=str(audit.path),
            steps=[order.described(step) for step in audit.steps],
            revisions=[_revision(index, target, args, bundle) for index, target in enumerate(targets)],
            only=asked.only,
            skip=asked.skip,
            resume=asked.resume,
            fail_on=args.fail_on,
            limit=limit,
        )
        text, withheld = order.dumps(ordered, redactor)
        if bundle:
            for line in bundle.listing(None if args.dry_run else _LISTED_FILES):
                terminal.say(line)
            if not args.dry_run:
                bundle.write(scratch / BUNDLE, text)
    except OSError as error:
        raise UserError(f"cannot send {error.filename or 'the bundle'}: {error.strerror}") from None
    folders = [target.folder for target in targets]
    hidden = _secrets(audit) | withheld
    return Request(name, folders, scratch, limit, args.flavor, args.image, args.bucket, args.host_option, hidden), text


def start(host_name: str, request: Request, place: dict[str, str], started: list[Receipt]) -> None:
    """`started` gains each job as soon as it may exist."""
    host = named(host_name)
    every = [
        Receipt(
            folder=folder,
            host=host_name,
            submission=request.name,
            index=index,
            place=place,
            results_digest=receipts.results_digest(folder),
        )
        for index, folder in enumerate(request.folders)
    ]
    # An array starts all its tasks with one request.
    for batch in [every] if host.shares_files else [[each] for each in every]:
        for receipt in batch:
            with saving(receipt.folder):
                (receipt.folder / receipts.LOG_NAME).unlink(missing_ok=True)
            receipt.save()
        started += batch
        terminal.say(f"Starting {', '.join(each.name for each in batch)} on {host.title}")
        try:
            host.start(request, batch[0])
        except HostError as error:
            if isinstance(error, Refused) or not _exists(host, batch[0], error):
                del started[-len(batch) :]
                if not isinstance(error, Unanswered):  # else the next submit looks for it once more
                    for receipt in batch:
                        receipt.path.unlink()
                raise
            said = Redactor([os.environ, request.secrets], request.secrets).text(str(error))
            terminal.say(f"{said}; the job exists all the same, and is not sent again", sys.stderr)
        batch[0].save()


def _exists(host: Host, receipt: Receipt, failure: HostError) -> bool:
    """Raises `failure` if the job cannot be looked for."""
    is_unanswered = isinstance(failure, Unanswered)
    for pause in _LOOKUP_PAUSES if is_unanswered else (0,):
        time.sleep(pause)
        try:
            state = host.state(receipt)
        except HostError:
            raise failure from None
        # Slurm lists a job that it has turned down, as one that failed.
        if state.is_active or (is_unanswered and state.phase == "ended"):
            return True
    return False
