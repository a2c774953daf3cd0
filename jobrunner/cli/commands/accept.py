"""`jobrunner accept`: write a run's faults as known, so that later runs fail only for new or worse ones."""

import argparse
import shlex
from functools import partial
from pathlib import Path

from ...base.errors import UserError
from ...base.paths import without_paths
from ...base.text import count, one_line
from ...known import accepting
from ...known.writing import KnownFile
from ...records import reading
from ...records.results import CHECKER_STAGES, Results
from ...report import faults, output, terminal
from ...report.faults import Ranked


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", type=Path, help="a results.json or its folder")
    parser.add_argument(
        "--fault",
        metavar="N",
        type=int,
        action="append",
        default=[],
        help="only the fault that `show` gives this number; may be repeated",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, default=Path("known.yaml"), help="the file (default: known.yaml)"
    )


def main(args: argparse.Namespace) -> int:
    results, path = reading.read_whole(args.results), reading.results_path(args.results)
    output.refuse_to_overwrite(args.output, [path])
    chosen = faults.numbered(results, args.fault) if args.fault else faults.ranked(results)
    chosen = [each for first in chosen for each in first.in_each_stage]
    for each in chosen:
        _refuse_if_unbounded(each)
    file = KnownFile(args.output)
    public = partial(without_paths, folders=[Path.home(), Path.cwd(), path.parent.absolute()])
    for name, record in results.stages.items():
        if not args.fault:
            accepting.remove_what_is_fixed(file, name, record)
        accepting.accept(file, name, record, [each.fault for each in chosen if each.stage == name], public)
    file.save()
    _say_what_changed(file, [each for each in chosen if each.fault.accept])
    _say_what_will_still_fail(results, chosen)
    return 0


def _refuse_if_unbounded(each: Ranked) -> None:
    if each.record.uses in CHECKER_STAGES and each.record.scope is None and not each.fault.attempt:
        raise UserError(
            f"the record of {each.stage} is from a jobrunner that did not store how large each error is; "
            "run that stage again, and accept its new results"
        )


def _say_what_changed(file: KnownFile, accepted: list[Ranked]) -> None:
    changes = file.changes
    amounts = {"added": changes.added, "given a larger error": changes.raised, "removed as fixed": changes.removed}
    listed = ", ".join(f"{amount:,} {what}" for what, amount in amounts.items() if amount)
    numbers = {each.number for each in accepted}
    terminal.say(f"{file.path} accepts {count(len(numbers), 'fault')} of this run. Entries: {listed or 'no change'}.")
    name = shlex.quote(str(file.path))
    terminal.say(f"Use it with `--known {name}`, or name it under `known:` at the top of the job.")


def _say_what_will_still_fail(results: Results, chosen: list[Ranked]) -> None:
    for each in chosen:
        if not each.fault.accept:
            terminal.say(f"Fault {each.number} has no entries, so write its own: {one_line(each.fault.title, 200)}")
    for name, record in results.stages.items():
        if record.has_trouble_besides_faults:
            terminal.say(f"No entry can accept this: {name} is {record.status}: {one_line(record.reason or '')}")
