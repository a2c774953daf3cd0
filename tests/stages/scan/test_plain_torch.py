"""A library in plain torch. Its workload is recorded once, and the checks run in this process."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import torch

from jobrunner.base import sketches
from jobrunner.stages.checker.core.investigation import run_here
from jobrunner.stages.checker.core.selection import Selection
from jobrunner.stages.scan import Params, checking, choice, coverage, subjects
from jobrunner.stages.scan.drift import Drift
from jobrunner.stages.scan.recording import imports, snapshots
from jobrunner.stages.scan.recording.journal import COMPILED, Journal

LIBRARY = """
import ctypes, numpy, torch

class Settings:
    def __init__(self, scale, note=""):
        self.scale, self.note, self.calls = scale, note, 0

    def __getstate__(self):
        for_pickle(torch.ones(1))
        return vars(self)

def for_pickle(x):
    return x

def flat(x, settings):
    settings.calls += 1
    return helper(x).view(-1) * settings.scale * settings.calls

def helper(x):
    return x

def by_table(x):
    return x * 3

TABLE = {"triple": by_table}

def applied(x, function):
    return function(x) + 1

def shape_of(x):
    return x.shape

def variance(x, settings):
    return (x - x.mean()).square().mean()

def sloppy_variance(x, settings):
    return x.square().mean() - x.mean().square()

def log_of(x, settings):
    return (x + torch.finfo(x.dtype).eps).log()

def noisy(x, settings):
    return x + torch.from_numpy(numpy.random.rand(*x.shape)).to(x.dtype)

def unseeded(x, settings):
    return x + float(numpy.random.default_rng().random())

def penalty(x, settings):
    return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0].square()

def centred(x, settings):
    x -= 1
    return x * 2

def nested(x, settings):
    return helper(_rows(helper(x)) * 2)

def _rows(x):
    return helper(x.as_strided(x.shape, (x.shape[1], 1)))

def by_pointer(x, settings):
    held = x.contiguous()
    return torch.frombuffer(bytearray(ctypes.string_at(held.data_ptr(), 4 * x.numel())), dtype=torch.float32)

def fill_(x, settings):
    return x if hasattr(x, "is_loaded") else x.fill_(2)

def scores(x, settings):
    product = x @ x.T
    return product.masked_fill(torch.ones_like(product).triu(1).bool(), torch.finfo(product.dtype).min)

def sinc(x):
    length = x.square().sum(-1).sqrt()
    return torch.where(length > 1e-3, length.sin() / length, 1.0)

def safe_sinc(x):
    squared = x.square().sum(-1)
    length = squared.clamp_min(1e-6).sqrt()
    return torch.where(squared > 1e-6, length.sin() / length, 1 - squared / 6)

def direction(x):
    length = x.square().sum(-1, keepdim=True).sqrt()
    return length, 100 + (x / length).mean()

def bin_of(p):
    return torch.zeros(10).scatter_add(0, (p * 10).ceil().long() - 1, p.float())

def safe_bin_of(p):
    return bin_of(p.clamp_min(1e-9)), (p * p.log()).sum(), torch.distributions.Normal(0, p).entropy()

def traced(x):
    return x + 2

def depth(count):
    return depth(count - 1) + 1 if count else 0

class Missing(type):
    def __getattr__(cls, name):
        raise ImportError("it needs another package")

class Optional(metaclass=Missing):
    def load(self):
        pass

class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return -x

class Thin(torch.nn.Module):
    def forward(self, x):
        return Negate.apply(x)

class Thick(torch.nn.Module):
    def forward(self, x):
        return Negate.apply(x).exp()

class Block(torch.nn.Module):
    def __init__(self, width, inplace=False):
        super().__init__()
        self.first, self.norm = torch.nn.ReLU(inplace), torch.nn.BatchNorm1d(width)
        self.linear = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(width, width))

    def forward(self, x):
        return self.norm(self.linear(self.first(x)))

class Wide(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1 << 21))

    def forward(self, x):
        return x * self.weight[0]

class Tower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.Sequential(Wide(), Wide(), Wide())

    def forward(self, x):
        return self.blocks(x)

class Sampler:
    def __init__(self, steps):
        self.left, self.last = steps, None

    def step(self, x):
        self.left -= 1
        self.last = self.ratio(x * self.left)
        return self.last

    def ratio(self, x):
        return helper(x / x)

class Overflowing(Sampler):
    def step(self, x):
        return x.masked_fill(x > self.left, -torch.inf) if self.left else x / 0

class Steady(Sampler):
    pass

def tidied(weights):
    return dict(weights)

class Trainer:
    def save(self):
        tidied({str(number): torch.ones(2) for number in range(300)})

class Descent(torch.optim.SGD):
    def __init__(self, params, lr=0.1, beta=0.5):
        super().__init__(params, lr, beta)

    def step(self):
        return super().step()
