import pytest

from jobrunner.base.errors import UserError
from jobrunner.cli.templates import kernels, optimizer
from jobrunner.cli.templates.library import Library
from support.packages import wheel

BY_NAME = """
import pathlib
import torch
from torch.optim import AdamW as Base

pathlib.Path("imported").touch()

class Gadget(Base):
    def __init__(self, named_parameters, lr=3e-3, *, dim, n_heads, weight_decay=0.1):
        named = dict(named_parameters)
        assert named["layers.0.self_attn.q_proj.weight"].shape[1] == dim and dim % n_heads == 0
        super().__init__(named.values(), lr=lr, weight_decay=weight_decay)
"""
KERNELS = """
import torch

def fused_rmsnorm(input, gamma, epsilon=1e-6):
    return input * (input.square().mean(-1, keepdim=True) + 1e-3).rsqrt() * gamma  # the wrong epsilon

def gadget_softmax(x, dim):
    return x.softmax(dim)
"""


def library(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Library(folder)


def test_an_optimizers_audit_runs_as_written(ws):
    name, content = wheel("gadget", code=BY_NAME)
    ws.write(f"my wheels/{name}", content)
    assert ws.cli("init", "audit", "--template", "optimizer", "--upstream", f"my wheels/{name}") == 0
    assert not list(ws.folder.rglob("imported"))
    shorter = ["steps=30", "seeds=[0]", "arms.ref.lr=[1e-4,1e-2,10]", "arms.candidate.lr=[1e-4,1e-2,10]"]
    settings = [f"--set=train.with.{each}" for each in shorter]
    assert ws.cli("run", "audit/job.yaml", "--out", "out", "--skip", "env,pytest", *settings) == 0
    assert len(ws.statuses()) == 6 and {claim["verdict"] for claim in ws.results()["claims"]} == {"holds"}


def test_a_kernel_librarys_audit_runs_as_written_and_finds_its_fault(ws):
    name, content = wheel("gadget", code=KERNELS)
    ws.write(name, content)
    assert ws.cli("init", "--template", "kernels", "--upstream", name) == 0
    assert ws.run("--only", "install,equivalence", "--check", "forward/*/sizes/fp32") == 1
    assert ws.failing("equivalence", "out/narrowed") == {"forward/rms_norm/sizes/fp32"}
    assert ws.record("equivalence", "out/narrowed")["checks"]["forward/softmax/sizes/fp32"]["ok"]


def test_nothing_is_written_over_or_left_half_done(ws):
    ws.write("adapter.py", "mine")
    assert ws.cli("init", "--template", "optimizer", "--upstream", ws.library()) == 2 and "is kept" in ws.output
    assert ws.cli("init", "new", "--template", "optimizer", "--upstream", "./lib") == 2
    assert "no subclass of torch.optim.Optimizer" in ws.output
    assert ws.cli("init", "new", "--template", "optimizer", "--upstream", "gadget") == 2
    assert "name==version" in ws.output
    assert (ws.folder / "adapter.py").read_text() == "mine"
    assert not (ws.folder / "job.yaml").exists() and not (ws.folder / "new").exists()


def test_an_optimizer_is_found_behind_its_bases_and_reexports(tmp_path):
    step = "\n    def step(self): pass\n"
    files = {
        "src/wolf/__init__.py": "try:\n    from ._all import *\nexcept ImportError:\n    pass\n",
        "src/wolf/_all.py": "from wolf.impl.wolf import Inner as Wolf, Other\nfrom . import loop\n",
        "src/wolf/impl/base.py": "import torch.optim as optim\nclass Base(optim.Optimizer):\n"
        "    def __init__(self, params, lr=1.0, weight_decay=0): pass\n",
        "src/wolf/impl/wolf.py": f"from . import base\nclass Other(base.Base):{step}"
        f"class Inner(base.Base):\n    def __init__(self, params, horizon, **keywords): pass{step}",
        "src/wolf/loop.py": "from .loop import thing\nclass Odd(thing): pass\n",
        "src/wolf/old.py": "print 'Python 2'",
    }
    draft = optimizer.draft(library(tmp_path, files), "wolf-pytorch", "x==1")
    assert "from wolf import Wolf\n" in draft.adapter and "Wolf(groups, horizon=..., **options)" in draft.adapter
    assert "options: {lr: 1.0}" in draft.job and "weight_decay: 0.0" in draft.job
    assert "Other" in draft.remarks[1] and "horizon" in draft.remarks[2]


def test_a_triton_function_is_called_by_position_in_the_interpreter(tmp_path):
    code = (
        "import torch, triton\n@triton.jit\ndef softmax(x): pass\n"
        "class KitLayerNormFunction(torch.autograd.Function):\n"
        "    def forward(ctx, X, W, B, offset=0.0, eps=1e-6, in_place=True): pass\n"
        "def silu(x): pass\n"
    )
    files = {"kit/ops.py": code, "kit/int8.py": "def matmul(a, b): pass", "tests/plain.py": "def relu(x): pass"}
    draft = kernels.draft(library(tmp_path, files), "kit", "x==1")
    assert draft.remarks[0] == "It audits KitLayerNormFunction, silu."
    assert "KitLayerNormFunction.apply(x, weight, bias, 0.0, eps, False)" in draft.adapter
    assert "TRITON_INTERPRET: 1" in draft.job and draft.job.count("backward: false") == 1


def test_a_library_with_nothing_to_call_is_sent_to_scan(tmp_path):
    with pytest.raises(UserError, match="jobrunner scan"):
        kernels.draft(library(tmp_path, {"kit.py": "def attend(q, k, v): pass"}), "kit", "x==1")
