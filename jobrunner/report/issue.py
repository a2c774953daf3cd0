"""A run's faults as Markdown for the upstream's tracker: effect, versions, hardware and reproducer."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..base import recorded
from ..base.paths import without_paths
from ..base.text import count
from ..records.results import Results
from . import facts, faults, unchecked
from .faults import Ranked
from .render.markdown import bullets, escaped, fenced, joined, table
from .render.shortening import last_lines

_OUR_OWN_STAGES = ("env",)  # its faults are those of the auditor's machine
_TRACEBACK_LINES = 40
_EFFECTS = {
    "wrong": "the result is wrong, and nothing is raised",
    "crash": "the call crashes or hangs",
    "contract": "the call does not keep its contract",
}


def of_run(results: Results, folder: Path | None, numbers: Sequence[int] = ()) -> str:
    """The faults with these `numbers`; without any, the new faults, or else the known ones."""
    writer = _Writer(results, folder)
    return joined(writer.blocks(_chosen(results, numbers)), rest="`--fault N` writes one fault at a time")


def _chosen(results: Results, numbers: Sequence[int]) -> list[Ranked]:
    if numbers:
        return faults.numbered(results, numbers)
    every = (each for each in faults.ranked(results) if each.record.uses not in _OUR_OWN_STAGES)
    new, known = faults.split([each for each in every if not (each.fault.origin and results.upstream)])
    return new or known


class _Writer:
    """Every text from the results goes through `public`."""

    def __init__(self, results: Results, folder: Path | None) -> None:
        self.results, self.folder = results, folder
        self.local_folders = [Path.home(), Path.cwd(), *([folder.absolute()] if folder else [])]
        version = results.upstream.version if results.upstream else None
        self.release = self.public(" ".join(filter(None, (facts.package(results), version))))

    def public(self, text: str) -> str:
        return without_paths(text, self.local_folders)

    def blocks(self, chosen: list[Ranked]) -> Iterator[str]:
        release = f" in {escaped(self.release)}" if self.release else ""
        if not chosen:
            yield f"# No fault to report{release}{'' if facts.is_whole(self.results) else ', in what was checked'}"
            yield f"The audit's status is {self.results.status}. Stages: {facts.tally(self.results) or 'none'}."
        elif len(chosen) == 1:
            yield f"# {escaped(self.public(chosen[0].fault.title))}"
            yield from self._fault(chosen[0], "##")
        else:
            yield f"# {count(len(chosen), 'fault')}{release}"
            yield from self._environment(chosen)
            for position, each in enumerate(chosen, 1):
                yield f"## {position}. {escaped(self.public(each.fault.title))}"
                yield from self._fault(each, "###")
        if len(chosen) == 1:
            yield from self._environment(chosen)
        yield bullets((heading, self.public(text)) for heading, text in unchecked.caveats(self.results).items())

    def _fault(self, each: Ranked, heading: str) -> Iterator[str]:
        fault = each.fault
        # Only the checker, which writes reproducers, knows that a wrong result came without an error.
        effect = _EFFECTS[fault.severity] + faults.rarity(fault) if fault.reproducer else faults.severity(fault)
        particulars = {"Effect": effect}
        particulars |= faults.particulars(fault)
        if fault.checks:
            particulars["Fails"] = faults.failing(fault)
        if each.is_stale:
            particulars["Stale"] = "the audit has changed since this was found"
        yield bullets((name, self.public(text)) for name, text in particulars.items())
        if fault.traceback.strip():
            yield f"{heading} Traceback"
            yield fenced(last_lines(self.public(fault.traceback), _TRACEBACK_LINES))

        if script := faults.reproducer_text(fault, self.folder):
            yield f"{heading} Reproducer"
            yield "It exits 1 while the fault remains, 0 once it is fixed, and 2 if it could not judge."
            if data := [Path(file).name for file in faults.reproducer_data(each)]:
                name = Path(fault.reproducer or "").name
                yield f"Save it as {escaped(name)}, beside {escaped(', '.join(data))}, which holds its inputs."
            if recorded.MARK in script:
                yield (
                    "**Warning: the .pt file holds real values that were recorded from the workload, and they may be "
                    "private. Look at it before you attach it.**"
                )
            yield fenced(self.public(script), "python")
        elif fault.reproducer:
            name = escaped(Path(fault.reproducer).name)
            yield f"The reproducer, {name}, is not in the folder of these results, so it is not shown."
        elif fault.why_no_reproducer:
            yield f"There is no reproducer: {escaped(self.public(fault.why_no_reproducer))}."

    def _environment(self, chosen: list[Ranked]) -> Iterator[str]:
        """Of the stages that found the faults: others may have run elsewhere."""
        finders = self.results.model_copy(update={"stages": {each.stage: each.record for each in chosen}})
        rows = {"Release": self.release or "not recorded: please add it", "Commit": self.results.sha}
        rows |= {facts.MACHINE_WORDS.get(what, what): value for what, value in facts.machine(finders).items()}
        rows["Date"] = facts.date(self.results.started)
        yield "## Versions and hardware"
        yield table(("What", "Version"), ([what, self.public(value)] for what, value in rows.items() if value))
