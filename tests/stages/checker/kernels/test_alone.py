"""Without a reference, a candidate is held against itself."""

import pytest
import torch

from support import planted_kernels as planted
from support.kernel_audits import exit_code, failing, quick, titles

SMALL = {"x": [5, 24], "w": [24]}


@pytest.mark.parametrize(
    ("candidate", "check"),
    [
        ("ignores_strides", "forward/transposed/fp32"),
        ("ignores_gradient_strides", "backward/expanded/fp32"),
        ("ignores_the_upstream_gradient", "backward/sizes/fp32"),
        ("needs_every_gradient", "backward/one_grad/fp32"),
        ("differs_without_grad", "forward/no_grad/fp32"),
        ("reuses_its_output", "forward/repeat/fp32"),
    ],
)
def test_a_candidate_that_contradicts_itself_fails(candidate, check):
    report = quick(getattr(planted, candidate), inputs=SMALL)
    assert check in failing(report)
    assert (exit_code(report.faults[0]), exit_code(report.faults[0], **{candidate: "norm"})) == (1, 0)


def test_a_first_call_is_held_against_later_ones():
    planted.calls.clear()
    assert titles(quick(planted.is_wrong_when_cold, inputs=SMALL)) == [
        "the output is 100 % off when it is called for the first time"
    ]


def test_16_bits_are_held_against_fp32():
    report = quick(planted.sums_in_16_bits, inputs={"x": [2, 600]}, dtypes=["fp32", "bf16"], backward=False)
    assert "forward/sizes/bf16" in failing(report) and not [name for name in failing(report) if "fp32" in name]


@pytest.mark.parametrize(("factor", "is_ok"), [(1.005, True), (1.06, False)])
def test_a_gradient_must_be_the_slope_of_the_forward_pass(factor, is_ok):
    def scaled_gradient(x):
        return planted.with_gradient_times(x.tanh(), factor)

    assert quick(scaled_gradient, inputs={"x": [200]}).ok == is_ok
    assert quick(scaled_gradient, inputs={"x": [200]}, surrogate=True).ok


def test_an_output_that_is_only_logged_breaks_a_contract():
    (fault,) = quick(planted.logs_a_second_output, inputs={"x": [40]}).faults
    assert fault.severity == "contract" and "leaves out output[1]" in fault.title


@pytest.mark.parametrize(
    ("candidate", "shapes"),
    [
        ("norm_in_fp32", [(6, 24), (24,)]),
        ("threshold", [(6, 24), (24,)]),
        ("top_two", [(6, 8)]),
        ("dropout", [(6, 24)]),
    ],
)
def test_a_sound_candidate_raises_no_alarm(candidate, shapes):
    args = [torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))) for shape in shapes]
    report = quick(getattr(planted, candidate), args=args, dtypes=None)
    assert report.faults == [] and report.not_covered[0].startswith("there is no reference")


def test_what_a_dtype_may_rightly_change_is_not_held_against_fp32():
    def above_the_median(x):
        return x[x > x.median()], (x * 64).long()

    assert quick(above_the_median, inputs={"x": [4000]}, dtypes=["fp32", "bf16"], backward=False).faults == []


def _read(tensor, shape):
    """As a kernel does that trusts the shape, and reads whatever lies beyond the tensor's end."""
    wanted, stored = shape[0] * shape[1], tensor.new_empty(0).set_(tensor.untyped_storage())
    beyond = stored[-1] * (len(stored) > tensor.numel())
    return torch.cat([tensor.flatten(), beyond.expand(wanted)])[:wanted].view(shape)


def gated(x, up, down):
    """`up` is [2 * hidden, width], and `down` is [width, hidden]."""
    gate, value = (x @ up.T).chunk(2, -1)
    return (gate * value) @ _read(down, (x.shape[1], gate.shape[1])).T


def gated_past_20_rows(x, up, down):
    return gated(x if len(x) <= 20 else _read(x, (len(x) + 1, x.shape[1]))[1:], up, down)


@pytest.mark.parametrize(("candidate", "faults"), [(gated, 0), (gated_past_20_rows, 1)])
def test_sizes_that_only_happened_to_be_equal_raise_no_alarm(candidate, faults):
    example = torch.randn(7, 32), torch.randn(32, 32), torch.randn(32, 16)
    report = quick(candidate, args=example, backward=False)
    assert len(report.faults) == faults
    assert report.ok == (not faults)
    assert any("seems tied to another size" in check.detail for check in report.checks.values()) or faults


