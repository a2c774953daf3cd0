"""`jobrunner diff` as a user runs it."""

import site
import venv
from pathlib import Path

import pytest

from support.packages import wheel
from support.server import Reply

# It imports no torch, which every install would wait for.
LIBRARY = """class Squashing:
    def forward(self, x):
        y = x.tanh()
        return y * {}
"""
SCRIPT = """
    import torch, gadget
    class Squash(gadget.Squashing, torch.nn.Module): pass
    net = torch.nn.Sequential(torch.nn.Linear(4, 4), Squash())
    net(torch.tensor([0.73519, 4711.0815, 2.0, 3.0])).sum().backward()
"""


def test_two_releases_are_installed_and_bisect_follows_the_module_to_its_release(ws, server):
    files = dict(wheel("gadget", f"1.{minor}", LIBRARY.format(1 if minor < 2 else 1.01)) for minor in range(3))
    page = "".join(f'<a href="/{name}">x</a>' for name in files)
    server.routes |= {f"/{name}": [Reply(body)] for name, body in files.items()}
    server.routes["/simple/gadget/"] = [Reply(page.encode(), headers={"Content-Type": "text/html"})]
    ws.env |= {"PIP_NO_INDEX": "0", "PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": f"{server.url}/simple"}
    ws.write("train.py", SCRIPT)
    assert ws.cli("diff", "--a", "gadget==1.0", "--b", "gadget==1.2", "--out", "out", "--", "python", "train.py") == 1
    (fault,) = ws.record("diff")["faults"]
    assert (fault["title"], fault["location"]) == (
        "the forward pass of Sequential.1: its output differs by 1%",
        "gadget/__init__.py:4",
    )
    assert "gadget/__init__.py:4: return y * 1.01" in ws.output
    page = (ws.folder / "out/report.html").read_text()
    assert "Each module's own difference" in page and "loss, each side by itself" in page
    for path in (ws.folder / "out").rglob("*"):
        assert path.suffix != ".bin" and (
            path.is_dir() or path.name == "train.py" or b"4711.08" not in path.read_bytes()
        )

    ends = ["--good", "1.0", "--bad", "1.2", "--check", "forward/Sequential.1"]
    assert ws.cli("bisect", "out/job.yaml", *ends, "--out", "bisection") == 0, ws.output
    assert "The first bad release is 1.2" in ws.output


def environment_without_jobrunner(folder, library):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    torch_folders = {Path(each) for each in (*site.getsitepackages(), Path(__import__("torch").__file__).parents[1])}
    (packages / "torch.pth").write_text("\n".join(map(str, torch_folders)))
    (packages / "gadget.py").write_text(library)


def test_environments_need_no_jobrunner_and_a_command_that_leaves_its_own_is_refused(ws):
    for name in ("old", "new"):
        environment_without_jobrunner(ws.folder / name, LIBRARY.format(1))
    ws.write("train.py", SCRIPT)
    sides = ["diff", "--a", "old", "--b", "new", "--out", "out", "--"]
    assert ws.cli(*sides, "bash", "-c", "python train.py && echo went on >> after") == 0, ws.output
    assert (ws.folder / "after").read_text() == "went on\n"  # only side a, which has its own values
    assert ws.cli(*sides, "new/bin/python", "train.py") == 1
    assert "not in its own environment" in ws.record("diff")["reason"]


def test_several_ranks_are_refused_by_name(ws):
    script = """
        import os, sys, torch
        torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=int(sys.argv[1]), world_size=2)
        torch.nn.Linear(1, 1)(torch.ones(1))
    """
    ws.write("train.py", script)
    ws.env["GLOO_SOCKET_IFNAME"] = "lo"
    ranks = "python train.py 0 & python train.py 1"
    assert ws.cli("diff", "--a", "X=1", "--b", "X=2", "--out", "out", "--", "bash", "-c", ranks) == 1
    assert "the script has 2 ranks" in ws.record("diff")["reason"]


@pytest.mark.parametrize(
    ("program", "status", "said"), [("pass", "incomplete", "called no"), ("1/0", "failed", "code 1")]
)
def test_nothing_compared_is_not_ok(ws, program, status, said):
    assert ws.cli("diff", "--a", "X=1", "--b", "X=2", "--out", "out", "--", "python", "-c", program) == 1
    assert ws.record("diff")["status"] == status and said in ws.record("diff")["reason"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--a X=1 -- python", "required: --b"),
        ("--a X=1 --b X=2", "goes after --"),
        ("--a X=1 --b X=2 python train.py", "goes after --"),
        ("--a X=1 --b X=2 --steps 0 -- python", "at least 1"),
        ("--a transformers --b X=2 -- python", "write name==version"),
        ("--a X=1 --b ./missing -- python", "there is no folder"),
        ("--a API_TOKEN=abcdef --b X=2 -- python", "looks like a secret"),
        ("--a X=1 --b X=2 --require peft -- python", "needs a side that is a release"),
    ],
)
def test_a_bad_command_line_runs_and_writes_nothing(ws, words, said):
    assert ws.cli("diff", *words.split()) == 2
    assert said in ws.output and not (ws.folder / "runs").exists()
