"""Running one fault's reproducer with the library, the code and the variables of the stage that wrote it."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import UserError
from ..job.loader import Audit, Step
from ..records import reading
from ..records.recipe import FOLDER
from ..report import facts, faults, printing, terminal
from ..report.faults import Ranked
from ..run import runner
from ..run.plan import Selection
from . import secrets
from .preparing import Preparation, Supplies
from .received import Received
from .workplace import Workplace


def run_reproducer(received: Received, number: int, supplies: Supplies, scratch: Path, *, dry_run: bool) -> int:
    """Returns the script's exit code: 1 while the fault remains, 0 once it is fixed, and 2 if it could not judge."""
    (each,) = faults.numbered(received.results, [number])
    script = _script(each, received)
    workplace = Workplace(scratch / "files")
    audit, step = Preparation(received, supplies, workplace).prepare_reproducer(each.stage)

    # Where the job's code still lies in its place, the script sees a fix that was made to it.
    addresses = [received.recipe.address(name) for name in received.code_of(each.stage)]
    is_in_place = all(map(os.path.exists, addresses))
    code = "as it is now" if is_in_place else f"as it was, from {received.folder / FOLDER}"
    packages = facts.libraries(received.results, each.record) if step.install else "those of this Python"
    terminal.say(f"Fault {number}: {each.fault.title}\nThis code will run, with your rights:")
    terminal.table([["script", str(script)], ["packages", packages], *[["job's code", code]] * bool(addresses)])
    if dry_run:
        return 0

    root = "" if is_in_place else str(workplace.root)
    withheld = secrets.withheld_variables(received.recipe)
    given = {name: value for name, value in (audit.job.env | step.stage.env).items() if name not in withheld}
    env = os.environ | {name: value.replace(str(workplace.root), root) for name, value in given.items()}
    # The script names the folders that the stage imported from, which may have been on another machine.
    folders = [root + folder for folder in _import_folders(addresses, received.recipe.folder)]
    if step.uses == "scan":
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, env.get("PYTHONPATH")]))
    job_folder = root + received.recipe.folder
    done = subprocess.run(
        [_python(received, audit, step, scratch / "install"), "-B", script, *folders],
        cwd=job_folder if os.path.isdir(job_folder) else scratch,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    terminal.say(runner.redactor_for(audit).text(done.stdout.decode(errors="replace")).rstrip())
    exit_code = done.returncode
    terminal.say({0: "The fault does not show.", 1: "The fault shows."}.get(exit_code, "The script could not judge."))
    return exit_code if exit_code in (0, 1) else 2


def _script(each: Ranked, received: Received) -> Path:
    if not each.fault.reproducer:
        raise UserError(f"fault {each.number} has no reproducer: {faults.why_no_reproducer(each)}")
    if path := faults.reproducer_path(each.fault, received.folder):
        return path
    raise UserError(f"{each.fault.reproducer} is not in {received.folder}; copy the whole results folder again")


def _import_folders(addresses: Sequence[str], job_folder: str) -> list[str]:
    """The folder of each module, or that which holds its package. The job's own comes first."""
    folders = []
    for address in addresses:
        folder = os.path.dirname(address)
        while f"{folder}/__init__.py" in addresses:
            folder = os.path.dirname(folder)
        folders += [folder] if address.endswith(".py") else []
    return sorted(dict.fromkeys(folders), key=lambda folder: folder != job_folder)


def _python(received: Received, audit: Audit, step: Step, folder: Path) -> str:
    """An environment that is gone, or lies on another machine, is built again from the lock."""
    if step.install is None:
        return sys.executable
    environment = received.environment_here(step.install)
    if environment is None:
        terminal.say("Installing what the lock names…")
        results = runner.run(audit, folder, Selection(only=(step.install,))).results
        if results.stages[step.install].status != "ok":
            printing.print_stage(results, step.install, folder / reading.FILE_NAME)
            raise UserError("the reproducer did not run, as its packages could not be installed")
        environment = Path(results.stages[step.install].info["environment"]["folder"])
    return str(environment / "venv/bin/python")
