"""What the checker and a scan cost at the usual amount of work, and at ten times that. On a CPU, with tiny kernels."""

import tempfile
from pathlib import Path

from overhead import job, seconds

from jobrunner.records import reading

KERNELS = "def candidate(x, w): return (x.float() * w).to(x.dtype)\ndef reference(x, w): return x * w\n"
LIBRARY = """
import torch
class Scale{0}(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x): return x * 2
    @staticmethod
    def backward(ctx, grad): return grad * 2
"""
WORKLOAD = """
import torch, library
x = torch.randn(6, 20, requires_grad=True)
for call in range({calls}): getattr(library, f"Scale{{call % {functions}}}").apply(x)
"""
MANY_CHECKS = "def run(params, ctx):\n    for n in range({}): ctx.check(f'forward/kernel{{n}}/fp32', True, 'fine')\n"


def kernels(folder: Path, count: int) -> float:
    (folder / "kernels.py").write_text(KERNELS)
    kernel = {role: f"kernels.py:{role}" for role in ("candidate", "reference")}
    described = {**kernel, "inputs": {"x": ["rows", "width"], "w": ["width"]}}
    settings = {"device": "cpu", "effort": "quick", "kernels": {f"k{n}": described for n in range(count)}}
    return seconds(job(folder, "kernels", [{"name": "equivalence", "with": settings}]), folder)


def scan(folder: Path, functions: int, calls: int) -> float:
    (folder / "library.py").write_text("".join(map(LIBRARY.format, range(functions))))
    (folder / "workload.py").write_text(WORKLOAD.format(functions=functions, calls=calls))
    settings = {"device": "cpu", "effort": "quick", "packages": ["library"], "run": "python workload.py"}
    command = job(folder, "scan", [{"name": "scan", "with": {**settings, "check_time": "1h"}}])
    out = tempfile.mkdtemp(dir=folder)
    took = seconds([*command, "--out", out], folder)
    assert reading.read(Path(out)).stages["scan"].metrics["functions_checked"].value == functions
    return took


def checks(folder: Path, count: int) -> float:
    (folder / "many.py").write_text(MANY_CHECKS.format(count))
    return seconds(job(folder, "checks", [{"name": "many", "uses": "many.py"}]), folder)


def main(folder: Path) -> None:
    rows = {
        "10 kernels in `equivalence`": lambda times: kernels(folder, 10 * times),
        "50 functions in a scan": lambda times: scan(folder, 50 * times, 50 * times),
        "10,000 calls under a scan's recorder": lambda times: scan(folder, 1, 10_000 * times),
        "2,500 checks in one stage": lambda times: checks(folder, 2_500 * times),
    }
    print("| The usual work | Time | At ten times that | Factor |\n|---|---|---|---|")
    for title, measure in rows.items():
        usual, large = measure(1), measure(10)
        print(f"| {title} | {usual:.1f} s | {large:.1f} s | {large / usual:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
