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
                    listed = f"choose from: {', '.join(names)}"
                    hint = suggest(name, names)
                    raise UserError(
                        f"{option}: there is no stage '{name}'; {hint}{'' if hint == listed else f' ({listed})'}"
                    )
        if not self.asked(steps):
            raise UserError("--skip leaves no stage to run")

    def asked(self, steps: Sequence[Step]) -> list[str]:
        return [step.name for step in steps if step.name not in self.skip and (not self.only or step.name in self.only)]


def to_run(
    steps: Sequence[Step], selection: Selection, records: Mapping[str, Record], usable: Callable[[str], bool]
) -> list[Step]:
    """`usable` says whether what an `ok` stage left on this machine is still there."""

    def done(name: str) -> bool:
        return records[name].status == "ok" and not records[name].stale

    chosen = {name for name in selection.asked(steps) if not (selection.resume and done(name))}
    for step in reversed(steps):
        if step.name in chosen:
            chosen.update(
                need for need in step.needs if need not in selection.skip and not (done(need) and usable(need))
            )
    return [step for step in steps if step.name in chosen]


def job_status(records: Mapping[str, Record]) -> Literal["ok", "failed", "interrupted"]:
    statuses = {record.status for record in records.values()}
    if statuses & {"failed", "crashed", "timeout", "blocked"}:
        return "failed"
    return "ok" if statuses <= {"ok", "skipped"} else "interrupted"


def exit_code(judged: Sequence[Step], records: Mapping[str, Record], fail_on: str) -> int:
    if any(step.stage.required and records[step.name].status != "ok" for step in judged):
        return 3
    return int(fail_on == "any" and any(records[step.name].status not in ("ok", "skipped") for step in judged))
