"""Each family catches the fault that it is for, as one fault with a reproducer, and leaves sound kernels alone."""

import pytest
import torch

from jobrunner.stages.checker.kernels.relations import sizes
from support import planted_kernels as planted
from support.kernel_audits import FEW_SIZES, LABELLED, NORM, ROWS, exit_code, failing, quick, titles

TWO = {"a": [12], "b": [12]}
PACKED = {"x": ["rows", 4], "offsets": {"offsets": "rows"}}
MASKED = {"x": [5, 24], "mask": {"shape": [5, 24], "dtype": "bool"}}
SMALL = {"x": [5, 96]}


def is_caught(report, check, candidate, reference):
    assert check in failing(report)
    assert len(report.faults) == 1, report
    (fault,) = report.faults
    assert (exit_code(fault), exit_code(fault, **{candidate: reference})) == (1, 0)


@pytest.mark.parametrize(
    ("candidate", "check"),
    [
        ("counts_padding", "forward/shifted/bf16"),
        ("one_pass_variance", "forward/shifted/fp32"),
        ("wrong_eps", "forward/tiny/bf16"),
        ("ignores_strides", "forward/transposed/bf16"),
        ("ignores_strides", "forward/sliced/fp32"),
        ("ignores_the_offset", "forward/offset/fp32"),
        ("ignores_gradient_strides", "backward/expanded/fp32"),
        ("ignores_the_upstream_gradient", "backward/sizes/bf16"),
        ("forgets_the_weight_gradient", "backward/sizes/fp32"),
        ("has_no_backward", "backward/sizes/fp32"),
        ("needs_every_gradient", "backward/one_grad/fp32"),
        ("overwrites_its_input", "inputs_unchanged/fp32"),
        ("writes_past_its_input", "inputs_unchanged/fp32"),
        ("overwrites_the_upstream_gradient", "grad_output_unchanged/fp32"),
        ("differs_without_grad", "forward/no_grad/fp32"),
        ("has_one_nan", "forward/sizes/fp16"),
        ("divides_by_zero", "forward/zeros/fp32"),
        ("reuses_its_output", "forward/repeat/fp32"),
    ],
)
def test_a_wrong_norm(candidate, check):
    report = quick(getattr(planted, candidate), planted.norm, inputs={"x": [13, 96], "w": [96]}, dtypes=check[-4:])
    is_caught(report, check, candidate, "norm")


@pytest.mark.parametrize(
    ("candidate", "reference", "inputs", "check"),
    [
        ("online_softmax", "softmax", SMALL, "forward/masked/fp32"),
        ("spoils_what_it_saved", "exponential", {"x": {"shape": [9], "range": [-2, 2]}}, "backward/twice/fp32"),
        ("largest_counts_ties_twice", "largest", {"x": [5, 12]}, "backward/ties/fp32"),
        ("blend_drops_the_share", "blend", TWO, "forward/options/fp32"),
        ("blend_drops_the_mode", "blend", TWO, "forward/options/fp32"),
        ("blend_fails_in_combination", "blend", TWO, "forward/combined/fp32"),
        (
            "loss_counts_the_ignored",
            "loss",
            {"logits": [9, 7], "target": {"shape": [9], "below": 7}},
            "forward/labels/fp32",
        ),
        (
            "segment_sums_of_at_least_one",
            "segment_sums",
            {**PACKED, "x": [9, 4], "offsets": {"offsets": 9}},
            "forward/segments/fp32",
        ),
        ("masked_mean_of_nothing", "masked_mean", MASKED, "forward/masks/fp32"),
        (
            "affine_needs_its_bias",
            "affine",
            {"x": [9], "bias": {"shape": [9], "optional": True}},
            "forward/absent/fp32",
        ),
        ("share_fails_at_zero", "share", {"p": {"shape": [20], "range": [0, 1]}}, "forward/bounds/fp32"),
        ("pair_wrong_inside", "pair", SMALL, "forward/sizes/fp32"),
        ("needs_both_gradients", "two_multiples", {"x": [9]}, "backward/one_output/fp32"),
        (
            "returns_fp16",
            "scale",
            {"x": {"shape": [9], "range": [1, 2]}, "w": {"shape": [9], "range": [1, 2]}},
            "output_type/fp32",
        ),
    ],
)
def test_a_fault_that_the_job_does_not_name(candidate, reference, inputs, check):
    is_caught(
        quick(getattr(planted, candidate), getattr(planted, reference), inputs=inputs), check, candidate, reference
    )


@pytest.mark.parametrize(
    ("candidate", "check"),
    [
        ("reads_fresh_memory", "forward/poisoned/fp32"),
        ("is_wrong_when_cold", "forward/cold/fp32"),
        ("squares_in_16_bits", "forward/huge/fp16"),
    ],
)
def test_faults_of_state_and_range(candidate, check):
    planted.calls.clear()
    report = quick(getattr(planted, candidate), planted.norm, inputs={"x": [13, 96], "w": [96]}, dtypes=check[-4:])
    assert check in failing(report)