"""
WORKLOAD = """
import torch, plainkit as kit

class Own(kit.Block):
    def forward(self, x, y):
        return super().forward(x + y)

torch.manual_seed(0)
settings, x = kit.Settings(2.0, "patient-4711"), torch.randn(6, 4)
kit.flat(x, settings)
kit.TABLE["triple"](x)
kit.applied(x, lambda x: x * settings.scale)
kit.applied(x, lambda x: x * torch.nan)
assert kit.depth(900) == 900
kit.shape_of(x)
kit.shape_of(torch.full([2], torch.nan))
far = 300 + torch.randn(400, generator=torch.Generator().manual_seed(0))
kit.variance(far, settings), kit.sloppy_variance(far, settings), kit.log_of(x.relu(), settings)
kit.noisy(x, settings), kit.unseeded(x, settings), kit.centred(x.clone(), settings)
kit.penalty(x.clone().requires_grad_(), settings)
kit.nested(x, settings), kit.by_pointer(x, settings)
(loaded := x.clone()).is_loaded = True
kit.fill_(loaded, settings)
kit.scores(x, settings)
for function in (kit.sinc, kit.safe_sinc, kit.direction):
    function(x.clone().requires_grad_())
kit.bin_of(shares := torch.linspace(0.02, 0.98, 15)[torch.arange(15) * 4 % 15]), kit.safe_bin_of(shares)
kit.Thin()(x), kit.Thick()(x), kit.Tower()(x)
block = Own(4, inplace=True)
optimizer = kit.Descent(block.parameters(), 0.012345678, beta=0.99999)
block(x, x).square().sum().backward()
optimizer.step()
kit.Trainer().save()
sampler = kit.Sampler(3)
for _ in range(3):
    sampler.step(x)
