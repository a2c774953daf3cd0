"""Counts the checker's alarms on the sound kernels of sound/job.yaml, over several seeds. Exits 1 if there is one.

`triton_dot` needs a GPU, `llama` needs transformers, and the compiled functions need a compiler.
"""

import argparse
import fnmatch
import json
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pairs.catalog import read_yaml

from jobrunner.records import reading
from jobrunner.records.results import Record

JOB = Path(__file__).absolute().parent / "sound" / "job.yaml"


def chosen_subjects(only: list[str], skip: list[str]) -> dict[str, Any]:
    def matches(name: str, patterns: list[str]) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)

    return {
        kind: {name: keys for name, keys in subjects.items() if matches(name, only) and not matches(name, skip)}
        for kind, subjects in read_yaml(JOB)["stages"][0]["with"].items()
    }


def audit(seed: int, args: argparse.Namespace) -> Record:
    out = args.out.absolute() / f"seed-{seed}"
    shutil.rmtree(out, ignore_errors=True)
    settings = {**chosen_subjects(args.only or ["*"], args.skip), "device": args.device, "seed": seed}
    command = [sys.executable, "-P", "-m", "jobrunner", "run", str(JOB), "--out", str(out)]
    command += [f"--set={setting}" for setting in (f"equivalence.with={json.dumps(settings)}", *args.set)]
    # Paths on a command line start at the current folder.
    if subprocess.run(command, cwd=JOB.parent, stdout=subprocess.DEVNULL).returncode > 1:
        sys.exit(f"the run with seed {seed} did not finish")
    return reading.read(out).stages["equivalence"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="patterns for the kernels to check; by default all")
    parser.add_argument("--skip", action="append", default=[], metavar="PATTERN")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--parallel", type=int, default=1, help="seeds at once")
    parser.add_argument("--out", type=Path, default=Path("runs/sound"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed to jobrunner")
    args = parser.parse_args()
    with ThreadPoolExecutor(args.parallel) as pool:
        records = dict(zip(args.seeds, pool.map(lambda seed: audit(seed, args), args.seeds), strict=True))
    print("| Seed | Status | Passed | Unjudged | Failed | Faults | Seconds |\n|---|---|---|---|---|---|---|")
    for seed, record in records.items():
        states = Counter(check.state for check in record.checks.values())
        counts = f"{states['passed']} | {states['unjudged']} | {states['failed']} | {len(record.faults)}"
        print(f"| {seed} | {record.status} | {counts} | {record.secs or 0:.0f} |")
    for seed, record in records.items():
        for fault in record.faults:
            print(f"seed {seed}: {fault.title}")
    return 0 if all(record.status == "ok" for record in records.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
