"""Generated suites get plain pytest's verdict. SUITE_SEEDS=0-300 tries more of them."""

import json
import os
import random
import signal
import subprocess
import sys

import pytest

from jobrunner.records.results import Record
from support.workspace import eventually

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SUITE_SEEDS", "0-3").split("-"))
SCOPES = ("function", "class", "module", "package", "session")

HEADER = "import os, signal, unittest, warnings, pytest\nfrom state import STATE\n"
SOUND = {
    "passes": "def NAME(): pass",
    "many": "@pytest.mark.parametrize('n', range(30))\ndef NAME(n): pass",
    "from_a_set": "@pytest.mark.parametrize('case', {('a',), ('b',), ('c',)})\ndef NAME(case): pass",
    "skips": "def NAME(): pytest.skip()",
    "xfails": "@pytest.mark.xfail\ndef NAME(): assert False",
    "known": "def NAME(): assert os.environ.get('MENDED')",
    "known_crash": "def NAME():\n    if not os.environ.get('MENDED'): os.kill(os.getpid(), signal.SIGKILL)",
    "warns": "def NAME(): warnings.warn('old')",
    "unittest": "class TestNAME(unittest.TestCase):\n    def test_it(self): self.assertEqual(1, 1)",
    **{scope: f"def NAME({scope}_fixture): pass" for scope in SCOPES},
}
ORDERED = {
    "pollutes": "def NAME(): STATE['dirty'] = True",
    "cleans": "def NAME(): STATE['dirty'] = False",
    "needs_clean": "def NAME(): assert not STATE['dirty']",
    "needs_dirty": "def NAME(): assert STATE['dirty']",
    "dies_if_dirty": "def NAME():\n    if STATE['dirty']: os.kill(os.getpid(), signal.SIGKILL)",
}
FAULTY = {
    "fails": "def NAME(): assert False",
    "dies": "def NAME(): os.kill(os.getpid(), signal.SIGKILL)",
    "exits": "def NAME(): pytest.exit('enough', returncode=3)",
    "strict": "@pytest.mark.xfail(strict=True)\ndef NAME(): pass",
    "subtest": "class TestNAME(unittest.TestCase):\n    def test_it(self):\n        with self.subTest(): self.fail()",
    "unimportable": "import not_a_real_module",
}
FINISH = "def pytest_sessionfinish(session, exitstatus):\n    "
HOOKS = {
    "gate": FINISH + "session.exitstatus = 1",
    "gate_if_green": FINISH + "if exitstatus == 0: session.exitstatus = 1",
    "gate_on_the_total": FINISH + "if STATE['ran'] == len(session.items): session.exitstatus = 1",
    "floor": FINISH + "if STATE['ran'] < len(session.items): session.exitstatus = 1",
    "own_code": FINISH + "if session.testsfailed: session.exitstatus = 9",
    "forgives": FINISH + "if exitstatus == 1: session.exitstatus = 0",
    "raises": "def pytest_unconfigure(): raise OSError('late')",
    "at_exit": "import atexit, os\natexit.register(os._exit, 3)",
    "counts": "@pytest.hookimpl(wrapper=True)\ndef pytest_runtestloop(session):\n"
    "    yield\n    session.testsfailed += 1\n    return True",
}
CONFTEST = """
import os, time, pytest
from state import STATE

def pytest_runtest_setup():
    STATE['ran'] += 1
    if STATE['ran'] == int(os.environ.get('PAUSE_AT', 0)) and not os.path.exists('paused'):
        open('paused', 'w').close()
        time.sleep(300)

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.duration = {secs}
    if os.environ.get('MENDED') and (report.when == 'call' or not report.passed):
        with open('plain.txt', 'a') as log:
            print(report.nodeid, report.failed, file=log)
    return report
"""
FIXTURE = "@pytest.fixture(scope='{0}')\ndef {0}_fixture():\n    {1}\n    yield\n    {2}\n"


def generate(ws, rng):
    """Returns the stage's settings, and whether running in parallel may hide a failure of this suite."""
    menu = [*SOUND, "known", "many"]
    if rng.random() < 0.5:
        menu += [*ORDERED, "pollutes"]
    if rng.random() < 0.25:
        menu += rng.sample(sorted(FAULTY), 2)
    kinds = []
    for file in range(rng.randint(1, 3)):
        own = ["passes", *rng.choices(menu, k=rng.randint(1, 5))]
        rng.shuffle(own)
        sources = [(SOUND | ORDERED | FAULTY)[kind].replace("NAME", f"test_{kind}_{n}") for n, kind in enumerate(own)]
        ws.write(f"test_{file}.py", HEADER + "\n".join(sources) + "\n")
        kinds += own

    is_slow = rng.random() < 0.5  # pretended, so that the stage takes its ways for slow suites
    conftest = [CONFTEST.format(secs=3.0 if is_slow else 0.0)]
    for scope in SCOPES:
        steps = rng.choices([("pass", "pass"), ("1 / 0", "pass"), ("pass", "1 / 0")], [12, 1, 3])[0]
        conftest.append(FIXTURE.format(scope, *steps))
    hook = rng.choice(sorted(HOOKS)) if rng.random() < 0.4 else None
    ws.write("conftest.py", "\n".join([*conftest, HOOKS.get(hook, "")]))
    ws.write("state.py", "STATE = {'dirty': False, 'ran': 0}")
    options = ["", "", "-W error"] if hook == "forgives" else ["", "", "-W error", "-x", "--maxfail=2"]
    ws.write("pytest.ini", f"[pytest]\naddopts = {rng.choice(options)}")

    workers = rng.choice([None, None, 2, "auto"])
    can_hide = hook == "at_exit" or any(kind in ORDERED or kind == "known_crash" for kind in kinds)
    return {"workers": workers}, is_slow and workers is not None and can_hide


def run_until_interrupted(ws, tests):
    """Stops the run as a process begins that many tests, if one ever does."""
    ws.env["PAUSE_AT"] = str(tests)
    runner = ws.spawn()
    assert eventually(lambda: (ws.folder / "paused").exists() or runner.poll() is not None, seconds=120)
    runner.send_signal(signal.SIGTERM)
    runner.wait(60)


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
@pytest.mark.usefixtures("without_plugins")
def test_the_stage_agrees_with_plain_pytest(ws, seed):
    rng = random.Random(seed)
    settings, may_hide = generate(ws, rng)
    # Plain pytest "fails only as known says" if it passes once the known tests are mended.
    plain = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=ws.folder, env={**ws.env, "MENDED": "1"})
    ws.job({"name": "pytest", "with": settings, "known": {"*::test_known_*": "expected"}})
    if seed % 2:
        run_until_interrupted(ws, rng.randint(2, 5))
        ws.run("--resume")
    else:
        ws.run()
    record = Record(**ws.record("pytest"))
    assert record.status in ("ok", "failed")
    print("AGREEMENT", json.dumps([plain.returncode, record.status, may_hide]))

    if plain.returncode == 0:
        assert record.status == "ok"
    elif not may_hide or "workers" not in record.info:
        assert record.status == "failed"

    log = ws.folder / "plain.txt"
    if log.exists() and not may_hide and plain.returncode != 0:
        reports = [line.split() for line in log.read_text().splitlines()]
        failed = {name for name, has_failed in reports if has_failed == "True"}
        ours = {name for name, outcome in record.tests.outcomes().items() if outcome in ("failed", "error")}
        comparable = {name for name, _ in reports if "known" not in name and "xfails" not in name}
        assert ours & comparable == failed & comparable
