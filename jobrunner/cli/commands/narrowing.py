"""--check, --fault and --stop-at-first-fault: shorter runs for someone who is editing a kernel.

They only stand for values of --set, --only and --out, so a narrowed run is recorded like any other.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from ...base import patterns
from ...base.errors import UserError
from ...base.text import some
from ...job.loader import Step
from ...records import reading
from ...records.results import CAN_NARROW, Results
from ...report import faults
from ...run.target import Target

#: Inside the results folder. The whole audit's results stay as they are.
FOLDER = "narrowed"
# Checks that sum up many others, and so need their whole stage.
_ABOUT_THE_WHOLE = ("finished", "judged", "checked", "workload", "session", "teardown", "tests_ran")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check",
        metavar="PATTERN",
        action="append",
        default=[],
        help="run only these checks or tests; * matches anything",
    )
    parser.add_argument(
        "--fault",
        metavar="NAME",
        action="append",
        default=[],
        help="rerun one fault of the last whole run, given its number, key or words of its title",
    )
    parser.add_argument(
        "-x", "--stop-at-first-fault", action="store_true", help="stop at the first fault that is not known"
    )


def is_asked_for(args: argparse.Namespace) -> bool:
    return bool(args.check or args.fault or args.stop_at_first_fault)


def apply(args: argparse.Namespace, targets: list[Target]) -> None:
    steps = targets[0].audit.steps
    if args.stop_at_first_fault:
        args.set += [f"{step.name}.with.stop_at_first_fault=true" for step in steps if step.uses in CAN_NARROW]
    if not (args.check or args.fault):
        return
    if len(targets) > 1:
        raise UserError("--check and --fault take one revision at a time")
    folder = targets[0].folder
    earlier = reading.read(folder) if (folder / "results.json").exists() else None
    allowed = [step for step in steps if not args.only or step.name in ",".join(args.only).split(",")]
    chosen: dict[str, list[str]] = defaultdict(list)
    for name in args.fault:
        fault = _fault(name, earlier, folder)
        chosen[fault.stage] += fault.fault.checks
    for pattern in args.check:
        for stage in _stages_with(pattern, allowed, earlier):
            chosen[stage].append(pattern)
    selecting = [step.name for step in steps if step.uses in CAN_NARROW and _can_select(chosen.get(step.name, []))]
    args.set += [f"{stage}.with.select={json.dumps(chosen[stage], ensure_ascii=False)}" for stage in selecting]
    args.only, args.out = list(chosen), str(folder / FOLDER)


def _can_select(checks: list[str]) -> bool:
    return bool(checks) and not any(check.partition("/")[0] in _ABOUT_THE_WHOLE for check in checks)


def _fault(name: str, earlier: Results | None, folder: Path) -> faults.Ranked:
    if earlier is None:
        raise UserError(f"--fault: there are no results in {folder}; run the job first, with the same --out")
    every = faults.ranked(earlier)
    found = [each for each in every if name in (str(each.number), each.fault.key)]
    if not found and name.strip() and not name.isdecimal():
        found = [each for each in every if name.lower() in each.fault.title.lower()]
    if len(found) == 1:
        return found[0]
    if found:
        numbers = some([str(each.number) for each in found], 8)
        raise UserError(f"--fault: '{name}' fits faults {numbers}; give one of those numbers")
    raise UserError(f"--fault: the last whole run has no fault '{name}'; `jobrunner show {folder}` lists its faults")


def _stages_with(pattern: str, steps: list[Step], earlier: Results | None) -> list[str]:
    """Those that reported such a check last time; or else the only one that could."""
    records = earlier.stages if earlier else {}
    found = []
    for step in steps:
        if record := records.get(step.name):
            names = [*record.checks, *(record.tests.outcomes() if record.tests else ())]
            found += [step.name] if patterns.select(names, pattern) else []
    able = [step.name for step in steps if step.uses in CAN_NARROW]
    if found or len(able) == 1:
        return found or able
    hint = f"name its stage with --only: {', '.join(able)}" if able else "no stage here can select checks"
    raise UserError(f"--check: no earlier result is named '{pattern}'; {hint}")
