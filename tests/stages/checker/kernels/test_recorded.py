"""What calls recorded from real libraries do, and is no fault."""

import itertools

import torch

from jobrunner.stages.checker.kernels.arguments import draws, space
from jobrunner.stages.checker.kernels.sources import domains
from support import planted_kernels as planted
from support.kernel_audits import quick, titles


def test_places_that_atomics_hand_out_in_any_order_are_unjudged():
    calls = itertools.count()

    def places(keys, *, step=0):
        call, order = next(calls), torch.arange(200)
        order[call % 190 : call % 190 + 8] = order[call % 190 : call % 190 + 8].flip(0)
        return order + step * (not keys.is_contiguous())

    keys = torch.arange(24).view(4, 6)
    assert not titles(quick(lambda keys: places(keys), args=(keys,)))
    assert titles(quick(lambda keys: places(keys, step=1), args=(keys,)))


def test_a_small_loss_that_is_a_difference_of_rounded_terms_passes():
    def one_less_cosine(a, b):
        return (1 - torch.cosine_similarity(a.abs() + 20, b.abs() + 20).float().to(a.dtype)).float().mean()

    inputs = {"a": [40, 64], "b": [40, 64]}
    assert not titles(quick(one_less_cosine, inputs=inputs, dtypes=["fp32", "bf16"], backward=False))


def test_large_logits_that_are_rounded_inside_are_no_fault():
    def loss(x, weight):
        return (x @ weight.T).float().log_softmax(-1).mean()

    inputs = {"x": {"shape": [64, 768], "range": [0, 1]}, "weight": {"shape": [48, 768], "range": [0.9, 1]}}
    assert not titles(quick(loss, inputs=inputs, dtypes=["fp32", "bf16"], backward=False))


def test_a_large_example_is_read_in_part_and_not_judged_at_its_own_sizes(monkeypatch):
    monkeypatch.setattr(domains, "_MOST_ELEMENTS_READ", 256)
    monkeypatch.setattr(space, "_MOST_GIVEN_ELEMENTS", 256)
    rows = torch.randn(100, 16, generator=torch.Generator().manual_seed(0)).softmax(-1)
    assert domains.of_floats(rows)[0] is draws.probabilities
    report = quick(lambda x: x * 2, args=(rows,))
    assert report.ok
    assert not [name for name in report.checks if "/given/" in name]


class _Regularised(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, pull, gain):
        ctx.save_for_backward(x)
        ctx.pull = pull
        return x * gain

    @staticmethod
    def backward(ctx, grad):
        return grad + ctx.pull * ctx.saved_tensors[0], None, None


def test_only_a_term_that_we_switched_on_may_act_on_the_gradient_alone():
    x = torch.randn(40, generator=torch.Generator().manual_seed(0), requires_grad=True)

    def pulled(x, pull=0.0):
        return _Regularised.apply(x, pull, 1.0)

    report = quick(pulled, args=(x,))
    assert report.ok and any("only the gradient changes" in gap for gap in report.not_covered)
    assert titles(quick(pulled, args=(x,), options={"pull": [0.0, 0.1]}))
    assert titles(quick(lambda x, scale=1.0: _Regularised.apply(x, scale - 1, 1.0), args=(x,)))
    assert titles(quick(lambda x, gain=1.0: _Regularised.apply(x, 0.0, gain), args=(x,)))


def test_a_random_function_may_have_a_gradient_that_is_nothing_but_rounding():
    def block():
        return torch.nn.Sequential(torch.nn.Linear(20, 20), torch.nn.BatchNorm1d(20), torch.nn.Dropout(0.1))

    torch.manual_seed(0)
    assert not titles(quick(block(), inputs={"input": [6, 20]}, dtypes=["bf16", "fp32"]))


def test_a_written_pass_may_make_up_for_a_detached_term():
    def energy(factor):
        return lambda x: planted.with_gradient_times(x, factor) * x.detach()

    assert quick(energy(2.0), inputs={"x": [200]}).ok
    assert not quick(energy(2.2), inputs={"x": [200]}).ok
