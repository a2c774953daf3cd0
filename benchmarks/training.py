"""Training speed on a CUDA GPU, as Markdown. docs/measured.md has the method and the figures."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from jobrunner.job import loader
from jobrunner.sources import hub
from jobrunner.stages.train import shards
from jobrunner.stages.train.settings import Params
from jobrunner.stages.train.windows import Windows
from jobrunner.stages.workload import build
from jobrunner.stages.workload.settings import GPT2_VOCAB

RECIPE = {"betas": [0.9, 0.95], "weight_decay": 0.1, "fused": True}
SEEDS = [0, 1, 2]
RATES = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2]
VAL_TOKENS = 65_536
GPT2 = {"layers": 12, "width": 768, "heads": 12}
GPT2_CONTEXT, GPT2_BATCH = 1024, 32


def train_stage(**settings: Any) -> dict[str, Any]:
    """The record of a `train` stage, run as a user runs it."""
    with tempfile.TemporaryDirectory() as folder:
        stage = {"name": "train", "with": {"device": "cuda", "options": RECIPE, **settings}}
        (job := Path(folder, "job.yaml")).write_text(json.dumps({"name": "benchmark", "stages": [stage]}))
        command = [sys.executable, "-P", "-m", "jobrunner", "run", str(job), "--out", f"{folder}/out"]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            sys.exit("the train stage did not pass, so its speed means nothing")
        return json.loads(Path(folder, "out/results.json").read_bytes())["stages"]["train"]


def plain_loop(shard: str, seed: int) -> tuple[float, float]:
    """The same training as a script would do it. Returns milliseconds a step, and the held-out loss."""
    params, tokens = Params(data=[shard], options=RECIPE), shards.read(Path(shard), shard).tokens
    training, held_out = (
        Windows([part], params.context) for part in (tokens[: -VAL_TOKENS - 1], tokens[-VAL_TOKENS - 1 :])
    )
    model = build.new_model(params, GPT2_VOCAB, seed, "cuda")
    optimizer, _ = build.new_optimizer(model, params, params.arms["ref"])

    def loss_of(rows: Any) -> torch.Tensor:
        batch = torch.from_numpy(rows).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            return model(batch[:, :-1], batch[:, 1:])

    times = []
    for step in range(1, params.steps + 1):
        start = time.perf_counter()
        for group in optimizer.param_groups:
            group["lr"] = params.lr * params.lr_factor(step)
        loss = loss_of(training.shuffled(seed, (step - 1) * params.batch, params.batch))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        times.append(1000 * (time.perf_counter() - start))
    with torch.no_grad():
        firsts = range(0, len(held_out), params.batch)
        losses = [loss_of(held_out.rows(range(first, first + params.batch))).item() for first in firsts]
    return statistics.median(times[10:]), statistics.mean(losses)


def small(shard: str) -> None:
    plain_times, plain_losses = zip(*(plain_loop(shard, seed) for seed in SEEDS), strict=True)
    metrics = train_stage(data=shard, seeds=SEEDS, val_tokens=VAL_TOKENS)["metrics"]
    losses = [metrics[f"ref.seed{seed}.val_loss"]["value"] for seed in SEEDS]
    plain_ms, ms = statistics.median(plain_times), metrics["ref.step_ms"]["value"]
    print(f"| 30M GPT | Step | Speed-up | Held-out loss, seeds {SEEDS} |\n|---|---|---|---|")
    for name, step_ms, found in (("Plain eager loop", plain_ms, plain_losses), ("`train`, CUDA graph", ms, losses)):
        print(f"| {name} | {step_ms:.2f} ms | {plain_ms / step_ms:.2f}x | {', '.join(f'{x:.3f}' for x in found)} |")
    gap = max(abs(ours - theirs) for ours, theirs in zip(losses, plain_losses, strict=True))
    print(f"\nThe losses differ by at most {gap:.4f}; the seeds span {max(plain_losses) - min(plain_losses):.3f}.\n")


def sweep(shard: str) -> None:
    print("| 30M GPT, whole stage | One rate | Five rates | Cost |\n|---|---|---|---|")
    for name, seeds, arm in (
        ("One seed", [0], {}),
        ("One seed, no CUDA graph", [0], {"cuda_graph": False}),
        ("Three seeds", SEEDS, {}),
    ):
        one, five = (
            train_stage(data=shard, seeds=seeds, arms={"ref": {**arm, "lr": rates}})["secs"]
            for rates in (RATES[2], RATES)
        )
        print(f"| {name} | {one:.1f} s | {five:.1f} s | {five / one:.2f}x |")
    print()


def matmul_rate(size: int = 8192, repeats: int = 20) -> float:
    """bf16 FLOP/s on random data: the best of five bursts."""
    left, right = (torch.randn(size, size, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    seconds = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            torch.mm(left, right)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 * repeats / min(seconds)


def large(shard: str) -> None:
    peak = matmul_rate()
    arms = {"ref": {"compile": "model"}}
    record = train_stage(data=shard, model=GPT2, context=GPT2_CONTEXT, batch=GPT2_BATCH, steps=40, arms=arms)
    speed, step_ms = (record["metrics"][f"ref.{name}"]["value"] for name in ("tokens_per_s", "step_ms"))
    # Six FLOPs for each weight of a matrix product, and the half of attention that the causal mask leaves.
    layers, width = GPT2["layers"], GPT2["width"]
    rate = speed * (6 * (12 * layers * width**2 + GPT2_VOCAB * width) + 6 * layers * width * GPT2_CONTEXT)
    print("| GPT-2 124M | Step | Tokens/s | TFLOP/s | bf16 matmul, TFLOP/s | Share |\n|---|---|---|---|---|---|")
    figures = f"{step_ms:.1f} ms | {speed:,.0f} | {rate / 1e12:.0f} | {peak / 1e12:.0f} | {rate / peak:.1%}"
    print(f"| `train`, compiled | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shard", type=Path, nargs="?", help="700,000 or more GPT-2 tokens (default: `flashoptim`'s)")
    parser.add_argument("--only", choices=["small", "sweep", "large"])
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a CUDA GPU")
    shard = arguments.shard or hub.download(loader.load("flashoptim").steps[-1].params["data"][0])
    if not shard.is_file():
        parser.error(f"there is no file {shard}")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    for part in (small, sweep, large):
        if arguments.only in (None, part.__name__):
            part(str(shard.absolute()))


if __name__ == "__main__":
    main()
