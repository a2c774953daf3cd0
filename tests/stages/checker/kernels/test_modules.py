import threading

import pytest
import torch
from torch import nn

from support import planted_kernels as planted
from support.kernel_audits import failing, quick, titles

INPUTS = {"x": [6, 8]}


def test_a_module_passes_against_its_twin_with_other_weights():
    candidate = planted.block()
    before = [parameter.clone() for parameter in candidate.parameters()]
    assert quick(candidate, planted.block(), inputs=INPUTS).ok
    assert all(parameter.equal(was) for parameter, was in zip(candidate.parameters(), before, strict=True))


@pytest.mark.parametrize(
    ("factory", "title"),
    [
        ("block_with_a_doubled_gradient", "the gradient of parameter 1.weight is"),
        ("block_with_other_statistics", "the buffer 2.running_mean is"),
    ],
)
def test_gradients_and_buffers_are_judged(factory, title):
    assert titles(quick(getattr(planted, factory)(), planted.block(), inputs=INPUTS))[0].startswith(title)


def test_weights_of_one_do_not_hide_being_ignored():
    assert "forward/mode/fp32" in failing(quick(planted.block_that_ignores_a_weight(), planted.block(), inputs=INPUTS))


def test_one_object_gets_several_calls_with_changing_sizes():
    report = quick(planted.CachedPositions(), planted.Positions(), inputs={"x": ["n"]}, sizes={"n": [10, 20]})
    assert [fault.needs for fault in report.faults] == [["it follows a call with n=20"]]


class _Renamed(nn.Module):
    def __init__(self, factor=1):
        super().__init__()
        self.factor, self.lock = factor, threading.Lock()  # which cannot be copied
        self.first, self.norm, self.statistics = planted.block()

    def forward(self, x):
        return self.statistics(self.norm(planted.with_gradient_times(self.first(x), self.factor)))


def test_parameters_with_other_names_are_matched_by_order_and_shape():
    assert quick(_Renamed(), planted.block(), inputs=INPUTS).ok
    assert "backward/sizes/fp32" in failing(quick(_Renamed(1.001), planted.block(), inputs=INPUTS))


def test_a_weight_that_is_not_registered_or_has_its_own_dtype_is_shared_too():
    class Loose(nn.Module):
        def __init__(self):
            super().__init__()
            self.filters = nn.Conv1d(6, 6, 1, groups=6, bias=False).weight.squeeze(1)

        def forward(self, x):
            return x * self.filters

    class Half(nn.Linear):
        def forward(self, x):
            return super().forward(x.half()).float()

    assert quick(Loose(), nn.Conv1d(6, 6, 1, groups=6, bias=False), inputs=INPUTS).ok
    keys = {"inputs": INPUTS, "select": "*/sizes/*"}
    assert quick(Half(8, 8).half(), nn.Linear(8, 8), tolerance=0.01, **keys).ok
    assert [fault.severity for fault in quick(Half(8, 8).half(), nn.Linear(8, 8), **keys).faults] == ["wrong"]


def test_unlike_parameters_are_named():
    with pytest.raises(ValueError, match="only the reference has a parameter 'bias'"):
        quick(nn.Linear(8, 8, bias=False), nn.Linear(8, 8), inputs=INPUTS)


def test_a_buffer_that_only_the_candidate_changes_is_judged_by_its_value():
    class Counter(nn.Module):
        def __init__(self, step):
            super().__init__()
            self.step = step
            self.register_buffer("scale", torch.ones(4))

        def forward(self, x):
            self.scale += self.step
            return x + 1

    assert quick(Counter(1e-7), Counter(0), inputs={"x": [4]}).ok
    assert titles(quick(Counter(1e-3), Counter(0), inputs={"x": [4]})) == ["the buffer scale is 0.1 % off"]
