"""Each planted fault fails its check, is one fault with a plain title, and has a script that tells when it is fixed."""

import subprocess
import sys

import pytest
import torch

from jobrunner.stages.checker.faults import scripts
from jobrunner.stages.checker.optimizers.relations import huge
from jobrunner.testing import check_optimizer
from support import planted_optimizers as planted
from support.optimizer_audits import FLASHSIM, NO_OPTIONS, audit, exit_code, failing

SGD = {"candidate": planted.SGD, "reference": torch.optim.SGD, "options": {"lr": 0.01}}
TWO_FLAGS = {"candidate": planted.two_flags, "reference": planted.two_flags}
BY_NAME = {"candidate": planted.by_name, "reference": planted.plain_by_name}
# The fault, the check that must fail, words of the title, and further settings.
FAULTS = [
    ("does_nothing", "gradient_scale/1e+00", "% off", {}),
    ("barely_too_far", "gradient_scale/1e+00", "0.05 % off at ordinary settings", {}),
    (
        "no_decay",
        "option/weight_decay",
        "no difference that weight_decay is 0.5",
        {"options": {"lr": 1e-4, "weight_decay": 0.01}},
    ),
    ("no_decay", "option/weight_decay", "no difference that weight_decay is 0.5", {"dtype": "bf16"}),
    ("spares_vectors", "option/weight_decay", "when weight_decay is 0.5", {}),
    ("fixed_beta2", "option/betas", "no difference that betas is (0.9, ", {}),
    ("ignores_amsgrad", "option/amsgrad", "no difference that amsgrad is True", {}),
    ("ignores_group_eps", "groups", "no difference that parameter groups differ in eps", {}),
    ("caches_options", "schedule", "changes during the run", {}),
    ("drops_the_tail", "sizes", "when a parameter has shape", {}),
    ("wrong_when_large", "sizes", "1 % off when a parameter has shape [256, 128]", {}),
    ("one_step_count", "late_gradient", "no gradient in some steps", {}),
    ("counts_absent_steps", "late_gradient", "no gradient in some steps", {}),
    ("skips_scalars", "sizes", "when a parameter has shape []", {}),
    ("nan_at_zero_weights", "zero_gradient", "when the weights start at zero", {}),
    ("maximizes_the_decay", "option/maximize", "when maximize is True and there is weight decay", SGD),
    ("maximizes_only_the_first", "option/maximize", "when maximize is True", SGD),
    ("ignores_the_second_flag", "option/again", "that again is True when halve is True", TWO_FLAGS),
    ("foreach_needs_a_gradient", "late_gradient", "a whole group has no gradients and foreach is True", SGD),
    ("foreach_forgets_maximize", "option/foreach", "that maximize is True when foreach is True", SGD),
    ("ignores_strides", "transposed", "is transposed", {}),
    ("ignores_strides", "transposed", "is transposed", {"reference": None}),
    ("nan_at_zeros", "zero_gradient", "NaN or infinite when a gradient is all zeros", {}),
    ("nan_at_zeros", "zero_gradient", "NaN or infinite when a gradient is all zeros", {"reference": None}),
    ("skips_zero_elements", "sparse_gradient", "when most of a gradient is zero", {}),
    ("biased_stochastic", "small_updates", "", {"dtype": "bf16"}),
    ("decays_frozen", "frozen_weights", "a parameter without a gradient is updated", {"dtype": "bf16"}),
    ("state_for_frozen", "frozen_state", "state is allocated for a frozen parameter", {}),
    ("changes_the_gradient", "gradients_unchanged", "overwrites the caller's gradient", {}),
    ("lossy_checkpoint", "resume", "a resumed run drifts", {}),
    ("unsaved_period", "resume", "a resumed run drifts", {"reference": None}),
    ("forgets_amsgrad", "resume", "a resumed run drifts", {}),
    ("saving_disturbs", "resume", "saving a checkpoint changes", {}),
    ("stale_after_load", "change_after_load", "changed after load_state_dict", {}),
    ("cannot_save_early", "resume_before_first_step", "raises KeyError: 0 when it is saved before the first step", {}),
    ("release_steps_twice", "release", "inside the backward pass", {"release": planted.release}),
    ("release_keeps_gradients", "release", "inside the backward pass", {"release": planted.release}),
    ("overflows", "huge", "over 2**31 elements", {"huge": True}),
    (
        "wrong_average",
        "gradient_scale/1e+00",
        "% off",
        {"candidate": planted.WithModes, "reference": planted.WithModes},
    ),
    (
        "fixed_beta2",
        "option/betas",
        "that betas is",
        BY_NAME,
    ),
    ("lossy_checkpoint", "resume", "drifts", BY_NAME),
    ("stale_after_load", "change_after_load", "", BY_NAME),
]


