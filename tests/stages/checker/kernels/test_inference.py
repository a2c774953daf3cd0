"""What is made of one example call, and of an example function."""

import pytest
import torch
from torch.nn import functional as F

from jobrunner.stages.checker.kernels.arguments.space import Space
from jobrunner.stages.checker.kernels.relations import sizes
from jobrunner.stages.checker.kernels.subject import Call, Subject
from support import planted_kernels as planted
from support.kernel_audits import exit_code, failing, quick


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def inferred(function, *args, vetted=True):
    return Space(Subject(function, function if vetted else None, call=Call(args)), "cpu", 0)


def test_equal_sizes_come_apart_where_the_reference_allows():
    inputs = inferred(planted.product, torch.randn(8, 8), torch.randn(8, 8)).outline.inputs
    assert inputs["a"][1] == inputs["b"][0] and len({*inputs["a"], *inputs["b"]}) == 3


@pytest.mark.parametrize("vetted", [True, False])
def test_a_multiple_of_a_size_follows_it(vetted):
    q, k, v = torch.randn(6, 11, 17), torch.randn(2, 11, 17), torch.randn(2, 11, 17)
    space = inferred(planted.attention, q, k, v, vetted=vetted)
    tensors = space.arguments(space.outline.plain().resized({"k_dim0": 5})).tensors
    assert (len(tensors["q"]), len(tensors["k"])) == (15, 5)


def test_an_integer_that_is_a_size_follows_it():
    space = inferred(lambda x, shape: F.layer_norm(x, shape), torch.randn(5, 24), (24,))
    assert space.arguments(space.outline.plain().resized({"x_dim1": 7})).args[1] == (7,)


def test_labels_and_offsets_stay_valid():
    labels = inferred(planted.loss, torch.randn(12, 30), torch.tensor([3, 29, -100, 3, 8, 1] * 2)).outline.inputs
    assert labels["target"] == {"shape": ["logits_dim0"], "below": "logits_dim1", "also": [-100]}
    packed = inferred(planted.segment_sums, torch.randn(20, 6), torch.tensor([0, 4, 9, 20], dtype=torch.int32))
    assert packed.outline.inputs["offsets"]["offsets"] == "x_dim0"


@pytest.mark.parametrize(
    ("make", "holds"),
    [
        (lambda x: x.softmax(-1), lambda x: torch.allclose(x.sum(-1), torch.ones(()))),
        (lambda x: x.log_softmax(-1), lambda x: torch.allclose(x.exp().sum(-1), torch.ones(()))),
        (lambda x: -x.abs(), lambda x: (x <= 0).all()),
        (lambda x: (x > 0).float(), lambda x: set(x.unique().tolist()) == {0, 1}),
    ],
)
def test_values_keep_their_domain_at_other_sizes(make, holds):
    space = inferred(planted.exponential, make(torch.randn(5, 24)))
    assert holds(space.arguments(space.outline.plain().resized({"x_dim1": 129})).tensors["x"])


def test_a_table_with_structure_is_kept_and_said_to_be():
    table = torch.randn(5, 6).repeat(1, 2)
    report = quick(
        lambda x, cos: x * cos[:, :6].repeat(1, 2), planted.scale, args=(torch.randn(5, 12), table), backward=False
    )
    assert report.ok and "only the given values and shape were tried for cos" in report.not_covered


def test_a_large_example_is_made_small_and_still_run_as_given():
    report = quick(
        lambda x: x * (2 if len(x) == 1200 else 1), torch.clone, args=(torch.randn(1200, 100),), backward=False
    )
    assert failing(report) == {"forward/given/fp32"}


def test_an_example_with_a_large_result_is_made_small():
    results = []

    def outer(x, y):
        results.append(len(x) * len(y))
        return torch.outer(x, y)

    keys = {"args": (torch.randn(2000), torch.randn(1500)), "dtypes": "fp32", "select": "forward/*/no_grad/*"}
    assert quick(outer, lambda x, y: torch.outer(x, y), backward=False, **keys).ok and results[0] <= 1 << 18


def test_a_kernel_without_a_backward_pass_is_not_blamed_for_our_guess():
    report = quick(lambda x: torch.add(x, 1, out=torch.empty_like(x)), lambda x: x + 1, args=(torch.randn(3, 5),))
    assert report.ok and "no backward pass was checked" in report.not_covered
    assert not quick(
        planted.has_no_backward, planted.norm, args=(torch.randn(3, 5, requires_grad=True), torch.randn(5))
    ).ok


def test_grouped_heads_from_one_call():
    args = torch.randn(4, 5, 8), torch.randn(2, 5, 8), torch.randn(2, 5, 8)
    assert not quick(planted.attention_tiles_heads, planted.attention, args=args, backward=False).ok


def test_an_example_function_is_resized_and_its_integers_kept():
    def example(rows=4, width=10):
        return (torch.randn(rows, width),), {"w": torch.randn(width)}

    (fault,) = quick(planted.drops_the_tail, planted.norm, example=example, sizes={"rows": 2}).faults
    assert fault.needs == ["width is 257 or more"]
    assert (exit_code(fault), exit_code(fault, drops_the_tail="norm")) == (1, 0)


def test_small_integers_fp8_and_nested_arguments():
    def mixed(codes, packed, scale):
        return codes.float() * packed.float() * scale

    inputs = {"codes": {"shape": [9], "dtype": "int8"}, "packed": {"shape": [9], "dtype": "fp8"}, "scale": [9]}
    assert quick(mixed, mixed, inputs=inputs).ok
    assert not quick(lambda codes, packed, scale: mixed(codes * 2, packed, scale) / 2, mixed, inputs=inputs).ok

    def nested(state):
        return state["h"][0] * state["h"][1]

    assert "backward/one_grad/fp32" not in failing(
        quick(nested, nested, args=({"h": [torch.randn(9), torch.randn(9)]},))
    )


def test_an_even_size_is_tried_where_padding_weighs_most():
    outline = inferred(torch.tanh, torch.randn(5, 256), vetted=False).outline
    assert [size for size in sizes.choices(outline, list(outline.shapes.sizes)[-1]) if size < 40] == [2, 6, 10, 32, 34]


def test_a_small_integer_follows_a_size_only_if_its_name_tells():
    space = inferred(lambda x, pooled_width, dim: x, torch.randn(2, 11, 3), 3, 2, vetted=False)
    assert space.arguments(space.outline.plain().resized({"x_dim0": 4, "x_dim2": 7})).args[1:] == [7, 2]
