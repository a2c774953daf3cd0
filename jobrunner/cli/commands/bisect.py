"""`jobrunner bisect`: the first commit or release with a regression, or with changed numbers."""

import argparse
from collections.abc import Sequence

from ...base.errors import UserError
from ...base.text import count
from ...bisect import history, search, symptoms
from ...records import reading
from ...records.results import Results
from ...report import facts, terminal
from ...run import staleness
from ...run.runner import redactor_for
from ...run.target import Target, run_target
from ...sources.upstream import Upstream
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_job_options(parser)
    parser.add_argument("--good", metavar="PIN", required=True, help="a commit or release without the fault")
    parser.add_argument("--bad", metavar="PIN", required=True, help="a commit or release with the fault")
    parser.add_argument("--only", metavar="A,B", action="append", default=[], help="run and judge only these stages")
    parser.add_argument(
        "--check",
        metavar="NAME",
        help="judge only this check, test or metric, or this kernel's numbers; * matches anything",
    )
    parser.add_argument(
        "--fail-on",
        choices=["regression", "change"],
        default="regression",
        help="`change` follows changed numbers even if something regressed too (default: regression)",
    )
    parser.add_argument("--out", metavar="DIR", help="each run gets DIR/<pin> (default: $OUT_DIR, else runs/<job>)")
    parser.set_defaults(skip=[], resume=True)


class _Stopped(UserError):
    def __init__(self, exit_code: int) -> None:
        super().__init__("bisect was stopped; the same command continues it")
        self.exit_code = exit_code


class _Runs:
    """The results folders are a bisection's only state."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.made, self.reused = args, 0, 0

    def target(self, pin: str) -> Target:
        return options.target(self.args, pin, one_of_many=True)

    def results(self, pin: str) -> Results:
        target = self.target(pin)
        if (target.folder / reading.FILE_NAME).exists():
            earlier = reading.read_whole(target.folder)
            if self._answers(earlier, target):
                self.reused += 1
                return earlier
        self.made += 1
        outcome = run_target(target, options.selection(self.args))
        terminal.say()
        if outcome.exit_code > 128:
            raise _Stopped(outcome.exit_code)
        return outcome.results

    def _answers(self, earlier: Results, target: Target) -> bool:
        """A blocked stage is no answer, so a revision that did not install is tried again."""
        stale = staleness.stale_stages(target.audit, earlier)
        for name in options.selection(self.args).asked(target.audit.steps):
            record = earlier.stages.get(name)
            if record is None or record.started is None or record.is_unfinished or name in stale:
                return False
        return True


def _pinned(runs: _Runs, option: str, pin: str) -> Upstream:
    try:
        upstream = runs.target(pin).audit.upstream
    except UserError as error:
        raise UserError(str(error).replace("--rev:", f"{option}:")) from None
    assert upstream  # a job without one cannot be pinned
    return upstream


def main(args: argparse.Namespace) -> int:
    runs, selection = _Runs(args), options.selection(args)
    good, bad = _pinned(runs, "--good", args.good), _pinned(runs, "--bad", args.bad)
    audit = runs.target(good.pin).audit
    selection.check(audit.steps)
    stages, redactor = selection.asked(audit.steps), redactor_for(audit)
    try:
        line = history.between(good, bad)
    except UserError as error:
        raise UserError(redactor.text(str(error))) from None
    terminal.say(f"bisect: {count(len(line.parents), line.noun)} to search; first the two ends")
    base, worst = runs.results(good.pin), runs.results(bad.pin)
    wrong = symptoms.find(base, worst, stages, args.check, prefer_numbers=args.fail_on == "change")
    if not wrong:
        what = f"nothing named '{args.check}'" if args.check else f"nothing in {', '.join(stages)}"
        raise UserError(
            f"{what} regressed or changed its numbers from --good ({facts.tally(base)}) "
            f"to --bad ({facts.tally(worst)}); see "
            f"`jobrunner compare {runs.target(good.pin).folder} {runs.target(bad.pin).folder}`"
        )
    seen = {bad.pin: symptoms.judge(base, worst, wrong)}
    terminal.say(f"bisect: looking for what {bad.pin} shows: {seen[bad.pin][1]}")

    def judge(pin: str, left: int) -> search.Verdict:
        terminal.say(f"bisect: {count(left, line.noun)} left; trying {pin}")
        verdict, why = seen[pin] = symptoms.judge(base, runs.results(pin), wrong)
        terminal.say(f"bisect: {verdict} {pin}  {why}".rstrip())
        return verdict

    found = search.suspects(line.parents, bad.pin, judge)
    # A branch that left the history before --good may have carried the fault from there.
    for fork in line.parents[found[0]]:
        if fork != good.pin and fork not in line.parents and judge(fork, len(found)) == "bad":
            terminal.say(f"\nThe fault is older than --good: a merged branch brought it back from {fork}.")
            return 1
    _print_answer(line, found, seen)
    terminal.say(f"{count(runs.made, 'run')}, {runs.reused} reused. Results: {runs.target(found[-1]).folder}")
    return int(len(found) > 1)


def _print_answer(line: history.History, found: Sequence[str], seen: dict[str, tuple[search.Verdict, str]]) -> None:
    first = f"The {'last' if line.backwards else 'first'} bad {line.noun}"
    if len(found) == 1:
        terminal.say(f"\n{first} is {found[0]} {line.subjects.get(found[0], '')}".rstrip())
        terminal.table([[seen[found[0]][1]]])
    else:
        terminal.say(f"\n{first} is one of these; only the last could be tested:")
        terminal.table([[pin, line.subjects.get(pin, ""), seen[pin][1]] for pin in found])
