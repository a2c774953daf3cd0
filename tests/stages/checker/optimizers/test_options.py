"""An option has an effect, whatever it is called and however it is passed."""

from functools import partial

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support import planted_optimizers as planted
from support.optimizer_audits import NO_OPTIONS, audit, failing

NAMES = ["lr", "weight_decay", "eps", "step_size", "fused", "num_bits", "round_to", "seed", "dim", "master", "gamma"]
ROLES = {"rate": 1e-4, "decay": 0.01, "gain": 1.0, "ascend": False}


def descent(names, spoilt=None, share=1.0):
    """Gradient descent with options of these names. The `spoilt` one departs from its default by only this share."""
    defaults = dict(zip(names, ROLES.values(), strict=True))

    class Descent(torch.optim.Optimizer):
        def __init__(self, params, **options):
            super().__init__(params, defaults | options)

        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                rate, decay, gain, ascend = (
                    usual + (group[name] - usual) * (share if role == spoilt else 1)
                    for name, (role, usual) in zip(names, ROLES.items(), strict=True)
                )
                for param in (param for param in group["params"] if param.grad is not None):
                    param.sub_(rate * (gain * (1 - 2 * ascend) * param.grad + decay * param))

    return Descent


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.permutations(NAMES), st.sampled_from([None, *ROLES]), st.sampled_from([0.0, 0.99]))
@example(["seed", "dim", "step_size", "fused"], "decay", 0.99)
@example(["lr", "weight_decay", "step_size", "fused"], "ascend", 0.0)
def test_renaming_options_does_not_change_the_verdict(names, spoilt, share):
    names = names[: len(ROLES)]
    report = audit(candidate=descent(names, spoilt, share), reference=descent(names))
    assert report.status == ("failed" if spoilt else "ok")
    assert not spoilt or f"option/{names[list(ROLES).index(spoilt)]}" in failing(report)


def test_an_option_that_keywords_swallow_has_no_effect():
    def swallows(params, lr=1e-3, **others):
        return torch.optim.SGD(params, lr)

    def plain(params, lr=1e-3, momentum=0.0):
        return torch.optim.SGD(params, lr, momentum)

    (fault,) = audit(candidate=swallows, reference=plain).faults
    assert "no effect" in fault.title and "momentum is 0.5" in fault.title
    assert audit(candidate=lambda params, lr=1e-3, **others: plain(params, lr, **others), reference=plain).ok


@pytest.mark.parametrize("tolerance", [None, 0.7])
def test_an_option_without_effect_is_a_fault_of_its_own_beside_wrong_updates_or_wide_limits(tolerance):
    def too_far(params, lr=1e-3, betas=(0.9, 0.999), fault=None):
        return planted.AdamW(params, 1.6 * lr, betas, fault=fault)

    fixed, broken = (
        {fault.key for fault in audit(fault, too_far, tolerance=tolerance, vary={"lr": []}).faults}
        for fault in (None, "fixed_beta2")
    )
    assert [key.partition(": ")[2] for key in broken - fixed] == ["option betas without effect"]


def test_an_option_at_the_candidate_s_own_default_is_not_said_to_have_no_effect():
    report = audit(candidate=partial(torch.optim.AdamW, eps=0.5), vary=NO_OPTIONS | {"eps": [0.5]})
    assert report.faults and not any("no effect" in fault.title for fault in report.faults)


def test_a_constructor_may_reject_a_rate_of_0():
    def picky(params, lr=1e-3):
        assert lr > 0
        return torch.optim.SGD(params, lr)

    report = audit(candidate=picky, reference=lambda params, lr=1e-3: torch.optim.SGD(params, lr), vary={})
    assert report.ok and report.checks["schedule/picky"].detail == "cases: 2 passed"


def test_an_option_with_the_wrong_effect_is_named():
    titles = [fault.title for fault in audit("eps_under_the_root", vary={}).faults]
    assert "AdamW: updates are 20 % off when eps is 0.5" in titles
