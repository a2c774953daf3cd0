"""Floats that are indices or boxes stay valid without a reference, and the faults beside them still show."""

import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.stages.checker.kernels.arguments.space import Space
from jobrunner.stages.checker.kernels.relations import sizes
from jobrunner.stages.checker.kernels.subject import Call, Subject
from support.kernel_audits import quick, titles


def regions(rows, images, *, are_whole=False, seed=0):
    """An image's index, and two corners."""
    generator = torch.Generator().manual_seed(seed)
    corner, extent = 10 * torch.rand(rows, 2, generator=generator), 1.5 + torch.rand(rows, 2, generator=generator)
    table = torch.cat([(images - 1 - torch.arange(rows)[:, None]) % images, corner, corner + extent], 1)
    return table.floor() if are_whole else table


def pool(features, table):
    """As in compiled code, an invalid row raises nothing and spoils the result."""
    index, sides = table[:, 0], table[:, 3:] - table[:, 1:3]
    is_valid = (index == index.round()) & (index >= 0) & (index < len(features)) & (sides > 0).all(1)
    pooled = features[index.long() % len(features)] * sides.prod(1, keepdim=True)
    return pooled if is_valid.all() else pooled * torch.nan


def pool_in_one_block(features, table):
    pooled = torch.full((len(table), features.shape[1]), torch.nan, dtype=features.dtype)
    pooled[:128] = pool(features, table[:128])
    return pooled


def space_of(*args):
    return Space(Subject(pool, call=Call(args, is_private=True)), "cpu", 0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 9), st.booleans(), st.integers(2, 70), st.integers(0, 99))
def test_a_table_stays_valid_at_any_size(rows, images, are_whole, size, seed):
    space = space_of(torch.randn(images, 37), regions(rows, images, are_whole=are_whole, seed=seed))
    plain = space.outline.plain()
    tried = {name: sizes.choices(space.outline, name, (size,)) for name in plain.sizes}
    for case in (plain, *(plain.resized({name: values[0]}) for name, values in tried.items())):
        features, table = space.arguments(case, seed).tensors.values()
        assert table.shape[1] == 5 and (table[:, 3:] > table[:, 1:3]).all()
        assert set(table[:, 0].tolist()) <= set(range(min(images, len(features))))


def test_a_function_of_a_table_is_blamed_only_for_its_own_fault():
    args = torch.randn(7, 11, generator=torch.Generator().manual_seed(0)), regions(19, 7)
    assert not titles(quick(pool, args=args, backward=False))
    assert "table_dim0" in " ".join(titles(quick(pool_in_one_block, args=args, backward=False)))


@pytest.mark.parametrize("labels", [[0, 8, 3, 3, 1, 7], [0, 2, 1, 1, 0, 2], [0, 8, -100, 3, 3, 7]])
def test_labels_that_are_floats_stay_whole_and_below_the_size_that_they_index(labels):
    space = space_of(torch.randn(13, 9), torch.tensor([*labels, *labels, 1], dtype=torch.float32))
    for classes in (2, 9, 33):
        _, drawn = space.arguments(space.outline.plain().resized({"features_dim1": classes})).tensors.values()
        assert drawn.dtype == torch.float32 and set(drawn.tolist()) <= set(range(min(classes, max(labels) + 1)))


@pytest.mark.parametrize("whole", [torch.tensor([[1.0, 5, 2], [9, 4, 7]], requires_grad=True), torch.full([12], 2.0)])
def test_whole_numbers_that_want_a_gradient_or_are_constant_are_data(whole):
    space = space_of(whole)
    (drawn,) = space.arguments(space.outline.plain()).tensors.values()
    assert (drawn != drawn.round()).all()


def test_a_made_up_table_does_not_repeat_its_one_row():
    space = space_of(torch.tensor([[0.0, 23.0, 37.0, 91.0, 59.0]]))
    (recipe,) = space.made_up().arguments(space.outline.plain()).recipes.values()
    assert not {"23", "24", "37", "38"} & set(re.findall(r"\d+", repr(recipe)))
