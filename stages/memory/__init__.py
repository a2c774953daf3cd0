"""Measure what a training step holds in memory, for each of several ways to train one model."""

from jobrunner.api import Context

from .settings import Params

__all__ = ["Params", "prepare", "run"]


def prepare(params: Params) -> None:
    from ..workload import forking

    forking.prepare(params)


def run(params: Params, ctx: Context) -> None:
    from .stage import measure_all

    measure_all(params, ctx)
