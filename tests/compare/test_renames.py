from itertools import product

import pytest
from fixtures.records import compared, effects, record
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.compare import renames

OPTIONS = "adamw({'lr': 0.5, 'weight_decay': 0.001, 'quantize': False})"


def matched(before, after):
    found = renames.find("a", dict.fromkeys(before, "passed"), dict.fromkeys(after, "passed"))
    return {rename.before: rename.after for rename in found}


@pytest.mark.parametrize(
    "before, after",
    [
        ("a.py::test_x", "a.py::TestA::test_x"),
        ("a.py::TestA::test_x[1]", "sub/b.py::TestA::test_x[1]"),
        ("a.py::test_x[FlashAdamW]", "b.py::TestB::test_x[flashadamw]"),
        ("a.py::test_resume", "a.py::test_resume_exactly"),
        (f"a.py::test_bf16_optimizers[{OPTIONS}]", f"a.py::TestA::test_training[{OPTIONS}-torch.bfloat16]"),
    ],
)
def test_renames(before, after):
    assert matched([before], [after]) == {before: after}
    assert matched([after], [before]) == {after: before}


@pytest.mark.parametrize(
    "before, after",
    [
        (["a.py::test_resume"], ["a.py::test_clip"]),
        (["a.py::test_resume_of_fused_sgd"], ["a.py::test_resume_of_fused_adam"]),
        (["a.py::test_x[8192]"], ["a.py::test_x[512]"]),
        (["a.py::test_resume"], ["b.py::test_resume_exactly"]),
        ([f"a.py::test_tensor_lr[{OPTIONS}]"], [f"a.py::test_init_group[{OPTIONS}]"]),
        (["a.py::test_x", "b.py::test_x"], ["c.py::test_x"]),
    ],
)
def test_other_tests_are_no_renames(before, after):
    assert matched(before, after) == {}


def test_a_function_is_known_by_its_parameters():
    before, after = ([f"a.py::{name}[{size}]" for size in (1, 33, 768)] for name in ("test_forward", "test_output"))
    assert matched(before, after) == dict(zip(before, after, strict=True))


def test_a_moved_test_is_judged_under_its_new_name():
    base = record(tests={"a.py::test_x": "passed", "a.py::test_y": "passed", "a.py::test_z": "failed"})
    new = record(tests={"b.py::test_x": "passed", "b.py::test_y": "failed", "b.py::test_z": "failed"})
    assert effects(base, new) == {"b.py::test_y": "regression"}
    assert compared(base, new).unchanged["test"] == 2


def test_a_guess_invents_no_fix():
    base, new = record(tests={"a.py::test_resume": "failed"}), record(tests={"a.py::test_resume_again": "passed"})
    assert not compared(base, new).having("fixed")


PARTS = (("a.py::", "b.py::"), ("", "T::"), ("test_x", "test_y", "test_x_y"), ("", "[1]", "[2]"))
ids = st.sets(st.sampled_from(["".join(parts) for parts in product(*PARTS)]), max_size=8)


@given(ids, ids)
def test_each_gone_test_has_at_most_one_new_test_of_its_own(before, after):
    found = matched(sorted(before), sorted(after))
    assert set(found) <= before - after and set(found.values()) <= after - before
    assert len(set(found.values())) == len(found)
