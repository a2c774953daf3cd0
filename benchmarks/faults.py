"""Reruns the table of real faults in docs/equivalence.md: each must fail its check on the release
that has it, and pass that check on the release that fixed it. Needs a GPU. Exits 1 if one does not."""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from jobrunner.job.loader import shipped_jobs
from jobrunner.records import reading


class Fault(NamedTuple):
    job: str
    what: str
    check: str
    broken: tuple[str, ...]
    sound: tuple[str, ...]


BOTH = ("0.1.3", "0.1.4")
FAULTS = [
    Fault("flashoptim", "A checkpoint loses state", "resume/adamw-24-fused", ("0.1.3",), ("0.1.4",)),
    Fault("flashoptim", "State for a frozen parameter", "frozen_state/adamw-24-fused", ("0.1.3",), ("0.1.4",)),
    Fault("flashoptim", "Transposed parameter silently wrong", "transposed/adamw-24-fused", ("0.1.0",), BOTH),
    Fault(
        "flashoptim",
        "The caller's gradient is changed",
        "gradients_unchanged/adam-fp32-unfused",
        ("0.1.4",),
        ("0.1.3",),
    ),
    Fault("flashoptim", "Splitting overflows int32", "huge_split", ("0.1.3",), ("0.1.4",)),
    Fault("flashoptim", "A step overflows int32", "huge/adamw-24-fused", BOTH, ()),
    Fault("flashoptim", "Small gradients underflow the scales", "gradient_scale/1e-06/adamw-24-fused", BOTH, ()),
    Fault("flashoptim", "Large gradients give NaN", "gradient_scale/1e+06/adamw-24-fused", BOTH, ()),
    Fault("liger", "LayerNorm counts padding lanes", "forward/layer_norm/shifted/fp32", ("0.5.3",), ("0.5.4",)),
    Fault(
        "liger", "Cross-entropy ignores per-row gradients", "backward/cross_entropy/sizes/fp32", ("0.5.8",), ("0.5.9",)
    ),
    Fault("liger", "RMSNorm offsets overflow int32", "forward/rms_norm/tall/bf16", ("0.6.0",), ("0.6.1",)),
    Fault("liger", "Cross-entropy overwrites its input", "inputs_unchanged/cross_entropy/fp32", ("0.5.8", "0.5.9"), ()),
]


def _older_interface() -> list[str]:
    """FlashOptim 0.1.0 spells its options differently, and has fewer optimizers."""
    folder = shipped_jobs()["flashoptim"].parent
    variant = {"candidate_options": {"master_bytewidth": 3}, "simulator_options": {"master_weight_bits": 24}}
    adamw = {
        "candidate": "flashoptim:FlashAdamW",
        "reference": "torch.optim:AdamW",
        "simulator": f"{folder}/flashsim.py:AdamW",
        "state": f"{folder}/flashoptim_adapter.py:plain_state",
        "options": {"weight_decay": 0.0},
        "variants": {"24-fused": {"dtype": "bf16", **variant}},
    }
    return ["--set", f"equivalence.with={json.dumps({'optimizers': {'adamw': adamw}})}"]


def audit(job: str, release: str, out: Path) -> None:
    command = ["run", job, "--rev", release, "--only", "equivalence", "--out", str(out / job / release)]
    command += _older_interface() if (job, release) == ("flashoptim", "0.1.0") else []
    subprocess.run([sys.executable, "-m", "jobrunner", *command], stdout=subprocess.DEVNULL)


def verdict(fault: Fault, release: str, out: Path) -> str:
    check = reading.read(out / fault.job / release).stages["equivalence"].checks.get(fault.check)
    if check is None:
        return "missing"
    return str(check.data.get("unjudged") or ("passes" if check.ok else "fails"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/faults"))
    parser.add_argument("--parallel", type=int, default=1, help="audits at once; each takes up to 40 GiB of the GPU")
    parser.add_argument("--keep", action="store_true", help="reuse the results that are already in --out")
    args = parser.parse_args()
    runs = sorted({(fault.job, release) for fault in FAULTS for release in (*fault.broken, *fault.sound)})
    missing = [run for run in runs if not (args.keep and Path(args.out, *run, reading.FILE_NAME).exists())]
    with ThreadPoolExecutor(args.parallel) as pool:
        list(pool.map(lambda run: audit(run[0], run[1], args.out), missing))
    print("| Library | Fault | Check | With the fault | Without |\n|---|---|---|---|---|")
    as_expected = True
    for fault in FAULTS:
        cells = []
        for releases, expected in ((fault.broken, {"fails"}), (fault.sound, {"passes", "refused"})):
            found = {release: verdict(fault, release, args.out) for release in releases}
            as_expected &= set(found.values()) <= expected
            cells.append(", ".join(f"{release} {word}" for release, word in found.items()) or "none")
        print(f"| {fault.job} | {fault.what} | `{fault.check}` | {cells[0]} | {cells[1]} |")
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main())
