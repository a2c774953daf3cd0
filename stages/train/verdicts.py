"""From the runs of all arms to checks. Pure."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from . import margins
from .history import History
from .margins import BAND_DEVIATIONS, ONE_SEED_BAND
from .settings import Params
from .sweep import Tuned, has_diverged

_CHECKS = {"track": "tracks_ref", "identical": "identical", "diverge": "diverges"}


class Verdict(NamedTuple):
    name: str
    ok: bool
    detail: str
    #: Why it could not be judged.
    unjudged: str = ""
    #: Set if a failure only means that the arm is not as the job expects, and not that it computes wrongly.
    unmet: str | None = None
    #: Of an arm that crashed or hung.
    stack: str | None = None


def _left_open(name: str, why: str) -> Verdict:
    return Verdict(name, True, f"not judged: {why}", unjudged=why)


def val_losses(runs: Sequence[History]) -> list[float]:
    return [run.val_loss for run in runs if run.val_loss is not None]


def band(params: Params, reference: Sequence[History]) -> tuple[float, str]:
    """Its half-width and where that comes from. Never from the candidate, whose own noise would excuse it."""
    if params.band:
        return params.band, "as the job sets it"
    if len(reference) == 1:
        return ONE_SEED_BAND, "the default for one seed"
    spread = statistics.stdev(val_losses(reference))
    return BAND_DEVIATIONS * spread, f"{BAND_DEVIATIONS} standard deviations of {len(reference)} seeds"


def _seed_prefix(run: History) -> str:
    rate = f"lr {run.rate:g}: " if run.rate else ""
    return f"seed {run.seed}: {rate}" if run.label.endswith(f".seed{run.seed}") else rate


def broke(params: Params, run: History) -> bool:
    """Whether it stopped short. A control or a sweep's rate may end in NaN; one that crashes has shown nothing."""
    may_diverge = run.rate or params.arms[run.arm].expect == "diverge"
    return not run.finished and not (run.not_finite and may_diverge)


def finished(params: Params, name: str, runs: Sequence[History]) -> Verdict:
    for run in runs:
        if broke(params, run):
            detail = _seed_prefix(run) + (run.fault or "it gave no held-out loss")
            return Verdict(f"{name}.finished", False, detail, stack=run.stack)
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


def _shows_nothing(width: float, reference: Sequence[History]) -> str | None:
    fall = statistics.mean(map(_fall, reference))
    if width < fall / 2:
        return None
    return f"a band of {width:.3g} shows nothing when the reference's loss fell by {fall:.3g}; train longer"


def _losses(runs: Sequence[History], reference: Sequence[History]) -> str:
    ours, theirs = statistics.mean(val_losses(runs)), statistics.mean(val_losses(reference))
    return f"held-out loss {ours:.4f} against {theirs:.4f}"


def _tracks(params: Params, check: str, runs: Sequence[History], reference: Sequence[History]) -> Verdict:
    width, origin = band(params, reference)
    if why := _shows_nothing(width, reference):
        return Verdict(check, False, why)
    # Without signs, so that a seed far above and a seed far below do not cancel.
    gap = statistics.mean(map(abs, _gaps(runs, reference)))
    detail = f"{_losses(runs, reference)}: {gap:.4f} apart, band {width:.3g} ({origin})"
    if gap > width and statistics.mean(_gaps(runs, reference)) < 0:
        unmet = f"{runs[0].arm} does not track {params.reference}: its loss is lower"
        return Verdict(check, False, f"{detail}; if a lower loss is welcome, set `expect: no_worse`", unmet=unmet)
    return Verdict(check, gap <= width, detail)


def _ranks(params: Params, check: str, runs: Sequence[History], reference: Sequence[History]) -> Verdict:
    name, expect = runs[0].arm, params.arms[runs[0].arm].expect
    if len(runs[0].rows) < params.steps:
        return _left_open(check, "the schedule did not reach its end")
    ruling = margins.rule(expect, val_losses(runs), val_losses(reference), params.band)
    detail = f"{_losses(runs, reference)}: {ruling.detail}"
    if ruling.holds is None:
        return _left_open(check, f"{detail}; add `seeds`")
    if ruling.holds and (why := _shows_nothing(params.band or ONE_SEED_BAND, reference)):
        return _left_open(check, why)
    unmet = f"{name} trains {'worse' if expect == 'no_worse' else 'no better'} than {params.reference}"
    return Verdict(check, ruling.holds, detail, unmet=None if ruling.holds else unmet)


def _diverges(params: Params, runs: Sequence[History], reference: Sequence[History]) -> tuple[bool, str]:
    gaps = _gaps(runs, reference)
    if not gaps:  # no seed stayed finite
        return True, runs[0].fault or ""
    width, _ = band(params, reference)
    detail = f"held-out loss {min(gaps):+.4f} from the reference's, band {width:.3g}"
    if min(gaps) > width:
        return True, detail
    return False, f"the control did not diverge, so this run cannot tell a bad optimizer from a good one: {detail}"


def _against_reference(params: Params, name: str, arms: Mapping[str, Tuned]) -> Verdict:
    arm, runs, reference = params.arms[name], arms[name].runs, arms[params.reference].runs
    check = f"{name}.{_CHECKS.get(arm.expect, arm.expect)}"
    if doubt := arms[name].doubt or arms[params.reference].doubt:
        return _left_open(check, doubt)
    if not all(run.finished for run in reference):
        return _left_open(check, f"{params.reference} did not finish")
    if difference := _unequal(runs, reference):
        return Verdict(check, False, f"not comparable with {params.reference}: {difference}")
    if arm.expect == "identical":
        return Verdict(check, *_identical(runs, reference))
    if arm.expect == "diverge":
        return Verdict(check, *_diverges(params, runs, reference))
    return (_ranks if arm.is_ranked else _tracks)(params, check, runs, reference)


def _compiled(name: str, runs: Sequence[History]) -> Verdict:
    for run in runs:
        if run.dynamo["problem"]:
            return Verdict(f"{name}.compiled", False, run.dynamo["problem"])
    return Verdict(f"{name}.compiled", True, f"graphs: {runs[0].dynamo['graphs']}")


def _learns(params: Params, name: str, tuned: Tuned) -> Verdict:
    """A rate that is too low or too high fails nothing. An optimizer that does nothing at any rate does."""
    if tuned.doubt and any(map(has_diverged, tuned.runs)):
        return _left_open(f"{name}.loss_falls", tuned.doubt)
    verdict = _loss_falls(params, name, tuned.runs)
    if tuned.doubt and not verdict.ok and any(map(_fall, tuned.runs)):
        return _left_open(verdict.name, tuned.doubt)
    return verdict


def judge(params: Params, arms: Mapping[str, Tuned]) -> Iterator[Verdict]:
    for name, tuned in arms.items():
        arm, runs = params.arms[name], tuned.runs
        ran = finished(params, name, runs)
        yield ran
        if not ran.ok:
            continue
        if arm.expect != "diverge":
            yield _learns(params, name, tuned)
        if name != params.reference and arm.expect != "learn":
            yield _against_reference(params, name, arms)
        if arm.compile != "eager" and all(run.finished for run in runs):
            yield _compiled(name, runs)
