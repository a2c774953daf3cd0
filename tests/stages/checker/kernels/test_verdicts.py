"""What is a refusal and what a crash, and what may not pass for having been checked."""

import pytest
import torch

from support import planted_kernels as planted
from support.kernel_audits import NORM, failing, quick

SMALL = {"x": [3, 8], "w": [8]}


def test_only_a_deliberate_error_with_a_message_refuses():
    picky = quick(planted.refuses_strides_and_fp16, planted.norm, inputs=SMALL, dtypes=None)
    assert picky.ok
    assert "refused (NotImplementedError: fp16 is not supported): fp16" in picky.not_covered
    assert "forward/transposed/fp32" in failing(quick(planted.views_its_input, planted.scale, inputs=SMALL))
    assert "forward/cold/bf16" in failing(quick(planted.forgets_a_cast, planted.scale, inputs=SMALL, dtypes=None))
    assert "forward/sizes/fp32" in failing(
        quick(planted.raises_at_odd_widths, planted.norm, inputs=NORM, sizes={"rows": 2})
    )


def test_torchs_complaint_about_every_call_is_no_refusal_of_a_dtype():
    report = quick(lambda x: torch.topk(x, 2, 0)[0].unfold(0, 1, 0), torch.clone, inputs={"x": [9]}, dtypes=None)
    assert [fault.severity for fault in report.faults] == ["crash"] and "must be" in report.faults[0].title


def test_a_listed_dtype_and_an_upstream_layout_cannot_be_refused():
    assert "forward/cold/fp16" in failing(
        quick(planted.refuses_strides_and_fp16, planted.norm, inputs=SMALL, dtypes="fp16")
    )
    assert "backward/transposed/fp32" in failing(quick(planted.refuses_strided_gradients, planted.scale, inputs=SMALL))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (planted.pair_half_undefined, "output['rest'][0] is not finite in the reference"),
        (lambda x: x * 0, "all zeros would pass"),
    ],
)
def test_a_tensor_that_showed_nothing_is_not_hidden(function, words):
    report = quick(function, function, inputs={"x": [5, 24]}, backward=False)
    assert not report.ok and words in report.checks[f"judged/{report.name}"].detail


def test_a_gradient_that_is_truly_zero_passes_and_is_named():
    def shifted_softmax(x, shift):
        return (x + shift).softmax(-1)

    report = quick(
        lambda x, shift: planted.softmax_by_exp2(x + shift), shifted_softmax, inputs={"x": [5, 24], "shift": [5, 1]}
    )
    assert report.ok and any(gap.startswith("gradient of shift was never judged") for gap in report.not_covered)


def test_an_option_that_the_reference_cannot_run_is_not_ok():
    def reference(x, mode):
        return {"sum": x.sum}[mode]()

    report = quick(lambda x, mode: x.sum(), reference, inputs={"x": [9]}, options={"mode": ["sum", "mean"]})
    assert "nothing was judged with mode=mean" in report.checks[f"judged/{report.name}"].detail


def test_arguments_that_were_never_varied_are_named():
    report = quick(planted.norm_in_fp32, planted.norm, inputs=SMALL)
    assert report.ok and report.not_covered == ["these arguments were never varied: eps"]


def test_a_compiled_candidate_is_compiled_for_every_case():
    def wrong_when_wide(graph, _):
        return lambda *args: tuple(out * 2 if out.shape[-1] == 20 else out for out in graph(*args))

    compiled = torch.compile(lambda x: x + 1, backend=wrong_when_wide, dynamic=False)
    report = quick(compiled, lambda x: x + 1, inputs={"x": ["n"]}, sizes={"n": range(10, 21)}, backward=False)
    assert [fault.needs for fault in report.faults] == [["n is 20"]]


def test_a_candidate_that_falls_back_to_eager_has_not_passed():
    def broken_backend(graph, _):
        raise RuntimeError("no compiler")

    with torch._dynamo.config.patch(suppress_errors=True):
        report = quick(torch.compile(lambda x: x + 2, backend=broken_backend), lambda x: x + 2, inputs={"x": [9]})
    assert not report.ok and "fell back to eager" in report.checks[f"judged/{report.name}"].detail
