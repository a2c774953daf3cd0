"""The relations on a module of the user's own, and the measure that they all share."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from jobrunner.stages.checker.language.calls import distance, draw_tokens, padding_mask
from jobrunner.testing import check
from support.planted_sequences import Mixer

SEQUENCE = {"time_axis": 0, "mask": "is_padding", "masked": True}
OURS = ["rows/*", "causality/*", "masked/*"]


def example(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("leak", "relation"), [("future", "causality"), ("padding", "masked"), ("rows", "rows")])
def test_a_slight_leak_is_a_fault(leak, relation):
    (fault,) = check(Mixer(**{leak: 1e-3}), args=example(9, 2, 8), sequence=SEQUENCE, select=OURS).faults
    assert fault.checks == [f"{relation}/Mixer/fp32"]


def test_a_sound_module_passes_and_hears_what_was_left_out():
    report = check(Mixer(), args=example(9, 1, 8), sequence=SEQUENCE, select=[*OURS, "autocast/*"])
    assert report.ok and any(gap.startswith("the cache, left padding") for gap in report.not_covered), report


def test_other_tensors_keep_the_examples_shape():
    layer, square = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), torch.ones(6, 6).triu(1).bool()
    sequence = {"time_axis": 1, "mask": "src_key_padding_mask", "masked": True}
    keys = {"sequence": sequence, "select": OURS}
    assert (
        check(layer, args=(example(2, 6, 8), torch.zeros_like(square)), **keys).faults[0].checks[0].startswith("caus")
    )
    assert check(layer, args=(example(2, 6, 8), square), **keys).ok


class Pooled(nn.Linear):
    def forward(self, x, mask):
        return super().forward(x).mean(1)


def test_an_output_without_time_is_still_held_to_its_mask():
    arguments = example(2, 6, 8), torch.ones(2, 6)
    report = check(Pooled(8, 3), args=arguments, sequence={"time_axis": 1, "mask": "mask"}, select="masked/*")
    assert "masked tokens move" in report.faults[0].title


@pytest.mark.parametrize(
    ("sequence", "words"),
    [
        ({"time_axis": 3}, "an axis 3 for time"),
        ({"time_axis": 1}, "has 2 positions"),
        ({"time_axis": 0, "mask": "is_pading"}, "did you mean 'is_padding'"),
        ({"time": 0}, "unknown key 'time'"),
    ],
)
def test_a_sequence_that_does_not_fit_says_why(sequence, words):
    with pytest.raises(ValueError, match=words):
        check(Mixer(), args=example(9, 2, 8), sequence=sequence)


@given(st.integers(5, 40), st.floats(1e-3, 1e3), st.data())
def test_one_wrong_position_counts_in_fp32_at_any_scale(positions, scale, data):
    expected = scale * nn.functional.normalize(example(positions, 5), dim=1)
    found, wrong = expected.clone(), data.draw(st.integers(0, positions - 1))
    found[wrong] *= 1.01
    assert distance(found, expected, False) == pytest.approx(0.01, rel=1e-3) and distance(found, expected, True) == 0
    found[wrong, 0] = torch.nan
    assert distance(found, expected, True) == distance(expected, found, True) == torch.inf


@given(st.integers(1, 5), st.integers(4, 40), st.lists(st.integers(0, 9), max_size=5))
def test_made_up_rows_have_no_special_token_and_keep_some(rows, length, special):
    tokens = draw_tokens(10, special, [rows, length], 0)
    mask = padding_mask(tokens)
    assert not set(tokens.flatten().tolist()) & set(special) and mask.any(1).all() and not mask[0, 0]
