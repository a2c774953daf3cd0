import math
import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.diff.probe import difference, matching, nesting
from jobrunner.stages.diff.probe.store import Store, are_identical
from jobrunner.stages.diff.tape import ModuleFacts

SEEDS = st.integers(0, 1 << 30)
SHAPES = st.lists(st.integers(0, 5), max_size=3).map(tuple)
FLOATS = st.sampled_from([torch.float64, torch.float32, torch.bfloat16, torch.float16])


def drawn(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@given(SEEDS, SHAPES, FLOATS | st.sampled_from([torch.bool, torch.int64, torch.uint8, torch.complex64]))
def test_a_tensor_is_read_as_it_was_written_and_again_after_a_change(tmp_path_factory, seed, shape, dtype):
    store = Store(tmp_path_factory.mktemp("store") / "tensors", 1 << 20, pytest.fail)
    store.write(torch.ones(seed % 7, dtype=torch.uint8))
    tensor = (3 * drawn(seed, *shape)).abs().to(dtype).permute(tuple(reversed(range(len(shape)))))
    first, before = store.write(tensor), tensor.clone()
    assert store.write(tensor) == first
    tensor.data.copy_(tensor == 0)
    assert are_identical(store.read(store.write(tensor), "cpu"), tensor)
    assert are_identical(store.read(first, "cpu"), before)


@given(SEEDS, FLOATS, FLOATS, st.sampled_from([1e-2, 1, 1e3]))
def test_two_roundings_of_one_tensor_are_within_their_floor_and_3_percent_is_not(seed, ours, theirs, scale):
    values = scale * drawn(seed, 7, 33)
    found = difference.between(values.to(ours), values.to(theirs), 0)
    assert found.whole <= found.floor and found.row == found.element == 0
    found = difference.between((1.03 * values).to(ours), values.to(theirs), 0)
    assert found.whole == pytest.approx(0.03, abs=0.002) and found.whole > found.floor


@given(SEEDS, st.sampled_from([1e-30, 1, 1e30]))
def test_a_difference_does_not_depend_on_the_scale(seed, scale):
    theirs = (scale * drawn(seed, 4, 9)).float()
    assert difference.between(2 * theirs, theirs, 0).whole == pytest.approx(1)


def test_masks_agree_whatever_their_value_and_a_nan_on_one_side_does_not():
    mask = torch.tensor([0.5, -math.inf, math.nan])
    assert difference.between(mask, mask.nan_to_num(math.nan, 0, torch.finfo(torch.bfloat16).min), 0).whole == 0
    assert difference.between(mask, mask.nan_to_num(0, 0, -math.inf), 0).whole == math.inf


@given(SEEDS, st.sampled_from([1e-4, 1e-3]))
def test_a_step_that_is_a_tenth_larger_shows_through_the_rounding_of_bf16_and_another_rounding_does_not(seed, rate):
    before, step = (0.02 * drawn(seed, 256, 256)).bfloat16(), rate * drawn(seed + 1, 256, 256)
    theirs = (before + step).bfloat16()
    assert difference.of_update((before + 1.1 * step).bfloat16(), theirs, lambda: before).bias > 0.05
    found = difference.of_update(before + step.bfloat16(), theirs, lambda: before)
    assert found.bias == found.row == found.element == 0 and found.whole <= found.floor


@given(SEEDS)
def test_another_draw_is_told_from_another_spread_and_from_a_slight_change(seed):
    one, other = drawn(seed, 5000), drawn(seed + 1, 5000)
    assert difference.is_another_draw(other, one)
    assert not any(
        difference.is_another_draw(each, one) for each in (1.2 * other, other + 0.2, one + other / 10, 0 * one)
    )


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), SEEDS)
def test_rows_that_are_cut_elsewhere_are_found_again(lengths, seed):
    rows, other_lengths = torch.arange(sum(lengths)), random.Random(seed).sample(lengths, len(lengths))
    ours, theirs = ({str(i): part for i, part in enumerate(rows.split(each))} for each in (lengths, other_lengths))
    pieces = matching.recut(*({name: len(part) for name, part in side.items()} for side in (ours, theirs)))
    for name, part in ours.items():
        assert torch.equal(torch.cat([theirs[piece.name][piece.theirs] for piece in pieces[name]]), part)
        assert torch.equal(torch.cat([piece.of(part) for piece in pieces[name]]), part)


@given(st.lists(st.sampled_from(["Linear", "Norm", "ReLU"]), min_size=1, max_size=8), st.data())
def test_layers_keep_their_partners_when_others_are_put_between_them_and_the_whole_is_renamed(kinds, data):
    def model(root, layers):
        facts = [ModuleFacts(root, root, None)]
        for number, (identity, kind) in enumerate(layers):
            shapes, checksum = {"Linear": (((4, 4),), identity + 9), "Norm": (((4,),), 1)}.get(kind, ((), None))
            facts.append(ModuleFacts(f"{root}.{number}", kind, root, shapes, checksum))
        return facts

    layers = list(enumerate(kinds))
    for position in data.draw(st.lists(st.integers(0, len(kinds)), max_size=3)):
        layers.insert(position, (-1, "Dropout"))
    partners = {}
    matching.pair_modules(model("New", layers), {each.name: each for each in model("Old", enumerate(kinds))}, partners)
    wanted = {f"New.{number}": f"Old.{identity}" for number, (identity, _) in enumerate(layers) if identity >= 0}
    assert partners == {"New": "Old", **wanted}


NESTED = st.recursive(
    st.none() | st.builds(lambda: torch.zeros(1)),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@given(NESTED)
def test_every_nested_tensor_has_a_path_of_its_own_and_can_be_replaced(value):
    tensors = nesting.outputs(value)
    assert len(tensors) == repr(value).count("tensor(")
    others = {id(tensor): torch.full([1], float(number)) for number, tensor in enumerate(tensors.values())}
    replaced = nesting.outputs(nesting.replaced(value, others))
    assert list(replaced) == list(tensors) and [int(each) for each in replaced.values()] == list(range(len(tensors)))
