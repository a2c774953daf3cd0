"""Measures the checker on mechanical mutants of sound kernels and optimizers, and prints what it catches.

A mutant is caught if the report has a fault; `incomplete` is not caught. Without a reference, the effort is `quick`.
The held-out set is the first third of each kind of subject, by the SHA-256 of its name. Do not read mutation/held_out/
while working on the checker. Only its totals are printed, unless it is measured alone.
"""

import argparse
import fnmatch
import importlib
import json
import os
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

import torch
from mutation import forks, methods, sampling, tables
from mutation.methods import FAULT, METHODS, NO_REPORT, Outcome
from mutation.sampling import Sample
from mutation.subjects import FOLDERS, Subject, Version, subjects_of

LIMIT_SECONDS = 600


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="for names of subjects or of single versions, such as 'triton_*'")
    parser.add_argument("--set", choices=[*FOLDERS, "all"], default="open")
    parser.add_argument("--method", choices=METHODS, action="append", help="may be repeated; by default all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="mutants are labelled on the CPU")
    parser.add_argument("--out", type=Path, default=Path("runs/mutants"))
    parser.add_argument("--parallel", type=int, default=1, help="runs at once")
    parser.add_argument("--seed", type=int, default=0, help="of the sample of mutants and rewrites")
    parser.add_argument("--keep", action="store_true", help="do not repeat a run that has finished in --out")
    args = parser.parse_args()
    if args.parallel < 1:
        parser.error("--parallel must be at least 1")
    return args


def prepare_to_fork(device: str) -> None:
    """Imports once what every fork needs. Triton chooses between its interpreter and the GPU as it is imported."""
    os.environ["TRITON_INTERPRET"] = "1" if device == "cpu" else "0"
    for name in ("triton.language", "triton.runtime.interpreter", "torch._dynamo", "torch._inductor.config"):
        importlib.import_module(name)


def draw_samples(subjects: list[Subject], args: argparse.Namespace) -> list[Sample]:
    """Runs in a fork of its own, as it needs Triton's interpreter on any device."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # with a GPU, autograd starts threads that forbid a further fork
    prepare_to_fork("cpu")
    torch.use_deterministic_algorithms(True, warn_only=True)  # fills uninitialised tensors with NaN
    endings = dict(forks.each(lambda each: sampling.sample_of(each, args.out, args.seed), subjects, args.parallel))
    for subject, ending in endings.items():
        if ending.problem:
            raise RuntimeError(f"{subject.name} could not be labelled: {ending.problem}")
    return [endings[subject].value for subject in subjects]


def run(version: Version, method: str, args: argparse.Namespace) -> Outcome:
    def attempt(isolate: str | None) -> forks.Ending:
        return forks.one(
            lambda: methods.judge(version, version.load(args.out / "sources"), method, args.device, isolate),
            LIMIT_SECONDS,
        )

    ending = attempt(None)
    if ending.problem and method != "baseline":
        # What a user does next when a kernel takes the checker's process down.
        ending = attempt("fork")
    outcome = ending.value or Outcome(FAULT if method == "baseline" else NO_REPORT, ending.problem)
    outcome.seconds = round(sum(os.times()[:4]), 2)
    return outcome


def measure(versions: list[Version], method: str, args: argparse.Namespace) -> dict[Version, Outcome]:
    folder = args.out / args.device / method
    folder.mkdir(parents=True, exist_ok=True)
    paths = {version: folder / f"{version.name}.json" for version in versions if methods.applies(method, version)}
    wanted = [version for version, path in paths.items() if not (args.keep and path.exists())]
    print(f"{method}: {len(wanted)} runs", file=sys.stderr)
    for version, ending in forks.each(lambda each: run(each, method, args), wanted, args.parallel):
        paths[version].write_text(json.dumps(asdict(ending.value), indent=1))
    return {version: Outcome(**json.loads(path.read_text())) for version, path in paths.items()}


def is_chosen(names: list[str], patterns: list[str]) -> bool:
    return not patterns or any(fnmatch.filter(names, pattern) for pattern in patterns)


def main() -> None:
    args = parse_arguments()
    warnings.simplefilter("ignore")  # mutants overflow and divide by zero
    torch.set_num_threads(1)
    groups = list(FOLDERS) if args.set == "all" else [args.set]
    subjects = [
        subject
        for group in groups
        for subject in subjects_of(group)
        if is_chosen([subject.name], args.patterns) or any(each.startswith(subject.name) for each in args.patterns)
    ]
    drawn = forks.one(lambda: draw_samples(subjects, args))
    if drawn.problem:
        sys.exit(drawn.problem)
    labels = {version: label for sample in drawn.value for version, label in sample.labels.items()}
    versions = [version for sample in drawn.value for version in sample.versions]
    versions = [version for version in versions if is_chosen([version.subject.name, version.name], args.patterns)]
    if not versions:
        sys.exit("nothing matches")

    prepare_to_fork(args.device)
    for group in groups:
        members = [version for version in versions if version.subject.group == group]
        outcomes = {method: measure(members, method, args) for method in args.method or METHODS}
        tables.print_totals(group, outcomes, {each: labels[each] for each in labels if each.subject.group == group})
        if group == groups[0]:
            tables.print_details(outcomes, labels)


if __name__ == "__main__":
    main()