@pytest.mark.parametrize(("fault", "check", "words", "settings"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_planted_fault_is_found_named_and_reproduced(fault, check, words, settings, monkeypatch):
    monkeypatch.setattr(huge, "BEYOND_INT32", (1 << 15) + 4096)
    needs_options = check.startswith(("option/", "groups", "schedule")) or "amsgrad" in fault
    report = audit(fault, **settings, vary={} if needs_options else NO_OPTIONS)
    assert check in failing(report)
    assert len(report.faults) == 1, report
    (found,) = report.faults
    assert words in found.title
    assert {name.rpartition("/")[0] for name in found.checks} == failing(report)

    script = found.reproducer.script
    assert len(script.splitlines()) <= scripts.MOST_LINES and "jobrunner" not in script.replace(planted.__file__, "")
    assert exit_code(script) == 1
    monkeypatch.setenv(planted.MENDED, "1")
    if fault != "biased_stochastic":  # mended, it rounds plainly, and still loses small updates
        assert exit_code(script) == 0


def test_a_crash_is_named_after_the_plainest_case_that_has_it():
    class CannotLoad(torch.optim.AdamW):
        def load_state_dict(self, saved):
            assert not saved["state"], "bad state"

    (fault,) = [fault for fault in audit(candidate=CannotLoad).faults if fault.severity == "crash"]
    assert "AssertionError: bad state when a checkpoint of step 1 is loaded" in fault.title and len(fault.checks) == 2


def test_faults_are_ranked_by_what_they_do():
    class Three(planted.AdamW):
        def __init__(self, params, **options):
            super().__init__(params, fault="changes_the_gradient", **options)

        def state_dict(self):
            assert self.state, "too early"
            return {**super().state_dict(), "state": {}}

    report = check_optimizer(Three)
    assert [fault.severity for fault in report.faults] == ["wrong", "crash", "contract"]
    assert all(fault.reproducer is None for fault in report.faults)  # no script can import a local class


@pytest.mark.parametrize("change", [{"companding": False}, {"betas": (0.9, 0.99)}])
def test_a_step_that_leaves_the_method_fails_against_the_simulator(change):
    report = audit(candidate=FLASHSIM.AdamW, simulator=FLASHSIM.AdamW, candidate_options=change)
    assert "steps" in failing(report)


def test_a_fault_that_only_the_simulator_shows_has_a_script():
    settings = {"simulator": FLASHSIM.AdamW, "candidate_options": {"companding": False}, "tolerance": 0.7}
    report = audit(candidate=FLASHSIM.AdamW, **settings)
    script = next(fault for fault in report.faults if "simulator" in fault.title).reproducer.script
    assert len(script.splitlines()) <= scripts.MOST_LINES
    assert (exit_code(script), exit_code(script.replace("'companding': False", "'companding': True"))) == (1, 0)


def test_a_weakness_that_the_simulator_shares_is_still_reported():
    report = audit(candidate=FLASHSIM.AdamW, simulator=FLASHSIM.AdamW)
    found = [(fault.key, fault.reach) for fault in report.faults]
    assert found == [("flashsim: small gradients", "common"), ("flashsim: large gradients", "rare")]


def test_losing_small_updates_is_a_fault_only_if_they_were_promised():
    assert audit(dtype="bf16").checks["small_updates/AdamW"].data == {"unjudged": "vacuous"}
    assert failing(audit(dtype="bf16", keeps_small_updates=True)) == {"small_updates"}

    def ignores_its_option(params, kahan_sum=True, **options):
        return torch.optim.AdamW(params, **options)

    assert failing(audit(candidate=ignores_its_option, dtype="bf16")) == {"small_updates"}


def test_a_script_that_cannot_import_its_optimizer_has_not_judged(tmp_path):
    script = audit("no_decay").faults[0].reproducer.script.replace("import torch\n", "import no_such_library\n")
    (tmp_path / "script.py").write_text(script)
    assert subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True).returncode == 2
