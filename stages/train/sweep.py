"""Which runs an arm needs, and which of them it is judged by. Pure.

Every rate runs under the first seed, and only the best under the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from .history import History
from .settings import Params


@dataclass(frozen=True)
class Tuned:
    """An arm at its best rate."""

    #: One for each seed. If the arm broke, or diverged at every rate, the runs that show it.
    runs: list[History]
    #: Why that may not be the arm at its best.
    doubt: str | None = None


def has_diverged(run: History) -> bool:
    if run.tuning_loss is None or run.first_tuning_loss is None:
        return run.not_finite
    return run.not_finite or run.tuning_loss > run.first_tuning_loss


def _broken(own: Sequence[History]) -> list[History]:
    """A crash or a hang says nothing about a rate."""
    return [run for run in own if run.fault and not run.not_finite]


def _best_rate(params: Params, own: Sequence[History]) -> float | None:
    """A rate that diverges under any seed has lost."""
    lost = {run.rate for run in own if has_diverged(run)}
    ranked = [
        (run.tuning_loss, run.rate)
        for run in own
        if run.seed == params.seeds[0] and run.rate not in lost and run.tuning_loss is not None
    ]
    return min(ranked)[1] if ranked else None


def _rates_to_run(params: Params, name: str, seed: int, own: Sequence[History]) -> Sequence[float | None]:
    arm = params.arms[name]
    if not arm.is_swept:
        return [None]
    if seed == params.seeds[0]:
        return arm.rates
    best = _best_rate(params, own)
    return [] if best is None or _broken(own) else [best]


def next_runs(params: Params, done: Sequence[History]) -> list[History]:
    """Those of one seed that are still needed."""
    for seed in params.seeds:
        missing = []
        for name in params.arms:
            own = [run for run in done if run.arm == name]
            for rate in _rates_to_run(params, name, seed, own):
                if not any((run.seed, run.rate) == (seed, rate) for run in own):
                    missing.append(History(name, seed, label(params, name, seed, rate), rate))
        if missing:
            return missing
    return []


def label(params: Params, name: str, seed: int, rate: float | None = None) -> str:
    return name + (f".lr{rate}" if rate else "") + (f".seed{seed}" if len(params.seeds) > 1 else "")


def _beyond(edge: float, neighbour: float) -> str:
    """The list's next rate, and at least half as far again."""
    ratio = max(edge / neighbour, 1.5) if edge > neighbour else min(edge / neighbour, 1 / 1.5)
    return f"{float(f'{edge * ratio:.2g}'):g}"


def tuned(params: Params, name: str, runs: Sequence[History]) -> Tuned:
    own, rates = [run for run in runs if run.arm == name], params.arms[name].rates
    if not params.arms[name].is_swept:
        return Tuned(own)
    if broken := _broken(own):
        return Tuned(broken)
    best = _best_rate(params, own)
    if best is None:
        lowest = [run for run in own if run.rate == rates[0]]
        return Tuned(lowest, f"{name} diverged at every rate; add {_beyond(rates[0], rates[1])} to its `lr`")
    at_best = sorted((run for run in own if run.rate == best), key=lambda run: params.seeds.index(run.seed))
    if len({run.tuning_loss for run in own if run.seed == params.seeds[0]}) == 1:
        return Tuned(at_best, f"{name} has the same loss at every rate, so its optimizer does not use `lr`")
    for side, edge, neighbour in (("lowest", rates[0], rates[1]), ("highest", rates[-1], rates[-2])):
        if best == edge:
            advice = f"add {_beyond(edge, neighbour)} to its `lr`"
            return Tuned(at_best, f"{name} is best at its {side} rate, {best:g}; {advice}")
    return Tuned(at_best)
