"""`jobrunner init`: write a job file to start from."""

import argparse
import shlex
from pathlib import Path

from ...base.errors import UserError
from ...report import terminal

_STARTER = """\
name: my-audit
# To audit a library, pin it here, and take the # off `install` and `pytest` below.
# upstream: some-library==1.2.3
timeout: 30m

stages:
  - name: env
    required: true

  # - name: install
  #   required: true

  # - name: pytest
  #   timeout: 15m

  # Any command is a stage. It reports numbers as JSON, and the job says what they must be.
  - name: example
    run: |
      python -c 'import json; print(json.dumps({"error": abs(0.1 + 0.2 - 0.3)}))' >> "$JOBRUNNER_METRICS"
    metrics:
      error: {max: 1e-12, better: lower, tolerance: 10%}
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, default="job.yaml", help="a file or folder (default: job.yaml)")


def main(args: argparse.Namespace) -> int:
    path = args.path if args.path.suffix in (".yaml", ".yml") else args.path / "job.yaml"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(_STARTER)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    terminal.say(f"Wrote {path}. Run it with: jobrunner run {shlex.quote(str(path))}")
    return 0
