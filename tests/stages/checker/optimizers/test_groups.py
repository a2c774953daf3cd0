"""Who is to blame when a parameter group's option is lost."""

import pytest
import torch

from support.optimizer_audits import NO_OPTIONS, audit, failing

ONLY_LR = {key: values for key, values in NO_OPTIONS.items() if key != "lr"}


def flat(groups):
    return [param for group in groups for param in group["params"]]


def ignoring(groups, **options):
    return torch.optim.AdamW(flat(groups), **options)


def with_own_groups(groups, lr=1e-3, **options):
    return torch.optim.AdamW([{"params": flat(groups), "lr": lr}], lr=lr, **options)


class Flattening(torch.optim.AdamW):
    def __init__(self, groups, **options):
        super().__init__(flat(groups), **options)


def of_a_faulty_library(groups, **options):
    return Flattening(groups, **options)


def halving(groups, lr=1e-3, **options):
    return torch.optim.AdamW([{**group, "lr": group.get("lr", lr) / 2} for group in groups], lr=lr, **options)


@pytest.mark.parametrize(("candidate", "reference"), [(ignoring, None), (with_own_groups, torch.optim.AdamW)])
def test_a_factory_that_ignores_its_groups_is_told_so(candidate, reference):
    report = audit(candidate=candidate, reference=reference, **({"vary": ONLY_LR} if reference else {}))
    assert not failing(report) and "factory ignores the parameter groups" in str(report)


def test_a_library_that_ignores_them_fails_behind_a_factory_too():
    assert failing(audit(candidate=of_a_faulty_library, vary=ONLY_LR)) == {"groups"}


def test_a_factory_that_rescales_them_is_checked():
    report = audit(candidate=halving, reference=halving, vary=ONLY_LR)
    assert not failing(report) and "ignores" not in str(report)