def test_a_size_that_may_be_tied_to_a_fixed_one_is_neither_a_fault_nor_ok():
    def with_columns(x, up, down, columns):
        return gated(x, up, down) + down[0, columns].sum()

    example = torch.randn(7, 32), torch.randn(32, 32), torch.randn(32, 16), torch.tensor([13, 14, 15])
    report = quick(with_columns, args=example, backward=False)
    assert report.status == "incomplete" and "may not fit each other" in report.unjudged[0]


def reads_stray_memory(x):
    """It finds some in the checker, and none in a script."""
    return x * (1 + (len(x) > 2000 and x.untyped_storage().nbytes() > x.nbytes))


def test_a_failure_at_a_guessed_size_that_its_script_does_not_show_is_unjudged():
    keys = {"args": (torch.randn(20),), "backward": False, "isolate": "fork", "select": "forward/*/sizes/*"}
    report = quick(reads_stray_memory, **keys)
    assert report.status == "incomplete" and "may not fit each other" in report.unjudged[0]


class _LogsBesideNoLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.shape = x.shape
        return x.sum() * 0, x.square().sum()

    @staticmethod
    def backward(ctx, grad, _):
        return grad.new_zeros(ctx.shape)


def test_a_logged_output_is_no_wrong_gradient_where_the_loss_is_switched_off():
    (fault,) = quick(_LogsBesideNoLoss.apply, inputs={"x": [40]}).faults
    assert fault.severity == "contract" and "leaves out output[1]" in fault.title


class _SkipsMaskedTokens(torch.autograd.Function):
    """Right for a mask of zeros and ones only."""

    @staticmethod
    def forward(ctx, x, loss_mask):
        ctx.save_for_backward(loss_mask)
        return x * loss_mask

    @staticmethod
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0] != 0), None


def test_a_mask_of_ones_gets_no_fractions():
    def masked(x, loss_mask):
        return _SkipsMaskedTokens.apply(x, loss_mask)

    assert quick(masked, args=(torch.randn(4, 24, requires_grad=True), torch.ones(4, 24))).ok


@pytest.mark.parametrize(("factor", "state"), [(1.0, "unjudged"), (2.5, "failed")])
@pytest.mark.parametrize("distance", [0.0, 1e-5, 1e-4])
def test_a_kink_beside_the_point_is_no_wrong_gradient_and_hides_no_gross_one(distance, factor, state):
    def bent(x):
        threshold = kinks.setdefault("first element", x.detach()[0] * (1 - distance))
        y = x + torch.cat([3 * (x[:1] - threshold).relu(), torch.zeros(len(x) - 1)])
        return planted.with_gradient_times(y, factor)

    kinks = {}
    report = quick(bent, inputs={"x": {"shape": [30], "range": [1, 2]}}, select="backward/*/sizes/*")
    check = report.checks["backward/bent/sizes/fp32"]
    assert (check.ok, "unjudged" in check.data) == (state != "failed", state == "unjudged")


class _Distance(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, student, teacher, slope):
        difference = x @ student - x.flip(0) @ teacher
        ctx.slopes = lambda grad: x.T @ (2 * slope * difference * grad)
        return difference.square()

    @staticmethod
    def backward(ctx, grad):
        return None, ctx.slopes(grad), None, None


def _distillation(slope):
    return lambda x, student, teacher: _Distance.apply(x, student, teacher, slope)


@pytest.mark.parametrize(("slope", "is_ok"), [(1.0, True), (1.06, False)])
def test_a_tensor_that_is_also_passed_as_a_constant_needs_only_its_other_places_gradient(slope, is_ok):
    weight = torch.randn(24, 8, requires_grad=True)
    report = quick(_distillation(slope), args=(torch.randn(6, 24), weight, weight), select="backward/*/sizes/*")
    assert report.ok == is_ok
    assert is_ok or "gradient of student" in report.faults[0].title


