"""Train one model in several ways, from the same weights on the same batches, and compare the losses."""

from jobrunner.api import Context

from .settings import Params

__all__ = ["Params", "prepare", "run"]


def prepare(params: Params) -> None:
    from ..workload import forking

    forking.prepare(params)


def run(params: Params, ctx: Context) -> None:
    from .stage import train

    train(params, ctx)
