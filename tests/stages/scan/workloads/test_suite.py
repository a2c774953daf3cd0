"""The sampler's choices, with a made-up suite and clock in place of the workers."""

from types import SimpleNamespace
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.scan.workloads import suite
from jobrunner.stages.shared.isolate import Ending

FILES = st.lists(st.lists(st.sampled_from(["passed", "failed", "skipped", "dies"]), max_size=3), min_size=1, max_size=8)


def sample(files, seconds_a_turn, stretches):
    """One worker runs one test a turn. Returns the outcome, and the tests in the order that they ran."""
    clock, ran = SimpleNamespace(monotonic=lambda: seconds_a_turn * len(ran)), []
    novelty = SimpleNamespace(has_repeated_for=lambda _: False)
    sampler = suite.Sampler(novelty, suite.Limits(10, 20, stretches), 1, [], lambda **_: None)
    worker = SimpleNamespace(task=None, child=SimpleNamespace(), is_fresh=True, is_set_up=True)

    def run():
        worker.task = sampler.next_task(worker)
        sampler.on_message(worker, ("listed", list(files), ""))
        while turn := sampler.next_task(worker):
            worker.task, left = turn, files[turn.file][len(turn.done) :]
            sampler.on_message(worker, ("collected", len(files[turn.file])))
            for outcome in left[:1]:
                ran.append((turn.file, outcome))
                sampler.on_message(worker, ("started", str(len(turn.done))))
                if outcome != "dies":
                    sampler.on_message(worker, ("finished", outcome, "", True))
            if left[:1] == ["dies"]:
                sampler.on_end(worker, Ending("died", reason="killed by SIGSEGV"))
            else:
                sampler.on_done(worker, turn)

    with mock.patch.object(suite, "time", clock), mock.patch.object(suite, "Pool", lambda *_: SimpleNamespace(run=run)):
        return sampler.run(None), ran


@given(FILES, st.sampled_from([0.1, 4, 60]), st.booleans())
def test_every_file_has_a_turn_before_any_has_a_second_or_is_named_as_a_gap(outcomes, seconds_a_turn, stretches):
    files = {f"test_{index}.py": tests for index, tests in enumerate(outcomes)}
    outcome, ran = sample(files, seconds_a_turn, stretches)
    served = [file for file, result in ran if result in ("passed", "failed")]
    assert len(set(served[: len(set(served))])) == len(set(served))
    for file, tests in files.items():
        if set(tests) - {"skipped"}:
            assert bool(outcome.files[file]) == (file not in served)
        if stretches and {"passed", "failed"} & set(tests):
            assert file in served
        if stretches and "dies" not in tests:
            assert not outcome.files[file]


def test_the_clock_stops_while_an_extension_is_built():
    clock = SimpleNamespace(monotonic=lambda: 0)
    sampler = suite.Sampler(SimpleNamespace(has_repeated_for=bool), suite.Limits(10, 0, False), 2, [], lambda **_: None)
    workers = [SimpleNamespace(task=None, child=SimpleNamespace(), is_fresh=True, is_set_up=True) for _ in range(2)]
    with mock.patch.object(suite, "time", clock):
        sampler.on_message(workers[0], ("listed", ["test_a.py", "test_b.py"], ""))
        for worker in workers:
            worker.task = sampler.next_task(worker)
            sampler.on_message(worker, ("building",))
            assert worker.child.patience > 600
        clock.monotonic = lambda: 600
        for worker in workers:
            sampler.on_message(worker, ("built",))
            assert worker.child.patience == 10
