"""One workload, recorded once. Its asserts show that recording changes nothing."""

import json
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
import torch

from jobrunner.stages.scan import choice, inventory
from jobrunner.stages.scan.recording import imports, snapshots
from jobrunner.stages.scan.recording.journal import COMPILED, MOST_VALUES, Journal

pytest.importorskip("triton")

LIBRARY = """
import torch, triton, triton.language as tl

@triton.jit
def _twice(value):
    return 2 * value

@triton.jit
def _double_kernel(source, target, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    tl.store(target + places, _twice(tl.load(source + places)))

@triton.jit
def _unused_kernel(source):
    pass

def _launch(source, target):
    _double_kernel[(1,)](source, target, source.numel())

def double(x):
    x.add_(1)
    result = torch.empty_like(x)
    _launch(x, result)
    return result

def double_into(x, out):
    _launch(x, out)
    return out

def doubled_by(holder):
    return double_into(holder.x, torch.empty_like(holder.x))

def gives_up(x):
    _launch(x, torch.empty_like(x))
    raise MemoryError("no room for the result")

def plain(x):
    return x + 1

def uses(activation=plain):
    return activation is plain

class Layer(torch.nn.Module):
    def forward(self, x):
        _double_kernel[(1,)](x, x, x.numel())

    def decode(self, x):
        _double_kernel[(1,)](x, x, x.numel())

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor, mode="plain", bias=None):
        if mode == "bad":
            raise ValueError("bad mode")
        ctx.factor = factor
        return x * factor

    @staticmethod
    def backward(ctx, grad):
        if grad.numel() == 16:
            _launch(grad.contiguous(), torch.empty(16))
        return grad * ctx.factor, None, None, None

class Hidden(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view(-1) * 3

def hidden(x):
    return Hidden.apply(x.contiguous())

class Dispatched(Hidden):
    pass

def backend(x):
    return Dispatched.apply(x)

BACKENDS = {"cpu": backend}

class Large(Hidden):
    pass

class InChild(Hidden):
    pass

class Unused(Hidden):
    pass

@torch.library.custom_op("kit::shift", mutates_args=["x"])
def shift(x: torch.Tensor, by: float = 1.0) -> None:
    x.add_(by)

import importlib.util, neighbour
_spec = importlib.util.spec_from_file_location("_built_abc123", "by_path.py")
_spec.loader.exec_module(importlib.util.module_from_spec(_spec))
"""
OPERATOR = """
import torch

@torch.library.custom_op("{name}::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x
"""
WORKLOAD = """
import os, types, torch, kit
from torch.utils._python_dispatch import TorchDispatchMode

torch.manual_seed(0)
state = torch.get_rng_state()
assert kit.double(torch.arange(16.0)).tolist() == [2.0 * (n + 1) for n in range(16)]
kit.doubled_by(types.SimpleNamespace(x=torch.ones(8)))
kit.Layer().eval()(torch.ones(8))
kit.Layer().decode(torch.ones(8))
assert kit.uses()
x = torch.linspace(0, 1, 16, requires_grad=True)
kit.Scale.apply(x, 2.0).sum().backward()
assert x.grad.tolist() == [2.0] * 16
for step in range(100):
    kit.Scale.apply(x, float(step))
kit.Scale.apply(x.bfloat16(), 2.0, "other", x)
try:
    kit.Scale.apply(x, 2.0, "bad")
except ValueError:
    pass
try:
    kit.gives_up(torch.ones(8))
except MemoryError:
    pass
kit.hidden(torch.ones(3, 5).T)
kit.BACKENDS["cpu"](torch.ones(3))
kit.Large.apply(torch.arange(3000.0).repeat(1000, 1))
torch.ops.kit.shift(torch.zeros(4), by=2.0)
torch.ops.by_path.twice(torch.ones(2)), torch.ops.neighbour.twice(torch.ones(2))
assert torch.equal(state, torch.get_rng_state())

class Operations(TorchDispatchMode):
    seen = []
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.seen.append(str(operation))
        return operation(*args, **kwargs or {})
half = torch.ones(2, 3, dtype=torch.half)
with Operations():
    kit.Scale.apply(half, 2.0)
assert Operations.seen == ["aten.mul.Tensor"], Operations.seen

graphs = []
@torch.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
def compiled(x):
    return kit.hidden(x) + 1
assert compiled(torch.ones(2)).tolist() == [4.0, 4.0] and len(graphs) == 1

if os.fork() == 0:
    kit.InChild.apply(torch.ones(2))
    os._exit(0)
os.wait()
"""


def write_library(folder):
    (folder / "kit.py").write_text(LIBRARY)
    for name in ("by_path", "neighbour"):
        (folder / f"{name}.py").write_text(OPERATOR.format(name=name))


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workload")
    write_library(folder)
    (folder / "recording").mkdir()
    env = {**os.environ, **imports.variables(folder / "recording", ["kit"]), "TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", WORKLOAD], cwd=folder, env=env, check=True)
    recorded = Journal(folder / "recording")
    recorded.catch_up()
    assert not recorded.errors
    return recorded


def seen(journal, name):
    (found,) = [seen for target, seen in journal.targets.items() if target.is_kernel and target.name == f"kit.{name}"]
    return found


