"""From the runs of all arms to checks. Pure."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .history import History
from .settings import Params

_ONE_SEED_BAND = 0.05
_BAND_DEVIATIONS = 3
_CHECKS = {"track": "tracks_ref", "identical": "identical", "diverge": "diverges"}


class Verdict(NamedTuple):
    name: str
    ok: bool
    detail: str
    unjudged: bool = False


def val_losses(runs: Sequence[History]) -> list[float]:
    return [run.val_loss for run in runs if run.val_loss is not None]


def band(params: Params, reference: Sequence[History]) -> tuple[float, str]:
    """Its half-width and where that comes from. Never from the candidate, whose own noise would excuse it."""
    if params.band:
        return params.band, "as the job sets it"
    if len(reference) == 1:
        return _ONE_SEED_BAND, "the default for one seed"
    spread = statistics.stdev(val_losses(reference))
    return _BAND_DEVIATIONS * spread, f"{_BAND_DEVIATIONS} standard deviations of {len(reference)} seeds"


def _seed_prefix(run: History) -> str:
    return "" if run.label == run.arm else f"seed {run.seed}: "


def broke(params: Params, run: History) -> bool:
    """Whether it stopped short. A control that ends in NaN has done its job; one that crashes has shown nothing."""
    diverged_as_expected = run.not_finite and params.arms[run.arm].expect == "diverge"
    return not run.finished and not diverged_as_expected


def finished(params: Params, name: str, runs: Sequence[History]) -> Verdict:
    for run in runs:
        if broke(params, run):
            return Verdict(f"{name}.finished", False, _seed_prefix(run) + (run.fault or "it gave no held-out loss"))
    return Verdict(f"{name}.finished", True, runs[0].fault or f"{len(runs[0].rows):,} steps")


def _fall(run: History) -> float:
    assert run.first_val_loss is not None and run.val_loss is not None
    return run.first_val_loss - run.val_loss


def _loss_falls(params: Params, name: str, runs: Sequence[History]) -> Verdict:
    stuck = [run for run in runs if not _fall(run) > params.min_fall * abs(run.first_val_loss or 0)]
    shown = (stuck or runs)[0]
    detail = f"{_seed_prefix(shown)}the held-out loss went from {shown.first_val_loss:.4f} to {shown.val_loss:.4f}"
    if stuck:
        idle = ": the optimizer does nothing" if _fall(shown) == 0 else f", and had to fall by {params.min_fall:.1%}"
        return Verdict(f"{name}.loss_falls", False, detail + idle)
    return Verdict(f"{name}.loss_falls", True, detail)


def _unequal(runs: Sequence[History], reference: Sequence[History]) -> str | None:
    for run, base in zip(runs, reference, strict=True):
        if run.weights_checksum != base.weights_checksum:
            return "it started from other weights; the model's factory must draw from the seeded generators"
        if run.finished and len(run.rows) != len(base.rows):
            return f"it took {len(run.rows)} steps, not {len(base.rows)}"
        if run.finished and run.batches_checksum != base.batches_checksum:
            return "it saw other batches; the batch source must depend on its `seed` alone"
    return None


def _identical(runs: Sequence[History], reference: Sequence[History]) -> tuple[bool, str]:
    for run, base in zip(runs, reference, strict=True):
        for row, other in zip(run.rows, base.rows, strict=True):
            if row.loss != other.loss:
                return False, f"{_seed_prefix(run)}the loss at step {row.step} is {row.loss!r}, not {other.loss!r}"
        if run.val_loss != base.val_loss:
            return False, f"{_seed_prefix(run)}the held-out loss is {run.val_loss!r}, not {base.val_loss!r}"
    return True, "every step has the same loss, bit for bit"


def _gaps(runs: Sequence[History], reference: Sequence[History]) -> list[float]:
    pairs = zip(runs, val_losses(reference), strict=True)
    return [run.val_loss - base for run, base in pairs if run.val_loss is not None]


def _tracks(params: Params, runs: Sequence[History], reference: Sequence[History]) -> tuple[bool, str]:
    width, origin = band(params, reference)
    fall = statistics.mean(map(_fall, reference))
    if width >= fall / 2:
        return False, f"a band of {width:.3g} shows nothing when the reference's loss fell by {fall:.3g}; train longer"
    # Without signs, so that a seed far above and a seed far below do not cancel.
    gap = statistics.mean(map(abs, _gaps(runs, reference)))
    ours, theirs = statistics.mean(val_losses(runs)), statistics.mean(val_losses(reference))
    return gap <= width, f"held-out loss {ours:.4f} against {theirs:.4f}: {gap:.4f} apart, band {width:.3g} ({origin})"


def _diverges(params: Params, runs: Sequence[History], reference: Sequence[History]) -> tuple[bool, str]:
    gaps = _gaps(runs, reference)
    if not gaps:  # no seed stayed finite
        return True, runs[0].fault or ""
    width, _ = band(params, reference)
    detail = f"held-out loss {min(gaps):+.4f} from the reference's, band {width:.3g}"
    if min(gaps) > width:
        return True, detail
    return False, f"the control did not diverge, so this run cannot tell a bad optimizer from a good one: {detail}"


def _against_reference(params: Params, name: str, runs: Sequence[History], reference: Sequence[History]) -> Verdict:
    expect = params.arms[name].expect
    check = f"{name}.{_CHECKS[expect]}"
    if not all(run.finished for run in reference):
        return Verdict(check, True, f"not judged: {params.reference} did not finish", unjudged=True)
    if difference := _unequal(runs, reference):
        return Verdict(check, False, f"not comparable with {params.reference}: {difference}")
    if expect == "identical":
        ok, detail = _identical(runs, reference)
    elif expect == "track":
        ok, detail = _tracks(params, runs, reference)
    else:
        ok, detail = _diverges(params, runs, reference)
    return Verdict(check, ok, detail)


def _compiled(name: str, runs: Sequence[History]) -> Verdict:
    for run in runs:
        if run.dynamo["problem"]:
            return Verdict(f"{name}.compiled", False, run.dynamo["problem"])
    return Verdict(f"{name}.compiled", True, f"graphs: {runs[0].dynamo['graphs']}")


def judge(params: Params, by_arm: Mapping[str, Sequence[History]]) -> Iterator[Verdict]:
    for name, runs in by_arm.items():
        arm = params.arms[name]
        ran = finished(params, name, runs)
        yield ran
        if not ran.ok:
            continue
        if arm.expect != "diverge":
            yield _loss_falls(params, name, runs)
        if name != params.reference and arm.expect != "learn":
            yield _against_reference(params, name, runs, by_arm[params.reference])
        if arm.compile != "eager" and all(run.finished for run in runs):
            yield _compiled(name, runs)
