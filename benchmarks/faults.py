"""Measures the checker on public bugs, each a broken and a fixed release, and prints the table of docs/findings.md.

`check` runs each pair's job on both releases, and `scan` scans one ordinary call. `confirm` shows each bug in plain
torch, `wheels` saves the releases for a machine with no network, and `table` only reads the results in --out.
"""

import argparse
import fnmatch
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pairs import outcomes, releases
from pairs.catalog import Audit, Pair, all_pairs

BY_HAND = Path(__file__).with_name("by_hand.py").absolute()
MODULES = {"fla-core": "fla", "liger-kernel": "liger_kernel"}  # where the name to import is not the library's


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "scan", "confirm", "wheels", "table"])
    parser.add_argument("pairs", nargs="*", help="patterns for names of pairs, libraries, `kernels` or `optimizers`")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="only the pairs that run there")
    parser.add_argument("--out", type=Path, default=Path("runs/faults"))
    parser.add_argument("--site", type=Path, default=Path("runs/releases"), help="where releases are installed")
    parser.add_argument("--wheels", type=Path, help="install from this folder alone; for `wheels`, save to it")
    parser.add_argument("--parallel", type=int, default=1, help="runs at once")
    parser.add_argument("--keep", action="store_true", help="do not repeat a run that has finished in --out")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed to jobrunner")
    parser.add_argument("--faults", action="store_true", help="list each pair's new and remaining faults")
    args = parser.parse_args()
    if args.action == "wheels" and not args.wheels:
        parser.error("`wheels` needs --wheels")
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


def by_hand(audit: Audit) -> list[str]:
    return [sys.executable, str(BY_HAND), "--device", "cuda" if audit.gpu else "cpu", str(audit.job_file.absolute())]


def run(audit: Audit, args: argparse.Namespace) -> None:
    folder = audit.folder(args.out / args.action)
    if args.keep and outcomes.finished(folder):
        return
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--out", str(folder), *(f"--set={setting}" for setting in args.set)]
    if args.action == "check":
        command = ["run", str(audit.job_file), *options]
    else:
        command = ["scan", "--package", MODULES.get(audit.library, audit.library), *options, "--", *by_hand(audit)]
    environment = releases.environment(audit.library, audit.release, args.site)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "jobrunner", *command], env=environment, capture_output=True, text=True
    )
    print(f"{audit.library} {audit.release} {audit.job}: exit {done.returncode}", file=sys.stderr)
    if not outcomes.finished(folder):
        print(done.stderr, file=sys.stderr)


def confirm(pair: Pair, site: Path) -> str:
    """A row with the error on the broken release, and on the fixed one."""
    cells = []
    for audit in pair.audits:
        environment = releases.environment(audit.library, audit.release, site)
        done = subprocess.run([*by_hand(audit), pair.name], env=environment, capture_output=True, text=True)
        lines = (done.stderr if done.returncode else done.stdout).splitlines() or [f"exit {done.returncode}"]
        cells.append(f"could not run: {lines[-1]}" if done.returncode else lines[-1])
    return f"| {pair.name} | {cells[0]} | {cells[1]} |"


def report(pairs: list[Pair], args: argparse.Namespace) -> None:
    checked = {pair.name: outcomes.outcome(pair, args.out / "check", "equivalence") for pair in pairs}
    scanned = {pair.name: outcomes.outcome(pair, args.out / "scan", "scan") for pair in pairs}
    outcomes.print_table(pairs, checked, scanned)
    outcomes.print_totals(pairs, checked, scanned)
    if args.faults:
        for pair in pairs:
            for stage, results in (("equivalence", checked), ("scan", scanned)):
                if results[pair.name].verdict != "not run":
                    outcomes.print_faults(pair, results[pair.name], stage)


def main() -> None:
    args = parse_arguments()
    pairs = select(args.pairs, args.device)
    if args.action == "scan":
        pairs = [pair for pair in pairs if pair.kind == "kernels"]
    audits = list(dict.fromkeys(audit for pair in pairs for audit in pair.audits))
    needed = {requirement for audit in audits for requirement in releases.requirements(audit.library, audit.release)}
    with ThreadPoolExecutor(args.parallel) as pool:
        if args.action == "wheels":
            list(pool.map(lambda requirement: releases.save_wheel(requirement, args.wheels), needed))
            return
        if args.action != "table":
            list(pool.map(lambda requirement: releases.install(requirement, args.site, args.wheels), needed))
        if args.action == "confirm":
            print("| Pair | Error when broken | When fixed |\n|---|---|---|")
            for row in pool.map(lambda pair: confirm(pair, args.site), pairs):
                print(row, flush=True)
            return
        if args.action != "table":
            list(pool.map(lambda audit: run(audit, args), audits))
    report(pairs, args)


if __name__ == "__main__":
    main()
