"""One fault from what several investigations found of it, as when a scan checks four calls of one function."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from jobrunner.base.text import some

from ..core.results import Fault, Findings


def merged(parts: Sequence[Fault]) -> Fault:
    """It is told in the words of a part that ordinary code meets, and of those in one that has a reproducer."""
    telling = min(parts, key=lambda part: (part.reach == "rare", part.reproducer is None, not part.why_no_reproducer))
    return replace(
        telling,
        checks=sorted({check for part in parts for check in part.checks}),
        axes=list(dict.fromkeys(axis for part in parts for axis in part.axes)),
        patterns=sorted({pattern for part in parts for pattern in part.patterns}),
    )


class Variants:
    """The faults of the variants of several subjects. Those with one key are one fault."""

    def __init__(self) -> None:
        self._subjects: dict[str, str] = {}
        self._findings: dict[str, Findings] = {}
        self._parts: dict[str, list[tuple[tuple[float, ...], str, Fault]]] = defaultdict(list)

    def expect(self, subject: str, label: str) -> None:
        self._subjects[label] = subject

    def add(self, label: str, findings: Findings, faults: Sequence[tuple[Fault, tuple[float, ...]]]) -> None:
        """Each fault comes with how odd its trigger is, and without its subject's name in the title.

        The faults of the subject's other variants are written anew too, as this one may have passed.
        """
        self._findings[label] = findings
        for fault, oddness in faults:
            self._parts[fault.key].append((oddness, label, fault))
        for parts in self._parts.values():
            if any(self._subjects[each] == self._subjects[label] for _, each, _ in parts):
                ordered = {each: fault for _, each, fault in sorted(parts, key=lambda part: part[:2])}
                self._findings[next(iter(ordered))].add_fault(self._fault(ordered))

    def _fault(self, parts: dict[str, Fault]) -> Fault:
        fault, subjects = merged(list(parts.values())), sorted({self._subjects[label] for label in parts})
        others = [label for label, subject in self._subjects.items() if subject in subjects and label not in parts]
        checks = {check.removesuffix(label) for label, part in parts.items() for check in part.checks}
        needs, regardless = list(fault.needs), list(fault.regardless)
        if any(self._has_passed(label, checks) for label in others):
            needs.append(f"the variant {some(sorted(parts))}")
        elif not others and len(parts) > len(subjects):
            regardless.append("the variant")
        return replace(fault, title=f"{some(subjects)}: {fault.title}", needs=needs, regardless=regardless)

    def _has_passed(self, label: str, checks: set[str]) -> bool:
        results = self._findings[label].results if label in self._findings else []
        alike = [result for result in results if result.check.removesuffix(label) in checks]
        return any(result.outcome == "passed" for result in alike) and not any(result.failed for result in alike)
