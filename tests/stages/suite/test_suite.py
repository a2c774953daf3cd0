"""The pytest stage, on suites in the job's folder."""

import signal
from xml.etree import ElementTree

import pytest

from support.suites import outcomes
from support.workspace import eventually

pytestmark = pytest.mark.usefixtures("without_plugins")

EVERY_KIND = """
    import os, pathlib, signal, time, pytest

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError("teardown")

    @pytest.mark.parametrize("n", range(20))
    def test_passes(n): pass
    def test_fails(): assert 1 == 2, "\\x1b[31m<b>"
    def test_teardown(bad_teardown): pass
    def test_skips(): pytest.skip()
    @pytest.mark.xfail
    def test_xfails(): assert False
    def test_flaky():
        marker = pathlib.Path("tried")
        assert marker.exists() or marker.touch()
    def test_segfaults(): os.kill(os.getpid(), signal.SIGSEGV)
    def test_exits(): pytest.exit("enough", returncode=0)
"""
# Every test seems to take a minute, so the stage saves what it can. Each run of a test is logged.
SLOW = """
    import os, pytest

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(item, call):
        report = yield
        if call.when == "call":
            report.duration = 60.0
            with open("ran", "a") as log:
                print(item.name, os.getpid(), file=log)
        return report
"""
STOPS_EARLY = """
    def pytest_runtestloop(session):
        session.config.hook.pytest_runtest_protocol(item=session.items[0], nextitem=None)
        return True
"""
UNSTABLE = """
    import os, pytest
    @pytest.fixture(autouse=True, params=[(os.getpid(),)])
    def case(): pass
"""


def runs(ws):
    """The processes in which each test ran."""
    found = {}
    for line in (ws.folder / "ran").read_text().splitlines():
        name, pid = line.split()
        found.setdefault(name, []).append(pid)
    return found


def test_each_test_gets_its_own_outcome(ws):
    ws.write("test_all.py", EVERY_KIND)
    ws.write("test_broken.py", "import not_a_real_module")
    ws.job({"name": "pytest", "with": {"workers": 2, "args": ["-x"]}})
    assert ws.run() == 1
    assert outcomes(ws) == {
        **{f"test_passes[{n}]": "passed" for n in range(20)},
        **dict.fromkeys(["test_fails", "test_segfaults", "test_exits"], "failed"),
        **dict.fromkeys(["test_teardown", "test_broken.py"], "error"),
        "test_skips": "skipped",
        "test_xfails": "xfailed",
        "test_flaky": "flaky",
    }
    record = ws.record("pytest")
    segfault = record["tests"]["failures"]["test_all.py::test_segfaults"]
    assert ("SIGSEGV" in segfault["detail"], segfault["kind"]) == (True, "crashed")
    assert any("in test_segfaults" in fault.get("traceback", "") for fault in record["faults"])
    assert [fault["severity"] for fault in record["faults"]] == ["wrong", *["crash"] * 4]
    suite = ElementTree.parse(ws.artifact("pytest", "junit.xml")).find("testsuite")
    assert (len(suite.findall("testcase")), suite.get("failures"), suite.get("errors")) == (28, "3", "2")

    accepted = {pattern: entry for fault in record["faults"] for pattern, entry in fault["accept"].items()}
    ws.job({"name": "pytest", "known": accepted})
    assert ws.run() == 0


def test_a_hang_costs_one_test(ws):
    ws.write("test_a.py", "import time\ndef test_hangs(): time.sleep(300)")
    ws.job({"name": "pytest", "with": {"test_timeout": "1s"}})
    assert ws.run() == 1
    failure = ws.record("pytest")["tests"]["failures"]["test_a.py::test_hangs"]
    assert ("in test_hangs" in failure["detail"], failure["kind"]) == (True, "hung")


