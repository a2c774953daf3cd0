import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.scan import choice
from jobrunner.stages.scan.recording.journal import NO_TENSOR, Call, Obstacle, Seen, Target

INNER = Target("autograd", "kit.ops", "Norm")
WRAPPER = Target("function", "kit.api", "norm")


def call(target=INNER, cost=1000, file="call.pt", device="cpu", autocast=None, **traits):
    return Call(target, traits or {"eps": "1e-06"}, cost, file, device=device, autocast=autocast)


def chosen(seen, device="cpu", **options):
    return {row.name: row for row in choice.choose(seen, device=device, most_calls=4, **options)}


TRAITS = st.fixed_dictionaries({name: st.sampled_from("xyz") for name in "abc"})
CALLS = st.lists(st.builds(Call, st.just(INNER), TRAITS, st.integers(0, 1 << 20)), min_size=1, max_size=12)


@given(CALLS, st.randoms())
def test_a_cover_has_every_trait_whatever_the_order_of_recording(calls, random):
    cover = choice.cover(calls, most=9)
    assert {pair for each in cover for pair in each.traits.items()} == {
        pair for each in calls for pair in each.traits.items()
    }
    assert choice.cover(random.sample(calls, len(calls)), most=9) == cover


def test_a_large_call_is_not_checked_beside_a_small_one_but_its_options_are():
    small, large = call(mode="'a'", groups="4"), call(cost=1 << 30, mode="'b'", groups="8")
    row = chosen({INNER: Seen([large, small])})["Norm"]
    assert row.calls == [small]
    assert row.options == {"mode": ["a", "b"]}


@pytest.mark.parametrize(
    ("callers", "wrapper_launches", "described", "checked"),
    [
        ({"kit.api.norm"}, False, [], {"norm"}),
        ({"kit.api.norm", ""}, False, [], {"Norm"}),
        ({"kit.api.norm", ""}, True, [], {"Norm", "norm"}),
        ({"kit.api.norm"}, False, ["ops.Norm"], {"Norm", "norm"}),
    ],
)
def test_of_a_function_and_its_wrapper_the_one_that_users_call_is_checked(
    callers, wrapper_launches, described, checked
):
    seen = {INNER: Seen([call()], callers=callers), WRAPPER: Seen([call(WRAPPER)], launches=wrapper_launches)}
    rows = chosen(seen, described=described)
    assert {name for name, row in rows.items() if row.calls} == checked
    assert all(row.calls or row.through for row in rows.values())


def test_only_a_plain_function_that_reaches_a_function_or_an_operator_has_a_backward_pass():
    launcher = Seen([call(WRAPPER)], launches=True)
    assert not chosen({WRAPPER: launcher})["norm"].has_backward
    assert chosen({WRAPPER: launcher, INNER: Seen([call()], callers={"kit.api.norm"})})["norm"].has_backward


@pytest.mark.parametrize(
    ("name", "launches", "within", "through"),
    [
        ("_Assign", False, {"kit.solve"}, ["solve"]),
        ("_Assign", False, {"kit.solve", ""}, []),
        ("_Assign", True, {"kit.solve"}, []),
        ("Assign", False, {"kit.solve"}, []),
    ],
)
def test_only_a_private_function_without_a_launch_is_checked_through_plain_code(name, launches, within, through):
    inner, outer = Target("autograd", "kit", name), Target("plain", "kit", "solve")
    rows = chosen({inner: Seen([call(inner)], within=within, launches=launches), outer: Seen([call(outer)])})
    assert (rows[name].through, bool(rows[name].calls)) == (through, not through)


def test_skipping_a_wrapper_does_not_hide_the_function_inside():
    seen = {INNER: Seen([call()], callers={"kit.api.norm"}), WRAPPER: Seen([call(WRAPPER)])}
    rows = chosen(seen, skip=["norm"])
    assert rows["Norm"].calls
    assert rows["norm"].why_not == choice.LEFT_OUT


def test_skipping_a_kernel_also_skips_the_module_that_only_calls_it():
    seen = {INNER: Seen([call()]), Target("plain", "kit", "Layer.forward"): Seen(count=1, parts={INNER.name})}
    assert chosen(seen)["Layer.forward"].through == ["Norm"]
    assert chosen(seen, skip=["Norm"])["Layer.forward"].why_not == choice.LEFT_OUT


def test_namesakes_get_as_much_of_their_modules_as_tells_them_apart():
    targets = [INNER, Target("autograd", "kit.cuda.ops", "Norm"), WRAPPER, Target("operator", "kit", "kit.add.default")]
    assert list(choice.short_names(targets).values()) == ["kit.ops.Norm", "cuda.ops.Norm", "norm", "kit.add"]


def test_calls_on_the_device_and_without_autocast_are_preferred():
    calls = [call(a="1"), call(device="cuda", autocast="bf16", a="2"), call(device="cuda", a="3")]
    assert chosen({INNER: Seen(calls)}, device="cuda")["Norm"].calls == calls[2:]
    assert "another device" in chosen({INNER: Seen(calls[1:])})["Norm"].why_not


def test_bf16_is_not_given_to_tritons_interpreter():
    seen = {INNER: Seen([call(**{"x:dtype": "bfloat16"})])}
    assert chosen(seen)["Norm"].calls
    assert "interpreter" in chosen(seen, is_interpreted=True)["Norm"].why_not


@pytest.mark.parametrize(
    ("names", "are_related"),
    [
        (["target"], False),
        (["cu_seqlens"], False),
        (["completion_ids", "completion_mask"], False),
        (["seq_lens"], True),
        (["rows", "columns"], True),
    ],
)
def test_integers_that_may_have_to_agree_are_told_from_labels(names, are_related):
    assert choice.has_related_integers(call(**{f"{name}:dtype": "int64" for name in names})) == are_related


def test_an_operator_that_takes_no_tensor_is_left_out():
    version, optional = Target("operator", "kit", "kit.version"), Target("operator", "kit", "kit.fill")
    obstacles = [Obstacle(NO_TENSOR)]
    rows = chosen({version: Seen(obstacles=obstacles), optional: Seen([call(optional)], obstacles=obstacles)})
    assert rows["kit.version"].is_left_out
    assert rows["kit.fill"].calls and not rows["kit.fill"].unsaved
