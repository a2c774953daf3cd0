"""Which stages a run includes, and what their statuses add up to. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..base.errors import UserError, suggest
from ..job.loader import Step
from ..records.results import Record


@dataclass(frozen=True)
class Selection:
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    resume: bool = False
    stops_at_failure: bool = False

    @classmethod
    def parse(cls, only: Sequence[str], skip: Sequence[str], resume: bool) -> "Selection":
        """From the values of --only and --skip, each a list with commas."""

        def names(values: Sequence[str]) -> tuple[str, ...]:
            # An empty value stays, to be refused: `--only "$UNSET"` must not run everything.
            return tuple(name.strip() for value in values for name in value.removesuffix(",").split(","))

        return cls(names(only), names(skip), resume)

    def check(self, steps: Sequence[Step]) -> None:
        names = [step.name for step in steps]
        for option, given in (("--only", self.only), ("--skip", self.skip)):
            for name in given:
                if name not in names:
                    hint, listed = suggest(name, names), f"choose from: {', '.join(names)}"
                    if hint != listed:
                        hint += f" ({listed})"
                    raise UserError(f"{option}: there is no stage '{name}'; {hint}")
        if not self.asked(steps):
            raise UserError("--skip leaves no stage to run")

    def asked(self, steps: Sequence[Step]) -> list[str]:
        return [step.name for step in steps if step.name not in self.skip and (not self.only or step.name in self.only)]


def to_run(
    steps: Sequence[Step],
    selection: Selection,
    records: Mapping[str, Record],
    usable: Callable[[str], bool],
    relies_on: Callable[[Step], list[str]] = lambda _: [],
) -> list[Step]:
    """`usable` says whether what an `ok` stage left on this machine is still there.

    `relies_on` names the stages whose work a stage may use although it does not `need` them.
    """

    def is_done(name: str) -> bool:
        return records[name].status == "ok" and not records[name].stale

    asked = set(selection.asked(steps))
    chosen = {name for name in asked if not (selection.resume and is_done(name))}
    # An install of the same things leaves what follows it current.
    unchanging = {step.name for step in steps if step.uses == "install" and is_done(step.name)}
    size = None
    while size != len(chosen):
        size = len(chosen)
        for step in reversed(steps):
            if step.name in chosen:
                wanted = {*step.needs, *relies_on(step)}
                unmet = {name for name in wanted if not (is_done(name) and usable(name))}
                chosen |= unmet.difference(selection.skip)
        for step in steps:
            will_go_stale = any(need in chosen and need not in unchanging for need in step.needs)
            if will_go_stale and step.name in asked:
                chosen.add(step.name)
    return [step for step in steps if step.name in chosen]


def job_status(records: Mapping[str, Record]) -> Literal["ok", "incomplete", "failed", "interrupted"]:
    if any(record.fails_the_job for record in records.values()):
        return "failed"
    if any(record.is_unfinished for record in records.values()):
        return "interrupted"
    return "ok" if all(record.is_acceptable for record in records.values()) else "incomplete"


def exit_code(judged: Sequence[Step], records: Mapping[str, Record], fail_on: str) -> int:
    if any(step.stage.required and records[step.name].status != "ok" for step in judged):
        return 3
    if fail_on == "any" and not all(records[step.name].is_acceptable for step in judged):
        return 1
    return 0