def arguments(journal, call):
    return snapshots.restore(snapshots.load(journal.folder / call.file))


def test_the_outermost_launcher_is_recorded_with_its_arguments_as_they_came_in(journal):
    (call,) = seen(journal, "double").kept
    assert arguments(journal, call)["x"].tolist() == list(range(16))
    assert call.in_place == []  # nothing says that it may
    assert "kit._launch" not in {target.name for target in journal.targets}


def test_a_launcher_that_takes_an_object_gives_way_to_the_next_one_in(journal):
    (call,) = seen(journal, "double_into").kept
    assert call.in_place == ["out"]


def test_options_dtypes_and_optional_tensors_are_covered_by_few_calls(journal):
    scale = seen(journal, "Scale")
    assert len({call.traits["factor"] for call in scale.calls}) == MOST_VALUES
    assert len(scale.calls) <= MOST_VALUES + 2
    assert 96 <= scale.count <= 103
    covered = {pair for call in choice.cover(scale.kept, 3) for pair in call.traits.items()}
    assert {("mode", "'other'"), ("bias", "None"), ("bias:dtype", "float32"), ("x:dtype", "bfloat16")} <= covered


def test_a_call_that_returns_only_zeros_is_a_poor_example(journal):
    costs = {call.traits["factor"]: call.cost for call in seen(journal, "Scale").kept}
    assert costs["0.0"] > costs["1.0"]


def test_a_call_that_raised_is_dropped(journal):
    assert "bad" not in json.dumps([call.traits for call in seen(journal, "Scale").calls])


def test_an_operator_is_recorded_with_what_its_schema_lets_it_write(journal):
    (call,) = seen(journal, "shift").kept
    assert (call.target.path, call.target.module, call.in_place) == ("kit.shift.default", "kit", ["x"])
    assert arguments(journal, call)["by"] == 2.0


def test_an_operator_that_it_loads_by_path_is_the_package_s_and_one_that_it_imports_is_not(journal):
    operators = {target.name: target.module for target in journal.targets if target.kind == "operator"}
    assert operators == {"kit.shift": "kit", "by_path.twice": "kit"}


def test_a_module_that_launches_a_kernel_is_saved_with_its_call(journal, monkeypatch):
    (call,) = seen(journal, "Layer.forward").kept
    assert (call.names, list(arguments(journal, call))) == (["x"], ["x"])
    monkeypatch.setitem(sys.modules, "kit", SimpleNamespace(Layer=torch.nn.Module))
    assert not snapshots.restore_module(snapshots.load(journal.folder / call.file)).training


def test_a_child_process_records_too(journal):
    assert seen(journal, "InChild").kept


def test_a_large_tensor_is_kept_as_its_first_rows(journal):
    (call,) = seen(journal, "Large").kept
    assert call.file_bytes < 1.01 * snapshots.SAMPLE_BYTES
    assert torch.equal(arguments(journal, call)["x"], torch.arange(3000.0).repeat(1000, 1))


def test_a_function_that_is_only_reached_through_a_wrapper_is_checked_through_it(journal):
    rows = {row.name: row for row in choice.choose(journal.targets, device="cpu", most_calls=4)}
    assert rows["hidden"].calls
    assert (rows["Hidden"].calls, rows["Hidden"].through) == ([], ["hidden"])
    assert "method" in rows["Layer.decode"].why_not


def test_a_function_that_a_table_dispatches_to_keeps_its_own_row(journal):
    rows = {row.name: row for row in choice.choose(journal.targets, device="cpu", most_calls=4)}
    assert rows["Dispatched"].calls and rows["backend"].through == ["Dispatched"]


def test_a_function_whose_every_call_raised_is_listed_with_the_error(journal):
    rows = {row.name: row for row in choice.choose(journal.targets, device="cpu", most_calls=4)}
    assert rows["gives_up"].why_not == "no call of it returned; one raised MemoryError: no room for the result"


def test_a_call_that_torch_compile_traces_is_known_to_be_unsaved(journal):
    assert {target.name: seen.unsaved for target, seen in journal.targets.items() if COMPILED in seen.unsaved} == {
        "kit.Hidden": [COMPILED],
        "kit.hidden": [COMPILED],
    }


def test_what_was_never_reached_is_known(journal):
    defined = inventory.read({"kit": journal.folder.parent / "kit.py"})
    reached = journal.kernels | {target.name for target in journal.targets}
    assert defined.names - reached == {"kit._unused_kernel", "kit.Unused"}


def test_a_function_is_recorded_where_torch_writes_apply_in_compiled_code(tmp_path):
    """As torch 2.16 does. The script makes an older release do the same."""
    script = """
        import pathlib, torch
        from jobrunner.stages.scan.recording import imports, journal

        torch.autograd.Function.apply = vars(torch._C._FunctionBase)["apply"]
        imports.watch(journal.Journal(pathlib.Path.cwd()), ["kit"])
        import kit

        assert kit.Scale.apply(torch.ones(2), 3.0).tolist() == [3.0, 3.0]
    """
    write_library(tmp_path)
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)
    recorded = Journal(tmp_path)
    recorded.catch_up()
    assert len(seen(recorded, "Scale").kept) == 1
