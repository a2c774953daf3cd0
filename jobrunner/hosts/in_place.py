"""What runs on a node that sees the sender's files: `python -m jobrunner.hosts.in_place SPOOL INDEX RESTARTS`.

A queued job starts whatever version is installed by then. So this module keeps its name and its arguments, in
order to refuse the job of another version in plain words.
"""

import shutil
import sys
import time
from pathlib import Path

from ..base import signals
from ..base.errors import UserError
from ..report import terminal
from . import order
from .remote import container, mirror


def main(spool: Path, index: int, restarts: int) -> int:
    ending = spool / str(index)
    shutil.rmtree(ending, ignore_errors=True)  # that of the run before a requeue
    code = _run((spool / order.FILE_NAME).read_text(), index, restarted=restarts > 0)
    with signals.deferred():
        mirror.write_snapshot(ending, 1, mirror.Snapshot(exit_code=code))
    return code


def _run(order_text: str, index: int, restarted: bool) -> int:
    began = time.time()
    try:
        order.check_version(order_text)
    except UserError as error:
        terminal.say(str(error), sys.stderr)
        return error.exit_code
    ordered = order.loads(order_text)
    revision = ordered.revisions[index]
    audit = container.within_limit(ordered.audit(revision, Path("/")), ordered.limit, time.time() - began)
    return container.execute(ordered, revision, audit, Path(revision.folder), restarted)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
