"""`sky` and `aws` commands that run a task on this machine, and whose cluster is gone as soon as it ends."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["PRETEND_CLOUD"])


def launch(task_file, options):
    task = json.loads(Path(task_file).read_text())
    machine = Path(shutil.copytree(task["workdir"], CLOUD / task["name"]))
    ((mount, storage),) = task["file_mounts"].items()
    secrets = [option.removeprefix("--secret=") for option in options if option.startswith("--secret=")]
    assert secrets == list(task["secrets"])
    env = {"PATH": f"{os.environ['PRETEND_IMAGE']}/bin:{os.defpath}", "HOME": str(machine), "TMPDIR": str(machine)}
    env |= {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, **{name: os.environ[name] for name in secrets}}
    script = task["run"].replace(f" {mount}/", f" {CLOUD}/{storage['source'].removeprefix('s3://')}/")
    subprocess.run(["bash", "-c", script], cwd=machine, env=env)
    shutil.rmtree(machine)


def main(tool, verb, *rest):
    if (tool, verb) == ("sky", "launch"):
        launch(rest[-1], rest[:-1])
    elif (tool, verb) == ("sky", "status"):
        print(f"\x1b[1mCluster(s) not found: {rest[1]}.\x1b[0m\n[]")
    elif (tool, verb) == ("aws", "s3"):
        shutil.copytree(CLOUD / rest[1].removeprefix("s3://"), rest[2], dirs_exist_ok=True)
    elif verb != "--version":
        sys.exit(f"Cluster {rest[-1]!r} does not exist.")


if __name__ == "__main__":
    main(*sys.argv[1:])
