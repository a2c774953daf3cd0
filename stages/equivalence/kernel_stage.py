"""From a job's kernels and modules to the checker's investigations, and from their results to metrics."""

from collections.abc import Iterator
from functools import partial

from jobrunner.api import Context
from jobrunner.sdk.refs import load, load_module

from ..checker.core.investigation import Investigation
from ..checker.kernels.investigation import KernelInvestigation
from ..checker.kernels.sources.inputs import FLOAT_DTYPES
from ..checker.kernels.subject import Subject
from . import Params
from .kernel_settings import Kernel
from .timing import Timing


def subject_of(kernel: Kernel, builds_modules: bool) -> Subject:
    refs = {role: ref for role, ref in (("reference", kernel.reference), ("candidate", kernel.candidate)) if ref}
    loaded = {role: load(ref) for role, ref in refs.items()}
    return Subject(
        loaded["candidate"],
        loaded.get("reference"),
        builds_modules=builds_modules,
        inputs=kernel.inputs or None,
        example=load(kernel.example) if kernel.example else None,
        sizes=kernel.sizes,
        options=kernel.options,
        dtypes=kernel.dtypes,
        backward=kernel.backward,
        surrogate=kernel.surrogate,
        in_place=kernel.in_place,
        tolerance={str(dtype): share for dtype, share in kernel.tolerance.items()},
        huge=kernel.huge,
        refs=refs,
    )


def import_what_all_need(params: Params) -> None:
    """A module that only some subjects use stays out of the others' processes, which it might disturb."""
    needs = [
        [ref.rpartition(":")[0] for ref in (kernel.reference, kernel.candidate, kernel.example) if ref]
        for kernel in (*params.kernels.values(), *params.modules.values())
    ]
    for module in needs[0]:
        if all(module in each for each in needs):
            load_module(module)


def investigations(params: Params, device: str) -> Iterator[Investigation]:
    described = {name: module for name, module in params.modules.items() if module.is_described}
    for builds_modules, subjects in ((False, params.kernels), (True, described)):
        for name, kernel in subjects.items():
            yield KernelInvestigation(
                name,
                partial(subject_of, kernel, builds_modules),
                device=device,
                seed=params.seed,
                effort=params.effort,
                expected_dtypes=kernel.dtypes or FLOAT_DTYPES,
            )
            if kernel.timing is not None:
                yield Timing(name, partial(subject_of, kernel, builds_modules), kernel.timing, device, params.seed)


def report_errors(ctx: Context, investigation: KernelInvestigation) -> None:
    """The error of each first call, so that `compare` sees a kernel become less accurate."""
    for entry in investigation.first_calls:
        for result in entry.results:
            if "error" in result.data and result.aspect in ("forward", "backward"):
                name = f"{investigation.name}.{result.aspect}.{entry.case.dtype}.error"
                ctx.metric(name, result.data["error"], better="lower", tolerance="100%")