kit.Overflowing(1).step(x.sort().values - x.min()), kit.Overflowing(0).step(x)
kit.Steady(3).step(x), kit.Steady(3).step(x * torch.nan)
graphs = []
compiled = torch.compile(kit.Block(4), backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
compiled(x), compiled(x)
assert len(graphs) == 1
assert torch.compile(lambda x: kit.traced(x) * 2, backend="eager", fullgraph=True)(torch.ones(1)).item() == 6
"""


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    (folder / "plainkit.py").write_text(LIBRARY)
    for name in ("recording", "gate"):
        (folder / name).mkdir()
    env = {**os.environ, **imports.variables(folder / "recording", ["plainkit"], folder / "gate")}
    subprocess.run([sys.executable, "-c", WORKLOAD], cwd=folder, env=env, check=True)
    recorded = Journal(folder / "recording")
    recorded.catch_up()
    assert not recorded.errors
    return recorded


@pytest.fixture
def plans(journal):
    torch.set_num_threads(1)
    setting = subjects.Setting(journal.folder, [str(journal.folder.parent)], {}, [])
    chosen = choice.choose(journal.targets, device="cpu", most_calls=4)
    with (
        mock.patch.object(subjects, "_silence_this_process"),
        mock.patch.multiple(sys, path=list(sys.path), argv=[], excepthook=sys.excepthook),
    ):
        yield {plan.chosen.name: plan for plan in checking.plan(chosen, setting, Params(effort="quick"))}


def titles(plan):
    for investigation in plan.investigations:
        run_here(investigation)
    return [fault.title for each in plan.investigations for fault in each.findings.faults]


def remark(plans, name):
    return coverage.remark(plans[name], list(plans.values()))


def test_only_the_outermost_call_that_takes_and_returns_tensors_has_a_row(plans):
    assert {"flat", "by_table", "applied", "Block.forward", "Sampler.step", "Descent"} <= plans.keys()
    assert not {"helper", "shape_of", "for_pickle", "Sampler.ratio"} & plans.keys()


def test_each_call_gets_a_copy_of_an_object_whose_contents_stay_private(plans):
    (title,) = titles(plans["flat"])
    assert "raises RuntimeError: view size" in title and "x is transposed" in title
    assert "patient" not in repr([each.findings for each in plans["flat"].investigations])
    assert not [fault for each in plans["flat"].investigations for fault in each.findings.faults if fault.reproducer]


def test_what_the_script_itself_defines_is_saved_too(plans, journal):
    call = plans["applied"].chosen.calls[0]
    assert snapshots.restore(snapshots.load(journal.folder / call.file))["function"](3) == 6


@pytest.mark.parametrize("name", ["variance", "log_of", "noisy", "penalty", "fill_", "scores", "Block.forward"])
def test_sound_code_passes(plans, name):
    assert not titles(plans[name])
    assert plans[name].calls_judged and not remark(plans, name)


def test_fp32_is_held_against_float64(plans):
    assert any(title.endswith("% off") for title in titles(plans["sloppy_variance"]))


def test_code_that_leaves_torch_is_not_held_against_float64(plans):
    assert not titles(plans["by_pointer"])
    assert not plans["by_pointer"].by_call[0][0].findings.has_failed["forward/by_pointer/sizes/fp32"]


def test_a_nan_at_zero_is_a_fault_only_where_there_is_a_limit(plans):
    for name in ("sinc", "safe_sinc", "direction"):
        plans[name].by_call[0][0].findings.selection = Selection(("*/zeros/*",))
    assert titles(plans["sinc"]) == ["sinc: the gradient of x is NaN when x has rows of zeros"]
    assert plans["sinc"].by_call[0][0].findings.faults[0].reproducer
    assert not titles(plans["safe_sinc"]) + titles(plans["direction"])


def test_a_probability_of_zero_may_give_anything_but_an_index_out_of_bounds(plans):
    for name in ("bin_of", "safe_bin_of"):
        plans[name].by_call[0][0].findings.selection = Selection(("*/zeros/*",))
    (title,) = titles(plans["bin_of"])
    assert "out of bounds" in title and title.endswith("when p holds a 0")
    assert not titles(plans["safe_bin_of"])


def test_the_calls_inside_say_where_a_result_goes_wrong(plans):
    assert titles(plans["nested"])
    places = {fault.location for each in plans["nested"].investigations for fault in each.findings.faults}
    assert places == {f"plainkit.py:{LIBRARY.splitlines().index('def _rows(x):') + 1}"}


def test_an_input_is_only_overwritten_on_request(plans):
    assert titles(plans["centred"]) == ["centred: the caller's x is overwritten"]


def test_a_generator_of_its_own_leaves_a_function_unjudged(plans):
    assert not titles(plans["unseeded"])
    assert "like calls give other results" in remark(plans, "unseeded")


def test_a_kernel_keeps_its_row_and_goes_first(plans):
    assert plans["Thin.forward"].chosen.through == ["Negate"]
    kernel, plain = (plans[name].by_call[0][0] for name in ("Negate", "Thick.forward"))
    assert kernel.delay < plain.delay and not plain.is_further


def test_a_large_model_is_checked_through_one_of_its_blocks(plans):
    assert plans["Tower.forward"].chosen.through == ["Wide.forward"]
    block = plans["Wide.forward"].chosen
    assert (block.calls_seen, len(block.calls), block.is_guarded) == (3, 1, True)


def test_the_first_call_that_makes_a_nan_is_a_fault_and_the_calls_inside_it_say_where(plans):
    assert titles(plans["Sampler.step"]) == ["Sampler.step: the output is NaN in the workload itself"]
    (fault,) = plans["Sampler.step"].watched.findings.faults
    assert fault.smallest == "call 3, on float32 [6, 4]" and "first appears in Sampler.ratio" in fault.detail
    assert fault.location == f"plainkit.py:{LIBRARY.splitlines().index('    def ratio(self, x):') + 1}"


def test_so_is_one_that_leaves_nothing_but_infinities(plans):
    assert titles(plans["Overflowing.step"]) == ["Overflowing.step: the output is infinite in the workload itself"]
    assert plans["Overflowing.step"].chosen.not_finite.number == 2


def test_a_nan_that_came_from_outside_is_no_fault(plans):
    assert not titles(plans["Steady.step"]) and "watched for NaN" in remark(plans, "Steady.step")
    run_here(plans["applied"].watched)
    assert not plans["applied"].watched.findings.faults
    assert "may come from the callable" in plans["applied"].watched.findings.unjudged[0]


def test_the_package_s_own_bookkeeping_need_not_be_saved(plans):
    assert "watched for NaN" in remark(plans, "tidied")


def test_a_call_that_is_compiled_into_another_is_not_checked(plans):
    assert plans["traced"].chosen.why_not == COMPILED


def test_an_optimizer_keeps_its_options_to_two_digits(plans):
    (investigation,) = plans["Descent"].investigations
    assert investigation.audit.options == {"lr": 0.012, "beta": 0.99999}


def test_a_sketch_follows_the_code_and_not_the_recorded_weights_or_inputs(plans, monkeypatch):
    def sketched(change):
        def load():
            subject = plans["Block.forward"].by_call[0][0].load()
            change(subject)
            return subject

        run_here(drift := Drift("Block", load, device="cpu", seed=0, case="call 1"))
        return drift.findings.sketches

    def other_values(subject):
        for tensor in (*subject.candidate.parameters(), subject.candidate.norm.running_mean, subject.call.args[0]):
            tensor.data = tensor.data * 1.7

    plain = sketched(lambda _: None)
    assert plain == sketched(other_values)
    other_code = sketched(lambda subject: setattr(subject.candidate.norm, "eps", 1e-3))
    assert sketches.compare(plain[0], other_code[0]).state == "changed"
