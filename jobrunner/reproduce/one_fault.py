"""Running one fault's reproducer with the library, the code and the variables of the stage that wrote it."""

import os
import subprocess
import sys
from collections.abc import Callable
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

    withheld = secrets.withheld_variables(received.recipe)
    given = {name: value for name, value in (audit.job.env | step.stage.env).items() if name not in withheld}
    folder = workplace.path(received.recipe.address("."))
    if is_in_place:
        given = {name: value.replace(str(workplace.root), "") for name, value in given.items()}
        folder = Path(received.recipe.folder) if os.path.isdir(received.recipe.folder) else folder
    else:
        script = _moved(script, workplace.mover(addresses), scratch)
    python = _python(received, audit, step, scratch / "install")
    exit_code = subprocess.run([python, "-B", script], cwd=folder, env=os.environ | given).returncode
    terminal.say({0: "The fault does not show.", 1: "The fault shows."}.get(exit_code, "The script could not judge."))
    return exit_code if exit_code in (0, 1) else 2


def _script(each: Ranked, received: Received) -> Path:
    if not each.fault.reproducer:
        raise UserError(f"fault {each.number} has no reproducer: {faults.why_no_reproducer(each)}")
    if path := faults.reproducer_path(each.fault, received.folder):
        return path
    raise UserError(f"{each.fault.reproducer} is not in {received.folder}; copy the whole results folder again")


def _moved(script: Path, mover: Callable[[str], str], folder: Path) -> Path:
    """A copy that imports the job's code from where that now lies, beside the file of its inputs."""
    copy = folder / script.name
    copy.write_text(mover(script.read_text(encoding="utf-8")), encoding="utf-8")
    copy.with_suffix(".pt").symlink_to(script.with_suffix(".pt"))
    return copy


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
