"""For each relation that needs more than a comparison: a barely wrong kernel fails it, and a sound one passes."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from support import planted_kernels as planted
from support.kernel_audits import ROWS, exit_code, failing, quick, titles

SMALL = {"x": [5, 24]}
PAIR = {"x": [5, 24], "w": [24]}


def assert_one_fault(report, check, **sound):
    assert check in failing(report) and len(report.faults) == 1, report
    assert (exit_code(report.faults[0]), exit_code(report.faults[0], **sound)) == (1, 0)


def nan_once(x):
    return x * (x.flatten()[7] != x).float() / (x.flatten()[7] != x)


def masked_scores(x):
    return x.masked_fill(torch.ones_like(x).triu(1).bool(), -torch.inf)


def test_finite_inputs_give_finite_outputs():
    assert_one_fault(quick(nan_once, inputs=SMALL, backward=False), "forward/sizes/fp32", nan_once="masked_scores")
    assert quick(masked_scores, inputs=SMALL, backward=False).ok


def test_a_sequence_whose_labels_are_all_ignored_has_no_mean():
    def mean_of_each(scores, labels, ignore_index=-100):
        return (scores * (labels != ignore_index)).sum(1) / (labels != ignore_index).sum(1)

    report = quick(mean_of_each, args=(torch.randn(5, 12), torch.randint(9, (5, 12))), backward=False)
    assert report.ok and "forward/mean_of_each/labels/fp32" in report.checks


def test_values_that_we_drew_outside_the_domain_are_no_fault():
    matrix = torch.randn(6, 6).double()
    matrix = (matrix @ matrix.T + torch.eye(6) + torch.rand(6, 6) / 100).float()
    assert quick(torch.logdet, args=(matrix,), backward=False).ok


def scaled(x, scale=1.0):
    return x * scale


def ignores_the_scale(x, scale=1.0):
    return x * 1.0


def swallows_options(x, **options):
    return x * 1.0


def scaled_if_asked(x, scale=1.0, is_scaled=False, chunk=8):
    return torch.cat([part * scale if is_scaled else part for part in x.split(chunk, 1)], 1)


def test_an_option_reaches_a_candidate_through_kwargs():
    assert_one_fault(quick(swallows_options, scaled, inputs=SMALL), "forward/options/fp32", swallows_options="scaled")
    assert quick(lambda x, **options: scaled(x, **options), scaled, inputs=SMALL).ok


def test_an_option_has_an_effect_without_a_reference():
    assert_one_fault(quick(ignores_the_scale, inputs=SMALL), "forward/options/fp32", ignores_the_scale="scaled")
    assert titles(quick(swallows_options, inputs=SMALL, options={"scale": [1.0, 2.0]})) == [
        "the output is just what scale=1.0 gives when scale is 2.0"
    ]
    report = quick(scaled_if_asked, inputs=SMALL, options={"scale": [1.0, 2.0], "chunk": [8, 4]})
    assert report.ok and "chunk=4 changed no result, so ignoring it would pass" in report.not_covered


def test_a_flag_that_only_lets_it_overwrite_is_no_fault_whatever_it_is_called():
    def rectified(x, reuse=False, twice=False):
        return F.relu(x, inplace=reuse) * (1 + twice)

    def spoils(x, reuse=False, twice=False):
        return F.relu(x, inplace=reuse or twice) * (1 + twice)

    plain = lambda x, reuse=False, twice=False: rectified(x, False, twice)  # noqa: E731
    assert quick(rectified, inputs=SMALL).ok and quick(rectified, plain, inputs=SMALL).ok
    assert quick(plain, rectified, inputs=SMALL).ok
    assert titles(quick(spoils, plain, inputs=SMALL)) == ["the caller's x is overwritten when twice is True"]


def table(x):
    return x * (torch.arange(200.0, 224.0, dtype=x.dtype)[:, None] * x.new_tensor([0.37])).cos()[:, 0]


def table_by_matmul(x):
    return x * (torch.arange(200.0, 224.0, dtype=x.dtype)[:, None] @ x.new_tensor([[0.37]])).cos()[:, 0]


@pytest.mark.parametrize("reference", [table, None])
def test_autocast_spoils_no_more_than_it_does_of_the_reference(reference):
    assert_one_fault(quick(table_by_matmul, reference, inputs=SMALL), "forward/autocast/fp32", table_by_matmul="table")
    assert quick(planted.product_in_blocks, reference and planted.product, inputs={"a": [5, 24], "b": [24, 7]}).ok


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a @ b

    @staticmethod
    def backward(ctx, grad):
        return grad @ ctx.saved_tensors[1].T, ctx.saved_tensors[0].T @ grad


def forgets_autocast(a, b):
    return _Product.apply(a, b)


def product(a, b):
    return a @ b


def test_the_backward_pass_runs_after_autocast():
    report = quick(forgets_autocast, product, inputs={"a": [5, 24], "b": [24, 7]})
    assert_one_fault(report, "backward/autocast/fp32", forgets_autocast="product")
    line = _Product.backward.__code__.co_firstlineno + 2
    assert report.faults[0].location == f"tests/stages/checker/kernels/test_relations.py:{line}"


def _caching(key):
    kept = {}

    def cached(x, w):
        return x * kept.setdefault(key(w), (w, w.detach() + 1))[1]

    return cached


@pytest.mark.parametrize("reference", [lambda x, w: x * (w + 1), None])
def test_a_tensor_that_is_changed_in_place_is_seen(reference):
    keys = {"inputs": PAIR, "backward": False}
    assert failing(quick(_caching(id), reference, **keys)) == {"forward/updated/fp32"}
    assert quick(_caching(lambda w: (id(w), w._version)), reference, **keys).ok


def test_a_weight_that_is_changed_in_place_is_seen():
    class Cached(nn.Linear):
        def forward(self, x):
            return F.linear(x, vars(self).setdefault("kept", self.weight.detach().clone()), self.bias)

    assert failing(quick(Cached(24, 3), nn.Linear(24, 3), inputs=SMALL, backward=False)) == {"forward/updated/fp32"}


def column_sums(x):
    return x.sum(0)


def column_sums_unwritten_if_empty(x):
    return x.sum(0) if len(x) else x.new_empty(x.shape[1])


def test_an_empty_batch_is_right_or_refused():
    keys = {"inputs": {"x": ["rows", 8]}, "backward": False}
    report = quick(column_sums_unwritten_if_empty, column_sums, **keys)
    assert "forward/empty/fp32" in failing(report) and "rows is 0" in report.faults[0].needs
    assert (exit_code(report.faults[0]), exit_code(report.faults[0], column_sums_unwritten_if_empty="column_sums")) == (
        1,
        0,
    )
    assert "passed" in quick(column_sums, column_sums, **keys).checks["forward/column_sums/empty/fp32"].data
    refusing = quick(lambda x: x.view(len(x), -1).sum(0), column_sums, **keys)
    assert refusing.ok and any("rows=0" in gap for gap in refusing.not_covered)


def doubled(x):
    return 2 * x


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: torch.manual_seed(0), "torch.initial_seed()"),
        (lambda: torch.set_default_dtype(torch.float64), "torch.get_default_dtype()"),
        (lambda: setattr(torch.backends.cudnn, "benchmark", True), "torch.backends.cudnn.benchmark"),
        (lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True), "torch.backends.cuda.matmul"),
        (lambda: torch.set_float32_matmul_precision("high"), "torch.backends.cuda.matmul"),
        (lambda: setattr(F, "silu", lambda x: x), "torch.nn.functional.silu"),
        (lambda: setattr(torch.Tensor, "tanh", lambda x: x), "torch.Tensor.tanh"),
    ],
)
@pytest.mark.parametrize("reference", [doubled, None])
def test_a_call_leaves_torch_as_it_was(change, words, reference):
    def state():
        return torch.get_default_dtype(), torch.backends.cudnn.benchmark, torch.get_float32_matmul_precision(), F.silu

    before = state()
    report = quick(
        lambda x: (change(), 2 * x)[1], reference, inputs={"x": [4]}, backward=False, select="global_state/*"
    )
    assert [(fault.severity, words in fault.title) for fault in report.faults] == [("contract", True)]
    assert state() == before and "tanh" not in vars(torch.Tensor)


def reseeds(x):
    torch.manual_seed(0)
    return 2 * x


def test_a_change_of_torch_that_is_undone_or_the_references_too_is_no_fault():
    def politely(x):
        with torch.random.fork_rng([]):
            return reseeds(x)

    assert quick(politely, doubled, inputs={"x": [4]}).ok and quick(reseeds, reseeds, inputs={"x": [4]}).ok
    assert_one_fault(quick(reseeds, doubled, inputs={"x": [4]}), "global_state/fp32", reseeds="doubled")


def dropout(x):
    return F.dropout(x, 0.25)


def own_dropout(x, scale=1.0, share=0.25):
    return x * (torch.rand(x.shape) >= share) * scale / (1 - share)


def own_dropout_too_large(x):
    return own_dropout(x, scale=1.03)


def dropout_by_one_mask(x):
    return x * (torch.rand(x.shape, generator=torch.Generator().manual_seed(1)) >= 0.25) / 0.75


RANDOM = {"inputs": {"x": [64, 256]}, "select": "*/sizes/*"}


def test_a_random_function_is_judged_by_its_distribution():
    assert quick(lambda x: own_dropout(x), dropout, **RANDOM).ok
    assert_one_fault(
        quick(own_dropout_too_large, dropout, **RANDOM), "forward/sizes/fp32", own_dropout_too_large="own_dropout"
    )
    assert not quick(lambda x: own_dropout(x, share=0.28), dropout, **RANDOM).ok
    assert quick(lambda x: x + torch.randn(x.shape[::-1]).T, lambda x: x + torch.randn_like(x), **RANDOM).ok
    assert not quick(lambda x: x + 1.1 * torch.randn(x.shape[::-1]).T, lambda x: x + torch.randn_like(x), **RANDOM).ok


def test_a_random_function_differs_from_call_to_call():
    report = quick(dropout_by_one_mask, dropout, backward=False, **RANDOM)
    assert_one_fault(report, "forward/sizes/fp32", dropout_by_one_mask="dropout")
    assert "the same in every call" in report.faults[0].title


def test_a_random_backward_pass_uses_the_mask_of_its_forward_pass():
    def another_mask(x):
        return own_dropout(x.detach()) + planted.with_backward(x - x.detach(), own_dropout)

    def same_mask(x):
        return own_dropout(planted.with_gradient_times(x, 1))

    assert failing(quick(another_mask, dropout, **RANDOM)) == {"backward/sizes/fp32"}
    assert quick(same_mask, dropout, **RANDOM).ok


def _narrow(factor):
    def kernel(x):
        if x.itemsize > 2:
            raise TypeError("only 16 bits are supported")
        return planted.with_gradient_times(x.float().tanh(), factor).to(x.dtype)

    return kernel


steep, right = _narrow(1.3), _narrow(1)


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_a_16_bit_gradient_is_held_to_its_slope(dtype):
    keys = {"inputs": {"x": [13, 96]}, "dtypes": dtype}
    assert failing(quick(steep, **keys)) == {f"backward/sizes/{dtype}"}
    assert "within" in quick(right, **keys).checks[f"backward/kernel/sizes/{dtype}"].detail


@pytest.mark.parametrize("factor", [1, 1.06])
def test_a_constant_on_purpose_is_no_wrong_slope_and_hides_none(factor):
    def focal(x):
        with torch.no_grad():
            weight = x.sigmoid()
        return weight * x.detach().cos() * planted.with_gradient_times(F.softplus(x), factor)

    assert quick(focal, inputs=SMALL).ok == (factor == 1)


def test_a_positive_example_gets_the_values_that_the_reference_accepts():
    example = {"args": (torch.rand(4, 64) + 0.1,), "backward": False}
    assert "forward/shifted/fp32" in failing(quick(lambda x: x.abs().softmax(1), planted.softmax, **example))
    assert "forward/huge/fp32" in failing(quick(lambda x: x.exp() / x.exp().sum(1, True), planted.softmax, **example))
    report = quick(lambda x: (0.5 * x.log()).exp(), torch.sqrt, **example)
    assert report.ok and any("no finite answer" in gap and "both signs" in gap for gap in report.not_covered)


def test_a_state_that_is_updated_is_judged_and_is_no_broken_contract():
    def step(x, state):
        return state.mul_(0.9).add_(x.detach().sum(0)) * x

    def scratch(x, state):
        return state.mul_(0.9) * x

    def forgets_strides(x, state):
        return step(x, state if state.is_contiguous() else state.clone())

    keys = {"inputs": {"x": [5, 24], "state": {"shape": [24], "grad": False}}}
    assert quick(step, **keys).ok
    assert titles(quick(scratch, **keys)) == ["the caller's state is overwritten"]
    assert titles(quick(forgets_strides, **keys))[0].startswith("state after the call is")


def test_a_read_past_an_input_that_only_nan_would_spoil_is_said_to_be_that():
    def reads_on(x):
        stored = x.new_empty(0).set_(x.untyped_storage())
        return 2 * x + 0 * stored[-1]

    (fault,) = quick(reads_on, doubled, inputs={"x": [9]}, backward=False).faults
    assert (fault.needs, fault.reach) == (["the memory beside an input holds NaN"], "rare")


def test_a_near_miss_counts_only_if_it_recurs():
    def off_by(error, *, once):
        first = []

        def kernel(x):
            first[:] = first or [x.clone()]
            return 2 * x * (1 + error * (not once or torch.equal(x, first[0])))

        return quick(
            kernel, doubled, inputs={"x": [999]}, backward=False, tolerance=1e-3, select="forward/*/sizes/*"
        ).ok

    assert off_by(1.3e-3, once=True) and not off_by(1.3e-3, once=False) and not off_by(1.7e-3, once=True)


def rotary(x, position_dtype=torch.float64, angle_dtype=None):
    wide = angle_dtype or (x.dtype if x.dtype == torch.float64 else torch.float32)
    angles = torch.arange(len(x)).to(position_dtype).to(wide)[:, None] * torch.linspace(0.2, 1, x.shape[1], dtype=wide)
    return (x * angles.cos()).to(x.dtype)


def test_an_intermediate_is_charged_the_dtype_that_it_really_has():
    keys = {"inputs": {"x": [2048, 8]}, "dtypes": "bf16", "select": "forward/*/sizes/*"}
    assert quick(lambda x: rotary(x, x.dtype), lambda x: rotary(x), **keys).faults
    report = quick(lambda x: rotary(x), lambda x: rotary(x), **keys)
    assert report.ok and 0.01 < report.sensitivity["bf16"] < 0.05 and "would have seen an error of" in str(report)


def test_a_limit_that_is_too_wide_at_large_sizes_leaves_it_incomplete():
    def narrow_angles(x):
        return rotary(x, angle_dtype=x.dtype)

    keys = {"inputs": {"x": ["rows", 8]}, "dtypes": ["fp32", "fp16"], "backward": False}
    report = quick(narrow_angles, narrow_angles, **keys)
    assert (
        report.status == "incomplete"
        and "too wide" in report.unjudged[0]
        and "fp16 at a large rows" in report.unjudged[0]
    )
    assert quick(narrow_angles, narrow_angles, sizes={"rows": [13, 33]}, **keys).ok


def test_faults_are_ranked_by_reach_and_titled_by_their_most_ordinary_trigger():
    def careless(x, w):
        flat = lambda each: each.as_strided(each.shape, torch.empty(each.shape).stride())  # noqa: E731
        return planted.with_backward(x * flat(w), flat)

    first, second = quick(
        careless, planted.scale, inputs={**ROWS, "w": ["width"]}, sizes={"rows": 5, "width": 24}
    ).faults
    assert (first.reach, first.needs) == (
        "common",
        ["the upstream gradient is expanded from one value, as after .sum()"],
    )
    assert (second.reach, second.needs) == ("rare", ["w is every other element of a larger tensor"])


@pytest.mark.parametrize(("extra", "faults"), [(0.0, 1), (0.2, 2)])
def test_a_second_cause_is_not_merged_into_one_that_is_everywhere(extra, faults):
    def kernel(x, heavy=False):
        return 2 * x * (1.03 + extra * heavy)

    def strided(x):
        return 2 * x * (1.7 + extra * 3 * (not x.is_contiguous()))

    assert len(quick(kernel, lambda x, heavy=False: 2 * x, inputs=SMALL).faults) == faults
    assert len(quick(lambda x, by=1.0: by * 2.06 * x, lambda x, by=1.0: by * 2 * x, inputs=SMALL).faults) == 1
    assert (
        len(quick(lambda x, by=0.0: 2.06 * x - 15 * by * x, lambda x, by=0.0: (2 - 15 * by) * x, inputs=SMALL).faults)
        == 1
    )
    assert len(quick(strided, doubled, inputs=SMALL).faults) == faults