def test_a_slow_suite_is_rerun_only_up_to_its_last_failure(ws):
    ws.write("conftest.py", SLOW)
    ws.write(
        "test_a.py",
        """
        import pytest
        STATE = []
        def test_sets(): STATE.append(1)
        @pytest.mark.parametrize("n", range(40))
        def test_needs_it(n): assert STATE
        """,
    )
    ws.write("test_b.py", "def test_later(): pass\ndef test_timed(): pass\ndef test_old(): assert False")
    ws.job({"name": "pytest", "with": {"workers": 2, "alone": "*_timed"}, "known": {"*::test_old": "it always was"}})
    assert ws.run() == 0
    ran = runs(ws)
    assert "flaky" in outcomes(ws).values()
    assert (len(ran["test_sets"]), len(ran["test_later"]), len(ran["test_timed"])) == (2, 1, 1)
    assert [name for name, pids in ran.items() if ran["test_timed"][0] in pids] == ["test_old", "test_timed"]
    assert ws.record("pytest")["info"]["workers"] == 2
    assert "ran only in workers" in ws.output


def test_by_default_a_slow_suite_runs_in_one_process_and_gets_a_hint(ws):
    ws.write("conftest.py", SLOW)
    ws.write("test_a.py", "import pytest\n@pytest.mark.parametrize('n', range(60))\ndef test_a(n): pass")
    ws.job({"name": "pytest", "with": {"alone": "*0]"}})
    assert ws.run() == 0
    ran = runs(ws)
    assert ran == {f"test_a[{n}]": ran["test_a[0]"][:1] for n in range(60)}
    assert list(ran) == [f"test_a[{n}]" for n in range(60)]
    record = ws.record("pytest")
    assert (record["info"], record["scope"]["planned"], record["scope"]["judged"]) == ({"in_own_order": 60}, 2, 2)
    assert sum("`workers: auto`" in note for note in record["notes"]) == 1


def test_workers_whose_outcomes_were_all_replaced_are_not_reported(ws):
    ws.write("test_a.py", "def test_a(): pass\ndef test_b(): pass")
    ws.job({"name": "pytest", "with": {"workers": "auto"}})
    assert ws.run() == 0
    assert ws.record("pytest")["info"] == {"in_own_order": 2}
    assert "workers" not in ws.output


@pytest.mark.parametrize("workers", [0, 257, 1.5, True, "many", [2]])
def test_a_bad_number_of_workers_gets_one_message(ws, workers):
    ws.job({"name": "pytest", "with": {"workers": workers}})
    assert ws.run() == 2
    assert ws.output.count("with.workers") == ws.output.count("should be `auto` or a whole number") == 1


@pytest.mark.parametrize("ending", ["os._exit(0)", "pytest.exit('enough')"])
def test_a_known_crash_hides_nothing_that_earlier_tests_do_to_later_ones(ws, ending):
    ws.write("conftest.py", SLOW)
    ws.write(
        "test_a.py",
        f"""
        import os, pytest
        STATE = []
        def test_sets(): STATE.append(1)
        @pytest.mark.parametrize("n", range(2))
        def test_old(n): {ending}
        def test_needs_it(): assert STATE
        def test_suffers(): assert not STATE
        """,
    )
    ws.job({"name": "pytest", "known": {"*::test_old[*]": "it always did"}})
    assert ws.run() == 1
    failed = dict.fromkeys(["test_old[0]", "test_old[1]", "test_suffers"], "failed")
    assert outcomes(ws) == {"test_sets": "passed", "test_needs_it": "passed", **failed}
    assert {name: len(pids) for name, pids in runs(ws).items()} == {
        "test_sets": 2,
        "test_needs_it": 1,
        "test_suffers": 1,
    }


def test_a_known_crash_does_not_hide_how_the_session_ends(ws):
    ws.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    ws.write("test_a.py", "import os\ndef test_fine(): pass\ndef test_old(): os._exit(1)")
    ws.job({"name": "pytest", "known": {"*::test_old": "it always did"}})
    assert ws.run() == 1
    assert ws.failing("pytest") == {"session"}


@pytest.mark.parametrize(
    ("conftest", "last_test", "words"),
    [
        ("def pytest_configure(config): config.option.collectonly = True", "pass", "2 of the tests never ran"),
        (STOPS_EARLY, "pass", "1 of the tests never ran, first test_a.py::test_old"),
        (UNSTABLE, "os._exit(1)", "could not run again without test_a.py::test_old"),
    ],
    ids=["only collected", "stopped early", "unstable ids"],
)
def test_tests_that_never_ran_make_it_incomplete_whatever_is_known(ws, conftest, last_test, words):
    ws.write("conftest.py", conftest)
    ws.write("test_a.py", f"import os\ndef test_first(): pass\ndef test_old(): {last_test}")
    ws.job({"name": "pytest", "known": dict.fromkeys(["*::test_old*", "tests_ran", "session"], "expected")})
    assert ws.run() == 1
    record = ws.record("pytest")
    assert (record["status"], ws.failing("pytest")) == ("incomplete", set())
    assert words in record["reason"]