@pytest.mark.parametrize(("factor", "state"), [(1.0, "passed"), (1.06, "failed")])
def test_a_tensor_that_is_passed_twice_needs_the_gradients_of_both_places(factor, state):
    def product(left, right):
        return left * planted.with_gradient_times(right, factor)

    x = torch.randn(6, 24, requires_grad=True)
    assert quick(product, args=(x, x), select="backward/*/sizes/*").ok == (state == "passed")


@pytest.mark.parametrize(("added", "is_faulty"), [(0.0, False), (1e-6, True)])
def test_an_fp32_result_of_fp16_work_may_underflow_as_fp16_does(added, is_faulty):
    def decayed(x):
        return (x * 1e-5 * 1e-4).float() + added * (x.dtype == torch.float16)

    inputs = {"x": {"shape": [6, 24], "range": [1, 2]}}
    report = quick(decayed, inputs=inputs, dtypes=["fp32", "fp16"], backward=False, select="forward/*/sizes/fp16")
    assert bool(report.faults) == is_faulty and not report.ok


@pytest.mark.parametrize(("kept", "state"), [(0.0, "unjudged"), (1e-3, "failed")])
def test_what_is_only_rounding_in_fp32_says_nothing_of_16_bits(kept, state):
    def cancelled(x):
        return (x * 3 / 7) * 7 - x * 3 + kept * x

    inputs = {"x": {"shape": [6, 240], "range": [1, 2]}}
    report = quick(cancelled, inputs=inputs, dtypes=["fp32", "bf16"], backward=False, select="forward/*/sizes/bf16")
    check = report.checks["forward/cancelled/sizes/bf16"]
    assert (check.ok, "unjudged" in check.data) == (state != "failed", state == "unjudged")


def _block_maxima(is_wrong_when_long):
    """It trusts that `maxima` has a place for each 64 elements. Far beyond that place lies its result."""

    def scaled(x, maxima):
        stored = maxima.untyped_storage().nbytes() // maxima.element_size() - maxima.storage_offset()
        blocks, room = -(-len(x) // 64), stored // maxima.stride(0)
        maxima.as_strided([min(blocks, room)], maxima.stride()).fill_(1)
        is_beside_others = room > len(maxima)
        return x * (3 if is_beside_others and (blocks > room or is_wrong_when_long(len(x))) else 2)

    return scaled


@pytest.mark.parametrize(("is_wrong", "faults"), [(lambda length: False, 0), (lambda length: length == 127, 1)])
def test_a_case_whose_sizes_do_not_fit_shows_no_other_fault(is_wrong, faults):
    example = torch.randn(160), torch.zeros(3)
    report = quick(_block_maxima(is_wrong), args=example, backward=False, in_place="maxima", effort="normal")
    assert len(report.faults) == faults


class _Penalty(torch.autograd.Function):
    @staticmethod
    def forward(ctx, loss, logits, follows_upstream):
        ctx.save_for_backward(logits)
        ctx.follows_upstream = follows_upstream
        return loss.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad, 1e-6 * ctx.saved_tensors[0] * (grad if ctx.follows_upstream else 1), None


def penalty(loss, logits):
    return _Penalty.apply(loss, logits, True)


def unscaled_penalty(loss, logits):
    return _Penalty.apply(loss, logits, False)


def test_a_penalty_in_the_backward_pass_must_follow_the_upstream_gradient():
    args = torch.tensor(0.7), torch.randn(5, 24, generator=torch.Generator().manual_seed(0))
    assert not quick(penalty, args=args).faults and not quick(unscaled_penalty, args=args, surrogate=True).faults
    assert titles(quick(unscaled_penalty, args=args)) == [
        "the gradient of logits is not 0 for an upstream gradient of 0"
    ]


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_mean_over_each_sequence_is_given_none_whose_labels_are_all_ignored(is_sound):
    def loss(logits, target, ignore_index=-100):
        is_kept = target != ignore_index
        picked = logits.log_softmax(-1).gather(-1, (target * is_kept)[..., None])[..., 0]
        kept = picked * is_kept if is_sound else picked * is_kept / is_kept
        return kept.sum(-1) / is_kept.sum(-1)

    torch.manual_seed(0)
    report = quick(loss, args=(torch.randn(6, 9, 11), torch.randint(11, (6, 9))), dtypes=["fp32"])
    assert any("NaN" in title for title in titles(report)) != is_sound, titles(report)
