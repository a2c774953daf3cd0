"""SIGKILL at seeded random moments. KILLS=200 is the long mode."""

import os
import random
import time
from pathlib import Path

import pytest

from support.workspace import eventually, shell

NAMES = [f"s{index}" for index in range(8)]


def processes_of(folder):
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"JOBRUNNER_CACHE={folder}/".encode() in environ.read_bytes():
                found.append(environ.parent.name)
        except OSError:
            continue
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILLS", 8))))
def test_a_kill_at_any_moment_loses_nothing(ws, seed):
    chance = random.Random(seed)
    ws.job(*(shell(name, f"echo {name} >> began; setsid sleep 300 & sleep 0.01; echo out") for name in NAMES))
    began, runner = ws.write("began", ""), ws.spawn()
    # From the runner's own progress, so that the moments spread over the job on any machine.
    reached = chance.randrange(len(NAMES) + 1)
    assert eventually(lambda: (ws.folder / "out").exists() and len(began.read_text().split()) >= reached)
    time.sleep(chance.uniform(0, 0.03))
    runner.kill()
    runner.wait()
    assert eventually(lambda: not processes_of(ws.folder))

    started = began.read_text().split()
    statuses = ws.statuses() if started or (ws.folder / "out/results.json").exists() else {}
    finished = [name for name, status in statuses.items() if status == "ok"]
    assert finished in (started, started[:-1])
    assert all(ws.log(name) == "out\n" for name in finished)

    assert ws.run("--resume") == 0
    assert ws.statuses() == dict.fromkeys(NAMES, "ok")
    assert all(began.read_text().split().count(name) == 1 for name in finished)