def test_a_top_k_may_break_a_tie_but_not_pick_twice():
    keys = {"inputs": {"x": [9, 8]}, "dtypes": ["fp32", "bf16"]}
    assert quick(planted.top_two_by_sorting, planted.top_two, **keys).ok
    assert "forward/ties/fp32" in failing(quick(planted.top_two_repeats_a_tie, planted.top_two, **keys))


def test_an_overwritten_input_is_an_output_if_the_reference_writes_it():
    keys = {"inputs": {"x": [9], "residual": [9]}, "in_place": "residual", "backward": False}
    assert quick(planted.add_to, planted.add_to, **keys).ok
    assert titles(quick(planted.add_to_forgets, planted.add_to, **keys))[0].startswith("residual after the call is")


def test_declared_in_place_use_is_allowed_but_a_stray_write_is_not():
    keys = {"reference": planted.norm, "inputs": {"x": [3, 8], "w": [8]}}
    assert quick(planted.overwrites_its_input, in_place="x", **keys).ok
    assert quick(planted.overwrites_the_upstream_gradient, in_place="grad_output", **keys).ok
    assert failing(quick(planted.writes_past_its_input, in_place="x", **keys)) == {"inputs_unchanged/fp32"}


def test_patterns_and_layouts_also_run_beyond_the_first_size():
    keys = {"inputs": NORM, "backward": False}
    padded = quick(
        planted.counts_padding, planted.norm, sizes={"rows": 2, "width": [1024, 4000]}, dtypes="bf16", **keys
    )
    assert "forward/shifted/bf16" in failing(padded)
    strided = quick(planted.is_wrong_when_strided_and_wide, planted.scale, sizes={"rows": 2}, **keys)
    assert strided.faults[0].needs[0] == "x is transposed" and "width=1025 " in strided.faults[0].smallest


def test_a_size_of_one_turns_nothing_off():
    report = quick(planted.one_pass_variance, planted.norm, inputs=NORM, sizes={"rows": 1, "width": 96}, backward=False)
    assert "forward/shifted/fp32" in failing(report)


def test_vocabulary_widths_are_tried_unless_the_cost_is_quadratic(monkeypatch):
    monkeypatch.setattr(sizes, "EDGES", (7,))
    keys = {"effort": "normal", "backward": False}
    wide = quick(planted.splits_wide_rows, planted.softmax, inputs=ROWS, sizes={"rows": 2}, **keys)
    assert titles(wide)[0].endswith("when width is 131,072")
    square = quick(
        lambda x: x[:, None] * x, lambda x: torch.outer(x, x), inputs={"x": ["n"]}, sizes={}, dtypes="fp32", **keys
    )
    assert square.ok and any("too much time or memory" in gap for gap in square.not_covered)


@pytest.mark.parametrize(
    ("candidate", "reference", "inputs"),
    [
        ("norm_in_fp32", "norm", NORM),
        ("norm_rounded_before_the_weight", "norm", NORM),
        ("entropy_by_logsumexp", "entropy", LABELLED),
        ("product_in_blocks", "product", {"a": ["rows", "width"], "b": ["width", 24]}),
        ("gate_by_sigmoid", "gate", {"a": ["rows", "width"], "b": ["rows", "width"]}),
        ("softmax_by_exp2", "softmax", ROWS),
        ("largest_by_index", "largest", ROWS),
        ("threshold_in_fp32", "threshold", NORM),
        ("attention_by_torch", "attention", {"q": [4, "rows", 16], "k": [2, "width", 16], "v": [2, "width", 16]}),
    ],
)
@pytest.mark.parametrize(("seed", "dtype", "width"), [(0, "fp32", 2), (1, "bf16", 129), (2, "fp16", 1)])
def test_a_sound_kernel_raises_no_alarm(candidate, reference, inputs, seed, dtype, width):
    listed = {"rows": [13, 1], "width": [48, width]}
    candidate, reference = getattr(planted, candidate), getattr(planted, reference)
    quick(candidate, reference, inputs=inputs, sizes=listed, dtypes=dtype, seed=seed).assert_ok()


def test_one_bad_row_is_not_lost_in_the_norm():
    keys = {"inputs": {"x": [4099, 8], "w": [8]}, "dtypes": "bf16", "backward": False}
    data = (
        quick(planted.one_row_is_slightly_off, planted.norm, **keys)
        .checks["forward/one_row_is_slightly_off/sizes/bf16"]
        .data
    )
    assert data["error"] < data["allowed"] and data["worst"]["index"][0] == 7


