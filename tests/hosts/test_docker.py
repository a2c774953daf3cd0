"""The real `docker` client parses every command, and the server sees what Docker would be asked."""

import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from hosts.doubles.engine import Engine
from jobrunner.hosts.backends.base import STOCK_IMAGE
from support.workspace import shell

SUBMIT = ("submit", "job.yaml", "--on", "docker", "--out", "out")


@pytest.fixture
def engine(ws, image, tmp_path_factory):
    if not shutil.which("docker"):
        pytest.skip("needs the docker client")
    with closing(Engine(tmp_path_factory.mktemp("engine"), image)) as engine:
        ws.env["DOCKER_HOST"] = f"tcp://{engine.address}"
        yield engine


def test_container_is_fed_and_emptied_without_bind_mounts(ws, engine):
    ws.env["KEY"] = "a secret 'value'"
    script = 'test "${#KEY} ${#URL}" = "16 36"; env | grep -c ^JOBRUNNER_SECRET || true'
    ws.job(shell("only", script), secrets=["KEY"], env={"URL": "https://me:long-password@example.org"})
    assert ws.cli(*SUBMIT, "--detach", "--image", "mine:1", "--host-option=--memory=1g") == 0
    ws.env["DOCKER_HOST"] = "tcp://127.0.0.1:9"  # another shell

    assert ws.cli("fetch", "out") == 0

    ((name, spec),) = engine.created.items()
    config = spec["HostConfig"]
    assert (spec["Image"], spec["StopTimeout"], config["Init"]) == ("mine:1", 60, True)
    assert (config["ShmSize"], config["Memory"]) == (8 << 30, 1 << 30)
    assert [(gpu["Count"], gpu["Capabilities"]) for gpu in config["DeviceRequests"]] == [(-1, [["gpu"]])]
    assert not any(bind.startswith("/") for bind in config["Binds"])
    assert ws.log("only") == "0\n"
    assert not list((engine.folder / name).glob("tmp/*/files/**/job.yaml"))
    assert "long-password" not in next((engine.folder / name).glob("tmp/*/order.json")).read_text()
    assert engine.removed == {name}


def test_a_diff_takes_its_script_and_both_local_upstreams_along(ws, engine):
    for folder, factor in (("old", 1), ("new", 2)):
        ws.library(folder, code=f"FACTOR = {factor}\n")
    ws.write("train.py", "import gadget, torch\ntorch.nn.Tanh()(gadget.FACTOR * torch.ones(3))")
    sides = {"a": {"install": "older"}, "b": {"install": "install"}}
    older = {"name": "older", "uses": "install", "with": {"upstream": "./old"}}
    diff = {"name": "diff", "needs": "older", "with": {"run": "python train.py", **sides}}
    ws.job(older, {"name": "install"}, diff, upstream="./new")
    assert ws.cli(*SUBMIT) == 1, ws.output
    assert ws.record("diff")["info"]["first"] == {"step": 0, "phase": "input", "module": "script", "difference": 1}


def test_local_commits_need_no_git_and_take_turns_on_the_gpu(ws, engine):
    library, commits = ws.folder / "lib", []
    for value in (1, 2):
        ws.library(code=f"VALUE = {value}\n")
        for argv in (["init", "-q"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "x"]):
            subprocess.run(["git", *argv], cwd=library, check=True)
        commits.append(subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=library, text=True).strip())
    ws.job({"name": "install"}, shell("value", "python -c 'import gadget; assert gadget.VALUE == 1'"), upstream="./lib")

    assert ws.cli(*SUBMIT, "--rev", commits[0], "--rev", commits[1]) == 1

    runs = [ws.results(f"out/{commit}") for commit in commits]
    assert [(run["status"], run["sha"]) for run in runs] == [("ok", commits[0]), ("failed", commits[1])]
    assert runs[0]["upstream"]["spec"] == f"git+{library.as_uri()}@{commits[0]}"
    first, second = sorted(runs, key=lambda run: run["started"])
    assert first["finished"] <= second["started"]
    assert "regression" in ws.output.rpartition("Results are in")[2]


def test_daemon_without_gpus_leaves_nothing_behind(ws, engine):
    engine.has_gpus = False
    ws.job(shell("only", "true"))

    assert ws.cli(*SUBMIT) == 2

    assert "could not select device driver" in ws.output.splitlines()[-1]
    assert engine.removed == engine.created.keys() and not engine.started
    assert json.dumps(engine.created).count(STOCK_IMAGE) == 1


def test_dockerfile_starts_from_the_stock_image():
    dockerfile = (Path(__file__).parents[2] / "Dockerfile").read_text()
    assert re.search(r"^ARG BASE_IMAGE=(.*)", dockerfile, re.MULTILINE)[1] == STOCK_IMAGE
