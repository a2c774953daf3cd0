import pytest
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


def test_unlike_parameters_are_named():
    with pytest.raises(ValueError, match="only the reference has a parameter 'bias'"):
        quick(nn.Linear(8, 8, bias=False), nn.Linear(8, 8), inputs=INPUTS)
