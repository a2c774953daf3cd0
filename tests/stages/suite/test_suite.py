"""The pytest stage."""

import signal
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.records.results import Record
from jobrunner.stages.suite import schedule
from support.workspace import eventually, shell

EVERY_KIND = """
    import os, pathlib, signal, time, pytest

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError("teardown")

    @pytest.mark.parametrize("n", range(20))
    def test_passes(n): pass
    def test_fails(): assert 1 == 2, "\\x1b[31m<b>"
    def test_segfaults(): os.kill(os.getpid(), signal.SIGSEGV)
    def test_hangs(): time.sleep(300)
    def test_exits(): pytest.exit("enough", returncode=0)
    def test_teardown(bad_teardown): pass
    def test_skips(): pytest.skip()
    @pytest.mark.xfail
    def test_xfails(): assert False
    def test_flaky():
        marker = pathlib.Path("tried")
        assert marker.exists() or marker.touch()
    def test_times_the_machine():
        siblings = pathlib.Path(f"/proc/{os.getppid()}/task/{os.getppid()}/children")
        assert not siblings.exists() or siblings.read_text().split() == [str(os.getpid())]
"""


def outcomes(ws):
    return {
        name.partition("::")[2] or name: outcome
        for name, outcome in Record(**ws.record("pytest")).tests.outcomes().items()
    }


def test_in_parallel_each_test_gets_its_own_outcome(ws):
    ws.write("test_all.py", EVERY_KIND)
    ws.write("test_broken.py", "import not_a_real_module")
    ws.job({"name": "pytest", "with": {"workers": 3, "alone": "*times_the*", "test_timeout": 2}})
    assert ws.run() == 1
    assert outcomes(ws) == {
        **{f"test_passes[{n}]": "passed" for n in range(20)},
        **dict.fromkeys(["test_fails", "test_segfaults", "test_hangs", "test_exits"], "failed"),
        **dict.fromkeys(["test_teardown", "test_broken.py"], "error"),
        "test_skips": "skipped",
        "test_xfails": "xfailed",
        "test_flaky": "flaky",
        "test_times_the_machine": "passed",
    }
    failures = ws.record("pytest")["tests"]["failures"]
    assert "SIGSEGV" in failures["test_all.py::test_segfaults"]["detail"]
    assert "in test_hangs" in failures["test_all.py::test_hangs"]["detail"]
    suite = ElementTree.parse(ws.artifact("pytest", "junit.xml")).find("testsuite")
    assert (len(suite), suite.get("failures"), suite.get("errors")) == (30, "4", "2")


def test_selection_and_known_failures(ws):
    ws.write(
        "a/test_a.py",
        "import pytest\ndef test_old(): 1/0\ndef test_other(): 1/0\n@pytest.mark.slow\ndef test_slow(): 1/0\n",
    )
    ws.write("a/test_ignored.py", "1/0")
    ws.write("b/test_b.py", "1/0")
    settings = {"paths": "a", "ignore": "a/test_ignored.py", "markers": "not slow", "k": "not other"}
    ws.job({"name": "pytest", "with": settings, "known": {"*::test_old": "it always was"}})
    assert ws.run() == 0
    assert ws.record("pytest")["tests"]["failures"]["a/test_a.py::test_old"]["known"] == "it always was"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "no test was collected"),
        ({"test_a.py": "import pytest\ndef test_a(): pytest.skip()"}, "every test was skipped"),
        (
            {"conftest.py": "import pytest\ndef pytest_sessionstart(): pytest.exit('no CUDA', 0)"},
            "no test was collected",
        ),
        ({"pytest.ini": "[pytest]\naddopts = --from-a-missing-plugin"}, "a plug-in that it needs"),
        (
            {
                "test_a.py": "def test_a(): pass",
                "conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 1",
            },
            "exit code 1",
        ),
    ],
)
def test_a_suite_that_shows_nothing_or_fails_as_a_whole_is_not_ok(ws, files, words):
    for name, text in files.items():
        ws.write(name, text)
    ws.job({"name": "pytest"})
    assert ws.run() == 1
    assert words in ws.record("pytest")["reason"]


def test_an_interrupted_suite_keeps_its_outcomes_and_goes_on(ws):
    ws.write(
        "test_a.py",
        """
        import os, time
        def test_first(): print(file=open("ran", "a"))
        def test_second():
            if not os.path.exists("pid"):
                print(os.getpid(), file=open("pid", "w"), flush=True)
                time.sleep(300)
        """,
    )
    ws.job({"name": "pytest", "timeout": 100})
    runner = ws.spawn()
    ws.pid("pid")
    assert eventually(lambda: list(ws.folder.glob("out/stages/pytest/1/artifacts/outcomes.jsonl")))
    runner.send_signal(signal.SIGTERM)
    runner.wait(60)
    assert outcomes(ws) == {"test_first": "passed"}
    assert ws.run("--resume", "--set", "pytest.timeout=200") == 0
    assert (ws.record("pytest")["tests"]["counts"], (ws.folder / "ran").read_text()) == ({"passed": 2}, "\n")


def test_the_suite_sees_the_installed_code_not_the_source_tree(ws):
    """The wheel leaves the sub-package out, which tests run in the source tree would never notice."""
    upstream = ws.library(tests="def test_packaged(): import gadget.forgotten\n")
    ws.write("lib/gadget/forgotten/__init__.py", "")
    ws.write("lib/conftest.py", "")
    ws.write("lib/vendored/gadget.py", "")
    ws.write(
        "lib/extra/test_stray.py", "import sys\nsys.path.insert(0, 'vendored')\nimport gadget\ndef test_a(): pass\n"
    )
    ws.write("lib/gadget/test_inside.py", "from . import VALUE\ndef test_inside(): assert VALUE == 1\n")
    stages = [{"name": name, "uses": "pytest", "with": {"paths": name}} for name in ("tests", "extra", "gadget")]
    ws.job(
        {"name": "install"},
        *stages,
        shell("untouched", 'test -e "$JOBRUNNER_UPSTREAM/gadget/forgotten/__init__.py"'),
        upstream=upstream,
    )
    assert ws.run() == 1
    assert ws.statuses() == {"install": "ok", "tests": "failed", "extra": "failed", "gadget": "ok", "untouched": "ok"}
    assert ws.failing("extra") == {"tested_installed_code"}


@pytest.mark.gpu
def test_a_test_that_breaks_the_cuda_context_costs_only_itself(ws):
    ws.write(
        "test_a.py",
        """
        import torch
        def test_poisons(): torch.zeros(1, device="cuda")[torch.tensor([9], device="cuda")]
        def test_next(): assert torch.ones(2, device="cuda").sum() == 2
        """,
    )
    ws.job({"name": "pytest"})
    assert ws.run() == 1
    assert outcomes(ws) == {"test_poisons": "failed", "test_next": "passed"}


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 99)), unique=True), st.integers(1, 5))
def test_every_test_is_scheduled_once(tests, workers):
    names = [f"file{file}::test{test}" for file, test in tests]
    assert sorted(name for batch in schedule.batches(names, workers) for name in batch) == sorted(names)
