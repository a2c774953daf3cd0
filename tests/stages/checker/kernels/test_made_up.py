"""Made-up values keep what makes a call valid, and give the real ones no further."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.stages.checker.core import errors
from jobrunner.stages.checker.kernels.arguments.recipes import Stored
from jobrunner.stages.checker.kernels.privacy import made_up, stand_ins

QUICK = settings(derandomize=True, max_examples=100, deadline=None)


def like(tensor, sizes=()):
    return made_up.recipe_like(Stored("x", tensor), {*tensor.shape, *sizes}, seed=0).make().to(tensor.dtype)


@QUICK
@given(st.lists(st.integers(0, 100_000) | st.just(-100), min_size=1, max_size=30), st.booleans())
def test_integers_stay_valid_indices_in_their_order_and_with_their_padding(numbers, is_sorted):
    real = torch.tensor(sorted(numbers) if is_sorted else numbers)
    made = like(real)
    assert made.shape == real.shape and (made == -100).sum() == (real == -100).sum() and made.max() <= real.max()
    assert ((made >= 0) | (made == -100)).all()
    if is_sorted and len(real) > 2 and real.clamp_min(0).sum() > len(real):
        assert (made.diff() >= 0).all()


@QUICK
@given(st.lists(st.floats(width=32), min_size=1, max_size=12), st.sampled_from([torch.float32, torch.bfloat16]))
def test_any_floats_can_be_made_up(numbers, dtype):
    real = torch.tensor(numbers, dtype=dtype)
    assert like(real).isnan().sum() == real.isnan().sum()


def test_structure_is_kept_and_values_are_not():
    order = torch.randperm(40, generator=torch.Generator().manual_seed(5))
    assert like(order).sort().values.tolist() == list(range(40)) and not torch.equal(like(order), order)
    offsets = like(torch.tensor([0, 1371, 2894, 4000]), [4000])
    assert offsets[[0, -1]].tolist() == [0, 4000] and (offsets.diff() > 0).all() and 1371 not in offsets
    assert like(torch.tensor([1371, 29, 2600]), [4000]).sum() == 4000
    assert like(torch.tensor([48611])).item() == 48000
    pages = torch.tensor([[2917, 1234, -1], [2345, -1, -1]])
    assert torch.equal(like(pages) < 0, pages < 0)
    for labels in (order[:, None] % 2, order % 2 * 2 - 1):
        assert not torch.equal(like(labels), labels)
    table = torch.arange(24.0).view(6, 4).cos().repeat(1, 2)
    assert torch.equal(*like(table).chunk(2, -1)) and not torch.isin(like(table), table).any()
    causal = torch.full((5, 5), -torch.inf).triu(1)
    for public in (torch.arange(9).expand(2, 9), causal, causal.isinf(), torch.tensor(0.5)):
        assert torch.equal(like(public), public)


def hide(value):
    return stand_ins.Hider({128, 96}, {"mean", "eps"}.__contains__).hide(value)


@pytest.mark.parametrize(
    "option", ["mean", 1e-5, -100, 4096, 128**-0.5, True, None, (0.9, 0.999), (0, 2, 1), [56, 20, 20], {"eps": 0.1}]
)
def test_an_option_has_no_stand_in(option):
    assert not any(isinstance(leaf, stand_ins.StandIn) for leaf in stand_ins.leaves(hide(option)))


@pytest.mark.parametrize(
    "data", ["/data/4711.txt", 4711, 0.47113, [1, 4711, 9], [[1, 4711], [5, 2]], {"p4711": 1}, {4711: 1}, ["4711", ""]]
)
def test_data_has_stand_ins_which_lead_back_to_it(data):
    assert "4711" not in repr(hide(data))
    assert stand_ins.replaced(lambda each: each.original, hide(data)) == data


def test_a_key_of_a_result_is_named_by_its_stand_in():
    tag = hide("patient-4711")
    assert stand_ins.hidden_key("patient-4711/loss", [tag]) == f"{tag}/loss"


def refuse(text):
    raise ValueError(f"a width of 64 is needed for {text.title()} in {torch.float16}") from KeyError(text)


@pytest.mark.parametrize(
    "call, said",
    [
        (refuse, "ValueError: a width of 64 is needed for … in torch.float16"),
        (lambda text: torch._check(False, lambda: f"unknown {text[::-1]}"), "RuntimeError: unknown …"),
        (lambda text: {}[text[::-1]], "KeyError: '…'"),
        (lambda text: torch.zeros(3)[len(text)], "IndexError: index … is out of bounds for dimension … with size …"),
    ],
)
def test_an_exception_keeps_its_words_and_loses_its_values(call, said):
    text = "jane roe"
    try:
        call(text)
    except Exception as error:
        assert errors.describe(error, withheld=()) == said
        assert text not in errors.trace(error, withheld=())
    else:
        pytest.fail("nothing was raised")
