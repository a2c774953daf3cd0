"""What runs on a node that sees the sender's files: `python -m jobrunner.hosts.in_place SPOOL INDEX RESTARTS`.

A queued job starts whatever version is installed by then. So this module keeps its name and its arguments, and
reads the order files of earlier versions.
"""

import shutil
import sys
import time
from pathlib import Path

from ..base import signals
from . import order
from .remote import container, mirror


def main(spool: Path, index: int, restarts: int) -> int:
    began = time.time()
    ending = spool / str(index)
    shutil.rmtree(ending, ignore_errors=True)  # that of the run before a requeue
    ordered = order.loads((spool / order.FILE_NAME).read_text())
    revision = ordered.revisions[index]
    audit = container.within_limit(ordered.audit(revision, Path("/")), ordered.limit, time.time() - began)
    code = container.execute(ordered, revision, audit, Path(revision.folder), restarted=restarts > 0)
    with signals.deferred():
        mirror.write_snapshot(ending, 1, mirror.Snapshot(exit_code=code))
    return code


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
