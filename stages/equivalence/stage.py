from collections import Counter
from functools import partial

from jobrunner.api import Context

from ..shared import devices, triton_sharing
from ..shared.isolate import preload
from . import Params, custom, lanes
from .kernels import planning as kernels
from .kernels import reproducer
from .optimizers import planning as optimizers
from .tally import Tally


def compare(params: Params, ctx: Context) -> None:
    device = devices.choose(params.device)
    ctx.info("device", device)
    _import_once(params, device)
    planned = [
        *(
            lane
            for name, spec in params.optimizers.items()
            for lane in optimizers.lanes(name, spec, device, params.seed)
        ),
        *(lane for name, spec in params.kernels.items() for lane in kernels.lanes(name, spec, device, params.seed)),
    ]
    planned[:0] = [custom.lane(name, check, device) for name, check in params.checks.items()]
    tally = Tally(ctx, partial(reproducer.write, params.kernels, device, ctx.out))

    def on_end(lane: lanes.Lane, given_up: str) -> None:
        tally.flush(lane.tasks)
        if given_up:
            ctx.check(f"finished/{lane.name}", False, given_up)

    workers = params.workers or devices.workers(device == "cuda")
    lanes.run([lane for lane in planned if not lane.alone], workers, params.case_timeout, tally.add, on_end)
    lanes.run([lane for lane in planned if lane.alone], 1, params.case_timeout, tally.add, on_end)
    for name, kernel in params.kernels.items():
        kernels.conclude(name, kernel, tally, ctx)
    for name, optimizer in params.optimizers.items():
        optimizers.conclude(name, optimizer, tally, ctx)
    outcomes = Counter(finding.outcome for finding in tally.findings("") if not finding.data.get("shrunk"))
    ctx.info("cases", dict(outcomes))
    if outcomes["refused"]:
        ctx.note(f"the candidate refused {outcomes['refused']} cases for their layout or dtype; the checks say which")


def _import_once(params: Params, device: str) -> None:
    """What each worker would otherwise spend seconds on. The job's own code waits: it may touch CUDA."""
    preload("torch._dynamo" if params.optimizers else "torch.fx.experimental.symbolic_shapes")
    if device == "cuda":
        triton_sharing.preload()
