"""How long `compare` takes on large suites, and what report.html adds to a run: python benchmarks/compare.py"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from jobrunner.base import machine
from jobrunner.records.metrics import Chart
from jobrunner.records.results import Record, Results, Tests

TESTS = 60_000
REPEATS = 5
# In a process that has loaded what a run has loaded by its end.
_DRAW = """
import pathlib, sys, time
from jobrunner.records import reading
from jobrunner.run.write_report import LeaveReport
folder = pathlib.Path(sys.argv[1])
results, began = reading.read(folder), time.perf_counter()
LeaveReport().job_ended(results, folder)
print(time.perf_counter() - began)
"""


def save(folder: Path, stages: dict[str, Record]) -> Path:
    folder.mkdir()
    (folder / "results.json").write_text(Results(job="benchmark", status="ok", stages=stages).model_dump_json())
    return folder


def suite(outcome: Callable[[int], str]) -> dict[str, Record]:
    outcomes = {f"test/test_{n % 40}.py::test_step[bfloat16-fused-{n}]": outcome(n) for n in range(TESTS)}
    tests = Tests(counts=Counter(outcomes.values()), packed=Tests.pack(outcomes))
    return {"pytest": Record(status="ok", secs=1, attempt=1, tests=tests)}


def compare_seconds(base: Path, new: Path, exit_code: int) -> float:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-P", "-m", "jobrunner", "compare", base, new], capture_output=True)
    if done.returncode != exit_code or done.stderr:
        sys.exit(f"compare exited {done.returncode}: {done.stderr.decode()}")
    return time.perf_counter() - began


def report_seconds(folder: Path) -> float:
    seconds = float(subprocess.check_output([sys.executable, "-P", "-c", _DRAW, folder]).splitlines()[-1])
    (folder / "report.html").unlink()  # raises if none was drawn
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        base = save(root / "base", suite(lambda _: "passed"))
        some = save(root / "some", suite(lambda n: "passed" if n % 100 else "failed"))
        every = save(root / "every", suite(lambda _: "failed"))
        plain = save(root / "plain", {f"s{n}": Record(status="ok", secs=1, attempt=1) for n in range(6)})
        chart = Chart(lines={f"arm {arm}": [(step, arm + 1 / (step + 1)) for step in range(200)] for arm in range(3)})
        drawn = save(root / "drawn", {"train": Record(status="ok", charts=dict.fromkeys("abc", chart))})
        cases: dict[str, Callable[[], float]] = {
            f"`compare`, {TESTS:,} tests a run, none changed": lambda: compare_seconds(base, base, 0),
            "The same, 1 % newly failing": lambda: compare_seconds(base, some, 1),
            "The same, all newly failing": lambda: compare_seconds(base, every, 1),
            "Added to a run by report.html: six stages, no chart": lambda: report_seconds(plain),
            "The same with three charts": lambda: report_seconds(drawn),
        }
        print(f"{machine.cpu_name()}, {machine.cores()} cores; median of {REPEATS}\n\n| Case | Seconds |\n|---|---|")
        for name, case in cases.items():
            print(f"| {name} | {statistics.median(case() for _ in range(REPEATS)):.2g} |", flush=True)


if __name__ == "__main__":
    main()
