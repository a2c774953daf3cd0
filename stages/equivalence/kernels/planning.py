"""A kernel's cases as lanes, one for each dtype, and its conclusions."""

import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

from jobrunner.api import Context
from jobrunner.sdk.refs import load

from ...shared import triton_sharing
from .. import Kernel
from ..findings import FAILURES, Finding
from ..lanes import Lane, Task
from ..tally import Tally
from . import cases, timing
from .autotune import counting_configs
from .cases import Case
from .huge import probe_huge
from .probe import probe

# On a GPU each smaller try may compile the kernel again.
_SHRINKING_TRIES = {"cuda": 20, "cpu": 200}


class _Prober:
    """Runs a lane's cases, in the lane's process."""

    def __init__(self, name: str, kernel: Kernel, device: str) -> None:
        self.name, self.kernel, self.device = name, kernel, device
        self.refusal: Finding | None = None
        self.shrunk: set[str] = set()
        self.tries_left = _SHRINKING_TRIES[device]

    def prepare(self, *, timed: bool = False) -> None:
        if not timed:
            # A tuning result from disk would skip the trial runs that corrupt a first call.
            os.environ["TRITON_CACHE_AUTOTUNING"] = "0"
        self.functions = load(self.kernel.candidate), load(self.kernel.reference)
        if not timed:
            triton_sharing.share()

    def check(self, case: Case, aspect: str) -> str:
        family = f"/{case.family}" if aspect in ("forward", "backward") else ""
        return f"{aspect}/{self.name}{family}/{case.dtype}"

    def task(self, case: Case) -> Task:
        return Task(case.name, "forward", partial(self.check, case), partial(self.run, case))

    def run(self, case: Case) -> Iterator[Finding]:
        if case.family == "autotune":
            with counting_configs() as counts:
                list(probe(*self.functions, self.kernel, replace(case, family="sizes"), self.device))
            for position in range(most if (most := max(counts, default=0)) > 1 else 0):
                yield from self._probe(replace(case, amount=position))
            return
        if self.refusal and self.refusal.aspect == "forward":
            return
        wrong = set()
        for finding in self._probe(case):
            if finding.outcome == "refused" and case.family == "cold":
                self.refusal = finding
                self.kernel = replace(self.kernel, backward=False)
            if finding.outcome == "wrong":
                wrong.add(finding.aspect)
            yield finding
        if case.family not in ("cold", *cases.HUGE):
            for aspect in sorted(wrong):
                yield from self._shrink(case, aspect)

    def _probe(self, case: Case, shrunk: bool = False) -> Iterator[Finding]:
        about = {"case": case.name, "size": case.elements(self.kernel), "replay": (self.name, asdict(case))}
        yield Finding("forward", "running", data=about | {"shrunk": shrunk})
        run = probe_huge if case.family in cases.HUGE else probe
        for finding in run(*self.functions, self.kernel, case, self.device):
            yield replace(finding, data=finding.data | about | {"shrunk": shrunk})

    def _shrink(self, case: Case, aspect: str) -> Iterator[Finding]:
        """Each size in turn, down to the smallest at which the check's first failure remains."""
        if self.check(case, aspect) in self.shrunk:
            return
        self.shrunk.add(self.check(case, aspect))
        for name in case.sizes:
            for size in sorted(size for size in cases.choices(self.kernel, name) if size < case.sizes[name]):
                if self.tries_left <= 0:
                    return
                self.tries_left -= 1
                smaller, still_fails = replace(case, sizes={**case.sizes, name: size}), False
                for finding in self._probe(smaller, shrunk=True):
                    if finding.outcome == "running":
                        yield replace(finding, aspect=aspect)
                    elif finding.aspect == aspect and finding.outcome == "wrong":
                        still_fails = True
                        yield finding
                if still_fails:
                    case = smaller
                    break


def lanes(name: str, kernel: Kernel, device: str, seed: int) -> Iterator[Lane]:
    for dtype in dict.fromkeys(kernel.dtypes):
        prober = _Prober(name, kernel, device)
        yield Lane(f"{name}/{dtype}", list(map(prober.task, cases.generate(kernel, dtype, seed))), prober.prepare)
    if kernel.huge:
        prober = _Prober(name, kernel, device)
        yield Lane(f"{name}/huge", list(map(prober.task, cases.beyond_int32(kernel, seed))), prober.prepare, alone=True)
    if kernel.timing is not None:
        timer = _Prober(name, kernel, device)
        start = cases.base(kernel, "bf16" if "bf16" in kernel.dtypes else kernel.dtypes[0], seed)
        case = replace(start, sizes=start.sizes | kernel.timing)
        task = Task(
            "", "timed", lambda _: f"timed/{name}", lambda: timing.measure(*timer.functions, kernel, case, device, name)
        )
        yield Lane(f"{name}/timing", [task], partial(timer.prepare, timed=True), alone=True)


def conclude(name: str, kernel: Kernel, tally: Tally, ctx: Context) -> None:
    """Refused and vacuous cases do not fail, so something must have been judged for the kernel to pass."""
    for aspect in ("forward", "backward"):
        findings = tally.findings(f"{aspect}/{name}/")
        ordinary = tally.findings(f"{aspect}/{name}/sizes/")
        judged = sum(finding.outcome in ("passed", *FAILURES) for finding in ordinary)
        if findings and 2 * judged <= len(ordinary):
            example = next(
                finding for finding in (*ordinary, *findings) if finding.outcome not in ("passed", *FAILURES)
            )
            remedy = "give the inputs a `range`, or list the `sizes` and `dtypes` that apply"
            detail = (
                f"only {judged} of {len(ordinary)} ordinary cases show anything ({example.outcome}: {example.detail})"
            )
            ctx.check(f"judged/{name}", False, f"{detail}; {remedy}")
        elif findings:
            ctx.check(f"judged/{name}", True, "most ordinary cases would fail a wrong kernel")
        for dtype in kernel.dtypes:
            found = tally.findings(f"{aspect}/{name}/cold/{dtype}")
            if found and "error" in found[0].data:
                ctx.metric(f"{name}.{aspect}.{dtype}.error", found[0].data["error"], better="lower", tolerance="100%")
    if kernel.backward and tally.findings(f"forward/{name}/") and not tally.findings(f"backward/{name}/"):
        ctx.note(f"{name}: no backward pass was checked")
