"""Times the work that users wait and pay for, against its targets. Each row that misses one gets a profile.

Rows that need a GPU are left out without one. pip must be able to find fla-core, einops and liger-kernel.
"""

import argparse
import fnmatch
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import profiling
from pairs import releases

from jobrunner.base import machine
from jobrunner.records import reading

JOBS = Path(__file__).absolute().with_name("cost")


@dataclass(frozen=True)
class Measured:
    seconds: float
    work: str
    profile: Callable[[], str] = str


class Bench:
    """A cold row gets an empty cache. A warm one gets what the cold one of the same `cache` left."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch

    def jobrunner(self, row: str, cache: str, arguments: list[str], env: dict[str, str] | None = None) -> Measured:
        out, samples = self.args.out / row, self.args.out / f"{row}.samples"
        shutil.rmtree(out, ignore_errors=True)
        command = [sys.executable, "-P", "-m", "jobrunner", *arguments, "--out", str(out)]
        command += [f"--set=timeout={self.args.limit}"] if self.args.limit else []
        env = {**(env or os.environ), "JOBRUNNER_CACHE": str(self.scratch / cache)}
        began = time.monotonic()
        subprocess.run(profiling.under_py_spy(command, samples), env=env, stdout=sys.stderr)
        seconds = time.monotonic() - began
        stages = reading.read(out).stages
        work = [f"{name} {record.secs or 0:.0f} s, {record.status}" for name, record in stages.items()]
        return Measured(seconds, "; ".join(work), partial(profiling.summary, samples))

    def audit(self, row: str) -> Measured:
        options = ["--upstream", self.args.upstream] if self.args.upstream else []
        options += ["--set", f"gpt_smoke.with.data={self.args.data}"] if self.args.data else []
        return self.jobrunner(row, "audit", ["run", "flashoptim", *options])

    def fla_kernel(self, row: str) -> Measured:
        site = self.scratch / "site"
        for requirement in releases.requirements("fla-core", "0.6.0", "cuda"):
            releases.install(requirement, site, None)
        return self.jobrunner(
            row, row, ["run", str(JOBS / f"{row}.yaml")], releases.environment("fla-core", "0.6.0", "cuda", site)
        )

    def scan(self, row: str) -> Measured:
        return self.jobrunner(row, row, ["scan", "liger-kernel==0.8.7"])

    def quick_check(self, row: str) -> Measured:
        """The best of three new processes, the first of which warms the caches."""
        command = [sys.executable, str(JOBS / "quick_check.py"), row.removeprefix("check-")]
        env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        if machine.torch_lacks_bytecode():
            env["PYTHONPYCACHEPREFIX"] = str(self.scratch / "audit/bytecode")
        seconds = min(float(subprocess.check_output(command, env=env)) for _ in range(3))
        samples = self.args.out / f"{row}.samples"

        def profile() -> str:
            subprocess.run(profiling.under_py_spy(command, samples, rate=100), env=env, stdout=subprocess.DEVNULL)
            return profiling.summary(samples, rate=100, within=";main (")

        return Measured(seconds, "three dtypes, forward and backward", profile)


@dataclass(frozen=True)
class Row:
    title: str
    target: float
    measure: Callable[[Bench, str], Measured]
    needs_gpu: bool = True


ROWS = {
    "audit-cold": Row("The `flashoptim` audit, cold", 85, Bench.audit),
    "audit-warm": Row("The same, warm", 60, Bench.audit),
    "causal_conv1d": Row("fla-core's `causal_conv1d`, fp32 and bf16, cold", 45, Bench.fla_kernel),
    "linear_attention": Row("fla-core's `chunk_simple_gla`, likewise", 120, Bench.fla_kernel),
    "scan": Row("A scan of liger-kernel 0.8.7, cold", 180, Bench.scan),
    "check-cuda": Row("A quick `check` of an RMSNorm on a GPU, warm", 3, Bench.quick_check),
    "check-cpu": Row("The same on a CPU", 1, Bench.quick_check, needs_gpu=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help=f"patterns for some of {', '.join(ROWS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--upstream", help="a checkout of FlashOptim, in place of the job's pin")
    parser.add_argument("--data", help="a shard of GPT-2 tokens, in place of the job's")
    parser.add_argument("--limit", help="stop a row's job after this long, such as 4m, and keep its profile")
    args = parser.parse_args()
    names = [name for name in ROWS if any(fnmatch.fnmatch(name, pattern) for pattern in args.rows)]
    if not names:
        parser.error("no row matches")
    args.out.mkdir(parents=True, exist_ok=True)
    print(
        "| Work | Target | Time | Of which | Profile of a miss, in seconds over all processes |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        bench = Bench(args, Path(scratch))
        for name in names:
            row = ROWS[name]
            if row.needs_gpu and "gpu" not in machine.describe():
                print(f"| {row.title} | {row.target} s | not run: no GPU | | |")
                continue
            found = row.measure(bench, name)
            profile = found.profile() if found.seconds > row.target else ""
            print(f"| {row.title} | {row.target} s | {found.seconds:.3g} s | {found.work} | {profile} |", flush=True)


if __name__ == "__main__":
    main()
