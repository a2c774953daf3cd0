"""Measures the checker on public bugs, each a broken and a fixed release, and prints what it catches.

`check` runs each pair's job on both releases. `scan` scans one ordinary call, and `baseline` gives that call to torch's
own `assert_close` and `gradcheck`. `all`, the default, does these three. `confirm` shows each bug in plain torch,
`wheels` saves the releases for a machine with no network, and `table` only reads the results in --out.

The baseline catches a pair if `assert_close`, at its default tolerances or at 1e-3, or `gradcheck` in fast mode fails
on the broken release alone. A run that reaches its time limit is `unfinished`, and counts against the rate.
"""

import argparse
import fnmatch
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pairs import outcomes, releases, runs, tables
from pairs.catalog import STAGES, Pair, all_pairs

from jobrunner.base import machine


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", nargs="?", default="all", choices=[*STAGES, "all", "confirm", "wheels", "table"])
    parser.add_argument("pairs", nargs="*", help="patterns for names of pairs, libraries, `kernels` or `optimizers`")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="only the pairs that run there")
    parser.add_argument("--out", type=Path, default=Path("runs/faults"))
    parser.add_argument("--site", type=Path, default=Path("runs/releases"), help="where releases are installed")
    parser.add_argument("--wheels", type=Path, help="install from this folder alone; for `wheels`, save to it")
    parser.add_argument("--parallel", type=int, default=1, help="runs at once, which share the cores evenly")
    parser.add_argument("--keep", action="store_true", help="do not repeat a run that has finished in --out")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed to jobrunner")
    parser.add_argument("--faults", action="store_true", help="list each pair's new and remaining faults")
    args = parser.parse_args()
    if args.action == "wheels" and not args.wheels:
        parser.error("`wheels` needs --wheels")
    if args.parallel < 1:
        parser.error("--parallel must be at least 1")
    return args


def select(patterns: list[str], device: str | None) -> list[Pair]:
    pairs = all_pairs()
    chosen = set() if patterns else set(pairs)
    for pattern in patterns:
        matching = {pair for pair in pairs if fnmatch.filter([pair.name, pair.library, pair.kind], pattern)}
        if not matching:
            sys.exit(f"no pair matches '{pattern}'")
        chosen |= matching
    return [pair for pair in pairs if pair in chosen and (not device or pair.gpu == (device == "cuda"))]


def confirm(pair: Pair, site: Path) -> str:
    """A row with the error on the broken release, and on the fixed one."""
    cells = []
    for audit in pair.audits:
        environment = releases.environment(audit.library, audit.release, audit.device, site)
        done = subprocess.run([*runs.by_hand(audit), pair.name], env=environment, capture_output=True, text=True)
        lines = (done.stderr if done.returncode else done.stdout).splitlines() or [f"exit {done.returncode}"]
        cells.append(f"could not run: {lines[-1]}" if done.returncode else lines[-1])
    return f"| {pair.name} | {cells[0]} | {cells[1]} |"


def measure(pairs: list[Pair], methods: list[str], args: argparse.Namespace, pool: ThreadPoolExecutor) -> None:
    wanted = runs.plan(pairs, methods)
    if args.keep:
        wanted = [run for run in wanted if not outcomes.finished(run.folder(args.out))]
    # A run that has the machine to itself chooses its own number of workers.
    workers = math.ceil(machine.cores() / args.parallel) if args.parallel > 1 else None

    def execute(batch: list[runs.Run]) -> None:
        for run in batch:
            runs.execute(run, args.out, args.site, workers, args.set)

    list(pool.map(execute, runs.batches(wanted)))


def report(pairs: list[Pair], out: Path, with_faults: bool) -> None:
    found = {(pair, method): outcomes.outcome(pair, out, method) for pair in pairs for method in pair.methods}
    tables.print_pairs(pairs, found)
    tables.print_rates(pairs, found)
    tables.print_methods(pairs, found)
    if with_faults:
        tables.print_faults(found)


def main() -> None:
    args = parse_arguments()
    methods = list(STAGES) if args.action == "all" else [args.action]
    pairs = select(args.pairs, args.device)
    if args.action == "table":
        report(pairs, args.out, args.faults)
        return
    if args.action in STAGES:
        pairs = [pair for pair in pairs if args.action in pair.methods]
    audits = {audit for pair in pairs for audit in pair.audits}
    needed = {each for audit in audits for each in releases.requirements(audit.library, audit.release, audit.device)}
    with ThreadPoolExecutor(args.parallel) as pool:
        if args.action == "wheels":
            list(pool.map(lambda requirement: releases.save_wheel(requirement, args.wheels), needed))
            return
        list(pool.map(lambda requirement: releases.install(requirement, args.site, args.wheels), needed))
        if args.action == "confirm":
            print("| Pair | Error when broken | When fixed |\n|---|---|---|")
            for row in pool.map(lambda pair: confirm(pair, args.site), pairs):
                print(row, flush=True)
            return
        measure(pairs, methods, args, pool)
    report(pairs, args.out, args.faults)


if __name__ == "__main__":
    main()
