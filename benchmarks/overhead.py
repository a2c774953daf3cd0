"""What the runner itself costs: stages that do nothing, side by side with nox, and one kernel's default cases."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jobrunner

BIN = Path(sys.executable).parent
KERNELS = """
import torch
def candidate(x, w):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype) * w
def reference(x, w): return torch.nn.functional.rms_norm(x, w.shape, w, 1e-5)
"""
MANY_TESTS = "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_nothing(n): pass\n"


def seconds(command: list[str | Path], folder: Path) -> float:
    env = {**os.environ, "JOBRUNNER_CACHE": str(folder / "cache"), "OUT_DIR": tempfile.mkdtemp(dir=folder)}
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return time.perf_counter() - began


def job(folder: Path, name: str, stages: list[dict[str, object]]) -> list[str | Path]:
    (folder / f"{name}.yaml").write_text(json.dumps({"name": name, "stages": stages}, indent=1))
    return [BIN / "jobrunner", "run", f"{name}.yaml"]


def main(folder: Path) -> None:
    compileall.compile_dir(jobrunner.__path__[0], quiet=1)  # as pip has done for nox, but not for an editable install
    session = "@nox.session(python=False)\ndef s{}(session): session.run('bash', '-c', 'true', external=True)\n"
    (folder / "noxfile.py").write_text("import nox\n" + "".join(map(session.format, range(6))))
    noop = {n: job(folder, f"noop{n}", [{"name": f"s{i}", "run": "true"} for i in range(n)]) for n in (6, 60, 600)}
    pairs = [(seconds(noop[6], folder), seconds([BIN / "nox"], folder)) for _ in range(21)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print("| What | Time |\n|---|---|")
    against = f"{ours / theirs:.2f} times nox's {theirs * 1000:.0f} ms"
    print(f"| Six stages that do nothing | {ours * 1000:.0f} ms, {against} |")
    for count in (60, 600):
        each = (statistics.median(seconds(noop[count], folder) for _ in range(5)) - ours) / (count - 6)
        print(f"| Each further stage, at {count} | {each * 1000:.1f} ms |")
    for count in (6_000, 60_000):
        (folder / "test_many.py").write_text(MANY_TESTS.format(count))
        # Named, or pytest would search the thousands of result folders of the rows above.
        took = seconds(job(folder, "suite", [{"name": "pytest", "with": {"paths": "test_many.py"}}]), folder)
        print(f"| A suite of {count:,} empty tests | {took:.1f} s |")
    (folder / "kernels.py").write_text(KERNELS)
    pair = {role: f"kernels.py:{role}" for role in ("candidate", "reference")}
    settings = {"device": "cpu", "kernels": {"rms_norm": {**pair, "inputs": {"x": ["rows", "width"], "w": ["width"]}}}}
    took = seconds(job(folder, "kernel", [{"name": "equivalence", "with": settings}]), folder)
    print(f"| The default cases of one RMSNorm, on the CPU | {took:.1f} s |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
