import math
import random
import struct
from dataclasses import replace

import pytest
from fixtures.sketching import moved, sketch_of

from jobrunner.base import sketches


def gaussian(seed, elements=48):
    generator = random.Random(seed)
    return [generator.gauss(0, 1) for _ in range(elements)]


def between(before, after):
    """Through the stored form, as two results files would be compared."""
    return sketches.compare(*sketches.unpack(sketches.pack([before, after])))


def test_the_signs_never_change():
    """Stored sketches are compared with new ones for years."""
    assert sketches.sign_bits("case", "x", 9, 2).hex() == "da4eb2b3"
    assert sketches.sign_bits("case", "x", 9, 5).startswith(sketches.sign_bits("case", "x", 9, 2))


def test_a_large_change_is_sized_within_a_fifth():
    for seed in range(30):
        values = gaussian(seed)
        pair = (sketch_of(each, f"case {seed}", projections=sketches.MANY) for each in (values, moved(values, 0.61)))
        assert between(*pair).size == pytest.approx(0.61, rel=0.2)


def test_few_projections_see_five_percent_and_pool_to_its_size():
    found = []
    for seed in range(100):
        values = gaussian(seed)
        found.append(between(sketch_of(values, str(seed)), sketch_of(moved(values, 0.05), str(seed))))
    assert {movement.state for movement in found} == {"changed"}
    assert sketches.pooled_size(found).size == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("rounding", [1e-14, 1e-7, 1e-2])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e150])
def test_rounding_at_its_very_limit_is_no_change(rounding, scale):
    for seed in range(40):
        values = [value * scale for value in gaussian(seed, 16)]
        pair = (sketch_of(each, str(seed), rounding=rounding) for each in (values, moved(values, rounding)))
        assert between(*pair).state == "within rounding"


def test_a_change_of_scale_just_past_rounding_is_seen():
    values = gaussian(0)
    pair = (sketch_of(each, rounding=0.01) for each in (values, [value * 1.02 for value in values]))
    assert between(*pair).state == "changed"


@pytest.mark.parametrize(
    "before, after, state, size",
    [
        ([1.0, 2.0], [1.0, 2.0], "identical", 0),
        ([math.nan, 2.0], [math.nan, 2.0], "identical", 0),
        ([0.0, 0.0], [-0.0, 0.0], "within rounding", 0),
        ([0.0, 0.0], [1e-30, 0.0], "changed", math.inf),
        ([1.0, 2.0], [math.nan, 2.0], "changed", math.inf),
        ([-math.inf, 2.0], [-math.inf, 3.0], "changed", 0.5),
        ([1e6, 7.0], [1e6, 8.0], "changed", 1e-6),
    ],
)
def test_edges(before, after, state, size):
    movement = between(sketch_of(before, rounding=0), sketch_of(after, rounding=0))
    assert (movement.state, movement.size) == (state, pytest.approx(size, rel=1e-3))


def test_other_inputs_are_not_compared():
    sketch = sketch_of([1.0])
    assert between(sketch, replace(sketch, inputs="other")).state == "not comparable"


def test_a_tensor_takes_under_fifty_characters():
    every = [
        replace(
            sketch_of(gaussian(f"{case}{tensor}", 8), f"sizes/rows={case}/fp32", tensor),
            inputs=sketches.short_digest(struct.pack("i", case)),
        )
        for case in range(150)
        for tensor in ("output", "gradient of x", "gradient of weight")
    ]
    assert len(sketches.pack(every)) < 50 * len(every)


@pytest.mark.parametrize("packed", ["", "2:abcd", "1:abcd", "1:é", sketches.pack([sketch_of([1.0])])[:-12]])
def test_damage_is_a_value_error(packed):
    with pytest.raises(ValueError, match="the sketches are"):
        sketches.unpack(packed)


def test_nothing_packs_too():
    assert sketches.unpack(sketches.pack([])) == []
