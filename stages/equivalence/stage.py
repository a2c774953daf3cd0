"""The `equivalence` stage from top to bottom."""

from jobrunner.api import Context

from ..checker.investigation import Investigation
from ..checker.kernels.kernel import KernelInvestigation
from ..shared import devices, triton_sharing
from ..shared.investigating import investigate
from ..shared.isolate import preload
from ..shared.publishing import Publisher, job_env
from . import Params, kernel_stage, optimizer_stage
from .custom import Custom


def compare(params: Params, ctx: Context) -> None:
    device = devices.choose(params.device)
    ctx.info("device", device)
    _import_once(params, device)
    optimizers = optimizer_stage.investigations(params.optimizers, device, params.seed, job_env())
    investigations: list[Investigation] = [
        *(Custom(name, check, device, job_env()) for name, check in params.checks.items()),
        *optimizers,
        *kernel_stage.investigations(params, device, job_env()),
    ]
    publisher = Publisher(ctx, investigations)

    def finish(investigation: Investigation) -> None:
        publisher.finish(investigation)
        if isinstance(investigation, KernelInvestigation):
            kernel_stage.report_errors(ctx, investigation)

    workers = params.workers or devices.workers(device == "cuda")
    investigate(investigations, workers=workers, patience=params.case_timeout, budget=params.budget, on_finished=finish)
    optimizer_stage.chart(ctx, optimizers)


def _import_once(params: Params, device: str) -> None:
    """What each worker would otherwise spend seconds on. The job's own code waits: it may touch CUDA."""
    if params.optimizers:
        preload("torch._dynamo")
    if device == "cuda":
        triton_sharing.preload()