def test_a_tolerance_tightens_and_loosens():
    keys = {"inputs": NORM, "sizes": FEW_SIZES, "dtypes": "bf16", "backward": False}
    assert "forward/sizes/bf16" in failing(quick(planted.norm_in_fp32, planted.norm, tolerance=1e-5, **keys))
    slightly_off = lambda x, w: planted.norm(x, w) * 1.1  # noqa: E731
    assert "forward/sizes/bf16" in failing(quick(slightly_off, planted.norm, **keys))
    assert quick(slightly_off, planted.norm, tolerance=0.2, **keys).ok


def test_integer_codes_may_be_one_apart_only_under_a_tolerance():
    keys = {"reference": planted.codes, "inputs": SMALL}
    assert not quick(planted.codes_rounded_down, **keys).ok
    assert quick(planted.codes_rounded_down, tolerance=0.01, **keys).ok
    assert not quick(planted.codes_two_off, tolerance=0.01, **keys).ok


def test_a_wider_output_and_a_swallowed_nan_are_notes():
    wider = quick(planted.returns_float32, planted.norm, inputs={"x": [3, 8], "w": [8]}, dtypes="bf16")
    assert wider.ok and "output is float32 where the reference's is bfloat16" in wider.notes
    swallowed = quick(planted.swallows_nan, planted.scale, inputs={"x": [9], "w": [9]})
    assert swallowed.ok and "a NaN in x reaches the reference's output, but not the candidate's" in swallowed.notes


def test_an_option_meets_a_size_of_one():
    def reference(x, top=1):
        return x.topk(top).values.sum(-1)

    def squeezes(x, top=1):
        return reference(x) if top == 1 else x.topk(top).values.squeeze().sum(1)

    (fault,) = quick(squeezes, reference, inputs={"x": ["rows", 9]}).faults
    assert fault.needs == ["top is 2", "rows is 1"]


def test_a_backward_pass_from_the_rounded_log_sum_is_sound():
    def by_formula(x):
        largest = x.amax(-1, keepdim=True).detach()
        return (x - largest).exp().sum(-1).log() + largest[:, 0]

    for dtype, shape in (("fp32", [900, 12]), ("fp16", [3, 4099])):
        quick(lambda x: x.logsumexp(-1), by_formula, inputs={"x": shape}, dtypes=dtype).assert_ok()


def test_a_second_backward_pass_may_be_refused():
    def only_once(x):
        y = x.exp()
        if y.requires_grad:
            y.register_hook(lambda grad: None if not torch._C._autograd._get_current_graph_task_keep_graph() else 1 / 0)
        return y

    report = quick(only_once, planted.exponential, inputs={"x": {"shape": [9], "range": [-1, 1]}})
    assert report.ok and report.checks["backward/only_once/twice/fp32"].data == {"unjudged": "refused"}


@pytest.mark.parametrize(
    ("candidate", "reference", "keys"),
    [
        (lambda x: x.flip(-1).sort().values, lambda x: x.sort().values, {"inputs": {"x": [3, 40]}}),
        (lambda x: 39 - x.flip(-1).argsort(stable=True), lambda x: x.argsort(stable=True), {"inputs": {"x": [3, 40]}}),
        (
            lambda x: x.unfold(0, 2, 2).amax(1),
            lambda x: x[: len(x) // 2 * 2].view(-1, 2).amax(1),
            {"inputs": {"x": ["n"]}, "sizes": {"n": [8, 1]}},
        ),
        (
            lambda x: (x.float() * 1e3).half(),
            lambda x: (x * 1e3).clamp(-65504, 65504) if x.itemsize == 2 else x * 1e3,
            {"inputs": {"x": [200]}, "dtypes": "fp16", "backward": False},
        ),
    ],
    ids=["sorted values", "the order of masked elements", "an empty result", "a truth beyond the dtype"],
)
def test_what_has_no_one_right_answer_raises_no_alarm(candidate, reference, keys):
    assert quick(candidate, reference, **keys).faults == []


def test_a_size_whose_intermediates_would_be_huge_is_left_out_and_said_to_be(monkeypatch):
    monkeypatch.setattr(sizes, "_FEW_EDGES", (33, 8209))
    lengths = []

    def pairwise(x):
        lengths.append(x.shape[1])
        return (x[0, :, None] * x[0]).sum(1)

    report = quick(pairwise, pairwise, inputs={"x": ["rows", "n"]}, sizes={"rows": 1}, backward=False)
    assert report.ok and 8209 not in lengths and "too much time or memory" in report.not_covered[0]


def test_a_metric_that_defines_ties_is_held_to_that():
    def mean_rank(scores, hits):
        above, level = scores[:, None] < scores, scores[:, None] == scores
        return ((above.sum(1) + (level.sum(1) - 1) / 2) * hits).sum()

    def by_position(scores, hits):
        return (scores.argsort(descending=True, stable=True).argsort() * hits).sum()

    inputs = {"scores": [40], "hits": {"shape": [40], "range": [0, 1]}}
    assert "forward/masked/fp32" in failing(quick(by_position, mean_rank, inputs=inputs, backward=False))