def test_ids_that_repeat_or_change_lose_no_test(ws):
    ws.write("conftest.py", f"{SLOW}\n    def pytest_collection_modifyitems(items): items.append(items[0])")
    ws.write(
        "test_a.py",
        """
        import os, pytest
        CALLS = []
        def test_twice():
            CALLS.append(1)
            assert len(CALLS) == 1
        @pytest.mark.parametrize("case", [(os.getpid(),)])
        def test_numbered(case): pass
        """,
    )
    ws.job({"name": "pytest", "with": {"workers": 2}})
    assert ws.run() == 1
    assert outcomes(ws) == {"test_twice": "passed", "test_numbered[case0]": "passed", "test_twice #2": "failed"}
    assert "differ from one process to the next" in ws.output


def test_selection(ws):
    ws.write(
        "a/test_a.py",
        "import pytest\ndef test_kept(): pass\ndef test_kept_other(): 1/0\n"
        "@pytest.mark.slow\ndef test_kept_slow(): 1/0\ndef test_unselected(): 1/0",
    )
    ws.write("a/test_ignored.py", "1/0")
    ws.write("b/test_b.py", "1/0")
    settings = {"paths": "a", "ignore": "a/test_ignored.py", "markers": "not slow", "k": "not other"}
    ws.job({"name": "pytest", "with": {**settings, "select": "*::test_kept*"}})
    assert ws.run() == 0
    assert (outcomes(ws), ws.record("pytest")["info"]["left_out"]) == ({"test_kept": "passed"}, 3)


def test_a_pattern_for_tests_excuses_nothing_else(ws):
    ws.write(
        "conftest.py",
        """
        import pytest
        @pytest.fixture(scope="session", autouse=True)
        def no_leak():
            yield
            raise OSError("a leak")
        def pytest_sessionfinish(session): session.exitstatus = 1
        """,
    )
    ws.write("test_a.py", "def test_old(): assert False")
    ws.write("test_b.py", "1/0")
    ws.job({"name": "pytest", "known": {"*": "all of it is old"}})
    assert ws.run() == 1
    record = ws.record("pytest")
    failures = record["checks"] | record["tests"]["failures"]
    unexcused = {name for name, check in failures.items() if not check["ok"] and not check.get("known")}
    assert unexcused == {"session", "teardown/no_leak", "test_b.py"}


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
    ],
)
def test_a_suite_that_shows_nothing_is_not_ok(ws, files, words):
    for name, text in files.items():
        ws.write(name, text)
    ws.job({"name": "pytest"})
    assert ws.run() == 1
    assert words in ws.output


def test_an_interrupted_suite_keeps_its_outcomes_and_starts_again(ws, tmp_path_factory):
    ws.env["JOBRUNNER_CACHE"] = str(tmp_path_factory.mktemp("cache"))  # apart from the folder that is tested
    ws.write("conftest.py", SLOW)
    ws.write(
        "test_a.py",
        """
        import os, time
        STATE = []
        def test_sets(): STATE.append(1)
        def test_suffers():
            if not os.path.exists("pid"):
                print(os.getpid(), file=open("pid", "w"), flush=True)
                time.sleep(300)
            assert not STATE
        """,
    )
    ws.job({"name": "pytest"})
    runner = ws.spawn()
    ws.pid("pid")
    assert eventually(lambda: any(b"workers: auto" in file.read_bytes() for file in ws.folder.glob("out/**/*.jsonl")))
    runner.send_signal(signal.SIGTERM)
    runner.wait(60)
    assert outcomes(ws) == {"test_sets": "passed"}
    assert ws.run("--resume") == 1
    assert outcomes(ws) == {"test_sets": "passed", "test_suffers": "failed"}
    assert "started again from its first test" in ws.output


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
