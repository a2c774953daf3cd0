import pytest
import torch

from jobrunner.stages.checker.core.investigation import run_here
from jobrunner.stages.checker.kernels.subject import Call, Subject
from jobrunner.stages.checker.kernels.suspects import Standard
from jobrunner.stages.scan.operator_checks import OperatorInvestigation


def investigate(name, function, fake=torch.empty_like):
    operator = torch.library.custom_op(
        f"planted_scan::{name}", function, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    if fake:
        operator.register_fake(fake)
    subject = Subject(
        getattr(torch.ops.planted_scan, name).default,
        call=Call([torch.randn(3, 5)], names=["x"]),
        refs={"candidate": f"torch:ops.planted_scan.{name}.default"},
    )
    investigation = OperatorInvestigation(
        name, lambda: subject, device="cpu", label="call 1", env={}, standard=Standard()
    )
    run_here(investigation)
    findings = investigation.findings
    return {result.check.rpartition("/")[2]: result.outcome for result in findings.results}, findings.faults


def test_a_sound_operator_passes():
    outcomes, faults = investigate("sound", lambda x: x * 2)
    assert set(outcomes.values()) == {"passed"}
    assert not faults


def test_an_undeclared_write_breaks_the_schema():
    outcomes, faults = investigate("writes", lambda x: x.add_(1e-3) * 2)
    assert outcomes["schema"] == "wrong"
    assert [fault.severity for fault in faults] == ["contract"]


def test_a_fake_kernel_with_other_strides_is_one_fault_with_a_reproducer():
    outcomes, (fault,) = investigate("transposes", lambda x: x.T.contiguous().T * 2)
    assert outcomes["fake_tensor"] == "wrong"
    assert "fake kernel" in fault.title
    script = fault.reproducer.script.replace("sys.excepthook = ", "_ = ")
    with pytest.raises(SystemExit, match="1"):
        exec(script, {})


def test_an_operator_that_offers_no_fake_kernel_or_is_random_is_no_fault():
    outcomes, faults = investigate("eager_only", lambda x: x * 2, fake=None)
    assert (outcomes["schema"], outcomes["fake_tensor"], faults) == ("passed", "refused", [])
    outcomes, faults = investigate("noisy", lambda x: x + torch.rand_like(x))
    assert (outcomes["compiled"], faults) == ("not run", [])
