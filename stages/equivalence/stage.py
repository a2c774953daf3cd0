"""The `equivalence` stage from top to bottom."""

from functools import partial

from jobrunner.api import Context

from ..checker.core.allowance import Allowance
from ..checker.core.investigation import Investigation
from ..checker.core.selection import Selection
from ..checker.kernels.investigation import KernelInvestigation
from ..checker.language.investigation import LanguageInvestigation
from ..checker.optimizers.investigation import OptimizerInvestigation
from ..internals import triton_sharing
from ..internals.imports import DYNAMO
from ..shared import devices, sharing_imports
from ..shared.investigating import investigate
from ..shared.isolate import preload
from ..shared.publishing import Publisher
from . import Params, kernel_stage, language_stage, optimizer_stage
from .custom import Custom


def prepare_to_fork(params: Params) -> str:
    """Imports what each worker would spend seconds on, and returns the device. The job's code may touch CUDA."""
    device = devices.choose(params.device)
    if params.optimizers:
        preload(DYNAMO)
    if device == "cuda":
        triton_sharing.preload()
        if params.kernels:
            triton_sharing.omit_line_numbers()
    return device


def compare(params: Params, device: str, ctx: Context) -> None:
    ctx.info("device", device)
    check = partial(_check, params, device, ctx)
    if params.optimizers or params.checks:
        check()
    else:
        sharing_imports.run_after(partial(kernel_stage.import_what_all_need, params), check, device)


def _check(params: Params, device: str, ctx: Context) -> None:
    selection = Selection(tuple(params.select))
    investigations = _investigations(params, device, selection)
    publisher = Publisher(ctx, investigations, selection)

    def finish(investigation: Investigation) -> None:
        publisher.finish(investigation)
        if isinstance(investigation, KernelInvestigation):
            kernel_stage.report_errors(ctx, investigation)

    investigate(
        investigations,
        workers=params.workers or devices.workers(device == "cuda"),
        patience=params.case_timeout,
        allowance=Allowance(params.budget, publisher.has_new_failure if params.stop_at_first_fault else None),
        on_finished=finish,
    )
    publisher.conclude()
    language_stage.tabulate(ctx, [each for each in investigations if isinstance(each, LanguageInvestigation)])
    optimizer_stage.chart(ctx, [each for each in investigations if isinstance(each, OptimizerInvestigation)])


def _investigations(params: Params, device: str, selection: Selection) -> list[Investigation]:
    subjects: list[Investigation] = [
        *optimizer_stage.investigations(params.optimizers, device, params.seed),
        *kernel_stage.investigations(params, device),
        *language_stage.investigations(params, device),
    ]
    customs: list[Investigation] = [Custom(name, check, device) for name, check in params.checks.items()]
    # A job's own function may give its checks any name.
    if selection.is_only_about([each.name for each in subjects]):
        customs = []
    return [*customs, *(each for each in subjects if selection.may_concern(each.name))]
