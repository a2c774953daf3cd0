"""What several calls of one function show of a fault."""

from jobrunner.stages.checker.core.results import Fault, Reproducer
from jobrunner.stages.checker.faults.merging import merged


def part(check, **fields):
    return Fault("key", check, "wrong", checks=[check], **fields)


def test_the_part_with_a_reproducer_gives_the_words():
    fault = merged([part("first"), part("proven", reproducer=Reproducer("exit(1)"))])
    assert (fault.title, fault.checks, fault.reproducer.script) == ("proven", ["first", "proven"], "exit(1)")


def test_its_entries_name_the_axes_and_patterns_of_every_part():
    first = part("first", axes=["layout"], patterns=["forward/k/*"])
    fault = merged([first, part("second", axes=["layout", "dtype"], patterns=["backward/k/*"])])
    assert (fault.axes, fault.patterns) == (["layout", "dtype"], ["backward/k/*", "forward/k/*"])
