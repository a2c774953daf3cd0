import json
import os
import re
import sys
from pathlib import Path

from jobrunner.api import Context
from jobrunner.base import machine, patterns

from ..shared import checkout, devices, triton_sharing
from ..shared.isolate import preload
from . import Params
from .ledger import Ledger
from .parallel import Pool
from .worker import Session

# Fewer than this for each worker, and starting it costs more than it saves.
_TESTS_PER_WORKER = 25


def run_suite(params: Params, ctx: Context) -> None:
    installed = json.loads(os.environ.get("JOBRUNNER_ENVIRONMENT", "{}"))
    requirements = installed.get("requires", [])
    root, installed_in = ctx.upstream or Path.cwd(), []
    if installed:
        copy = Path(os.environ["JOBRUNNER_SCRATCH"], "source")
        root, installed_in = copy, checkout.prepare(root, copy, installed["modules"])
    os.chdir(root)
    sys.path.append(str(root))
    uses_torch = any(re.match(r"(torch|triton)\b", need) for need in requirements)
    if uses_torch:
        _import_once()

    ledger = Ledger(ctx)
    session = Session(
        _arguments(params, root, checkout.plugins(requirements)), installed.get("modules", []), installed_in
    )
    pool = Pool(session, ledger, params.test_timeout)
    names, uncollected = pool.collect()
    ledger.total = len(names) + len(uncollected)
    for outcome in uncollected:
        ledger.record(outcome)

    alone = {name for pattern in params.alone for name in patterns.select(names, pattern)}
    together = [name for name in names if name not in ledger.outcomes and name not in alone]
    workers = params.workers or max(1, min(devices.workers(uses_torch), len(together) // _TESTS_PER_WORKER))
    if workers > 1:
        pool.run(together, workers)
    pool.run([name for name in names if name not in ledger.outcomes or ledger.outcomes[name].under_load], 1)

    ledger.write_junit(ctx.out / "junit.xml")
    ctx.info("workers", workers)
    _judge(ledger, pool, names, ctx)


def _import_once() -> None:
    """Here, instead of in every worker. Without a GPU, a conftest may still want to set Triton up its own way."""
    preload("torch")
    if "gpu" in machine.describe():
        devices.ask_through_nvml()
        preload("torch._dynamo")  # every optimizer's constructor imports it
        triton_sharing.preload()


def _arguments(params: Params, root: Path, plugins: list[str]) -> list[str]:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return [
        f"--rootdir={root}",
        "--verbosity=-1",
        *(f"-p{plugin}" for plugin in plugins),
        *(f"--ignore={path}" for path in params.ignore),
        *(["-m", params.markers] if params.markers else []),
        *(["-k", params.k] if params.k else []),
        *params.args,
        *(["-n0"] if "xdist" in plugins else []),  # the pool is already parallel
        *params.paths,
    ]


def _judge(ledger: Ledger, pool: Pool, names: list[str], ctx: Context) -> None:
    ran = sum(ledger.outcomes[name].outcome != "skipped" for name in names)
    why_none = "every test was skipped" if names else "no test was collected; check `paths`, `markers` and `k`"
    errors = [outcome for outcome in ledger.outcomes.values() if outcome.failed]
    if not names and errors:
        why_none = f"{errors[0].name} could not be collected: {errors[0].message.splitlines()[0]}"
    ctx.check("tests_ran", ran > 0, f"{ran:,} of {len(names):,} tests ran" if ran else why_none)
    ctx.check("session", not pool.troubles, "; ".join(dict.fromkeys(pool.troubles)))
    if pool.session.modules:
        strays = ", ".join(sorted(pool.strays))
        ctx.check("tested_installed_code", not strays, strays and f"the tests imported {strays} instead")
    if flaky := ledger.counts()["flaky"]:
        ctx.note(f"{flaky} flaky: failed among other tests, then passed alone")
