"""A folder in which a test uses the real command, as a user would."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

COMMAND = [sys.executable, "-P", "-m", "jobrunner"]
_NOT_INHERITED = ("OUT_DIR", "HF_TOKEN", "GITHUB_TOKEN", "GITHUB_STEP_SUMMARY")
_WITH_MOVABLE_CLOCK = """
import os, sys, time
real = time.monotonic
time.monotonic = lambda: real() + 3600 * os.path.getsize({hours!r})
from jobrunner.cli import main
sys.exit(main())
"""


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < give_up:
        time.sleep(0.02)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def _refuse_constant(name):
    raise AssertionError(f"{name} is not strict JSON")


class Workspace:
    def __init__(self, folder: Path):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        self.env |= {
            "JOBRUNNER_CACHE": str(folder / "cache"),
            # Tests reach nothing but loopback.
            "PIP_NO_INDEX": "1",
            "HF_ENDPOINT": "http://127.0.0.1:9",
            "HF_HOME": str(folder / "hf-home"),
            "OMP_NUM_THREADS": "1",
        }
        self.output = ""
        self.command = COMMAND

    def let_stages_move_the_clock(self):
        """Each empty line that a stage appends to the file `hours` is then an hour to the runner.

        So a limit passes exactly when the stage is ready for it, however busy the machine is.
        """
        hours = self.write("hours", "")
        self.command = [sys.executable, "-P", "-c", _WITH_MOVABLE_CLOCK.format(hours=str(hours))]

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def job(self, *stages, **keys):
        self.write("job.yaml", json.dumps({"name": "demo", **keys, "stages": stages}, indent=1))

    def cli(self, *args, timeout=300, prefix=(), **options):
        """Returns the exit code; stdout and stderr together are in `output`."""
        done = subprocess.run(
            [*prefix, *self.command, *map(str, args)],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout,
            **options,
        )
        self.output = done.stdout.decode(errors="replace")
        print(self.output)
        return done.returncode

    def run(self, *args, out="out", **options):
        return self.cli("run", "job.yaml", "--out", out, *args, **options)

    def spawn(self, *args, out="out", **options):
        options = {"stdout": subprocess.DEVNULL, **options}
        command = [*self.command, "run", "job.yaml", "--out", out, *args]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **options)

    def results(self, out="out"):
        return json.loads((self.folder / out / "results.json").read_bytes(), parse_constant=_refuse_constant)

    def record(self, stage, out="out"):
        return self.results(out)["stages"][stage]

    def statuses(self, out="out"):
        return {name: record["status"] for name, record in self.results(out)["stages"].items()}

    def failing(self, stage, out="out"):
        return {name for name, check in self.record(stage, out)["checks"].items() if not check["ok"]}

    def metric(self, stage, name, out="out"):
        return self.record(stage, out)["metrics"][name]["value"]

    def log(self, stage, stream="stdout", out="out"):
        return (self.folder / out / self.record(stage, out)["logs"][stream]).read_text()

    def artifact(self, stage, ending, out="out"):
        (name,) = [name for name in self.record(stage, out)["artifacts"] if name.endswith(ending)]
        return self.folder / out / name

    def pid(self, name):
        """The process id that a stage writes to this file."""
        path = self.folder / name
        assert eventually(lambda: path.exists() and path.read_text().endswith("\n"))
        return int(path.read_text())

    def library(self, folder="lib", *, version="1.0", code="VALUE = 1\n", tests=None, requires=(), tool="flit_core"):
        """A small upstream named `gadget`."""
        backend = {"flit_core": "flit_core.buildapi", "setuptools": "setuptools.build_meta"}[tool]
        self.write(
            f"{folder}/pyproject.toml",
            f"""
            [build-system]
            requires = ["{tool}"]
            build-backend = "{backend}"
            [project]
            name = "gadget"
            description = "A gadget"
            version = "{version}"
            dependencies = {json.dumps(list(requires))}
            [tool.setuptools]
            packages = ["gadget"]
            """,
        )
        self.write(f"{folder}/gadget/__init__.py", code)
        self.write(
            f"{folder}/tests/test_gadget.py", tests or "import gadget\ndef test_value(): assert gadget.VALUE == 1\n"
        )
        return f"./{folder}"


def shell(name, script, **keys):
    return {"name": name, "run": script, **keys}
