"""Measures `jobrunner diff` on planted and on harmless changes, and prints a table of the outcomes."""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from changes.catalog import CHANGES


def outcome(name: str, out: Path) -> tuple[bool, str]:
    """Whether diff is right, and what it said. A planted change must be its only fault."""
    folder = out.absolute() / name.replace(" ", "-").replace("/", "-")
    script = ["python", "-m", "changes.train", name.partition("/")[0]]
    command = [sys.executable, "-P", "-m", "jobrunner", "diff", "--a", "CHANGE=none", "--b", f"CHANGE={name}"]
    subprocess.run(
        [*command, "--out", str(folder), "--", *script],
        cwd=Path(__file__).parent,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
    )
    record, change = json.loads((folder / "results.json").read_text())["stages"]["diff"], CHANGES[name]
    said = record["reason"] or record["info"]["summary"]
    if not change.phase:
        return record["status"] == "ok", said
    first = record.get("info", {}).get("first", {"phase": None})
    is_named = first["phase"] == change.phase and fnmatchcase(first["module"], f"*{change.module}")
    return is_named and len(record["faults"]) == 1, said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of names such as llama/checkpointing")
    parser.add_argument("--out", type=Path, default=Path("runs/changes"))
    parser.add_argument("--parallel", type=int, default=1, help="comparisons at once, each on one core")
    args = parser.parse_args()
    names = [name for name in CHANGES if any(fnmatchcase(name, pattern) for pattern in args.patterns)]
    tried, right = Counter[str](), Counter[str]()
    with ThreadPoolExecutor(args.parallel) as threads:
        for name, (is_right, said) in zip(names, threads.map(partial(outcome, out=args.out), names), strict=True):
            print(f"{'right' if is_right else 'WRONG'}  {name}: {said}", file=sys.stderr)
            tried[CHANGES[name].phase or "harmless"] += 1
            right[CHANGES[name].phase or "harmless"] += is_right
    print("| Change | Tried | Right |\n|---|---|---|")
    for phase in tried:
        print(f"| {phase} | {tried[phase]} | {right[phase]} |")


if __name__ == "__main__":
    main()
