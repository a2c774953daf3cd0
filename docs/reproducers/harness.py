"""The command line and the comparisons that the reproducers share."""

import argparse
import inspect
import subprocess
import sys
import textwrap
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

FIXED, PRESENT, NOT_JUDGED = 0, 1, 2
# Far above rounding in any dtype, and far below every fault that is measured against it.
LIMIT = 0.05


@dataclass(frozen=True)
class Verdict:
    is_present: bool
    expected: str
    came: str


def relative_error(came: Tensor, expected: Tensor) -> float:
    came, expected = came.detach().cpu().double(), expected.detach().cpu().double()
    return float((came - expected).norm() / expected.norm())


def compare(came: Tensor | None, expected: Tensor, what: str) -> Verdict:
    if not expected.isfinite().all():
        raise ArithmeticError("the expected result is not finite, so nothing can be held against it")
    if came is None:
        return Verdict(True, what, "None")
    error = relative_error(came, expected)
    is_close = error <= LIMIT  # false for NaN
    return Verdict(not is_close, what, f"a relative error of {error:.3g}")


def compare_unless_refused(compute: Callable[[], Tensor], expected: Tensor, what: str) -> Verdict:
    """For a call that a library need not support. A clear error is then a fix, but a crash of the GPU is none."""
    what += ", or a refusal"
    try:
        return compare(compute(), expected, what)
    except (AssertionError, RuntimeError, ValueError) as error:
        return Verdict("CUDA" in str(error), what, _described(error))


def under_layout(function: Callable[[Tensor], Tensor], x: Tensor, layout: Callable[[Tensor], Tensor]) -> Verdict:
    expected = function(x.clone())
    return compare_unless_refused(lambda: function(layout(x)), expected, "the contiguous result")


def must_not_raise(call: Callable[[], object], kind: type[Exception]) -> Verdict:
    try:
        call()
    except kind as error:
        return Verdict(True, "no error", _described(error))
    return Verdict(False, "no error", "no error")


def second_backward(output: Tensor, leaf: Tensor) -> Verdict:
    """The upstream gradient is not 1, which would hide a saved gradient that is scaled in place."""

    def gradient() -> Tensor:
        return torch.autograd.grad(output, leaf, torch.full_like(output, 2), retain_graph=True)[0].clone()

    first = gradient()
    return compare_unless_refused(gradient, first, "the first backward pass's gradient")


def transposed(x: Tensor) -> Tensor:
    """The same values, with the last two axes swapped in memory."""
    return x.mT.contiguous().mT


def sliced(x: Tensor) -> Tensor:
    """The same values, as the first half of each row of a wider tensor."""
    return torch.cat([x, torch.zeros_like(x)], dim=-1)[..., : x.shape[-1]]


def every_other(x: Tensor) -> Tensor:
    """The same values, as every other element of a wider tensor."""
    return torch.stack([x, torch.zeros_like(x)], dim=-1)[..., 0]


def _described(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _listed(fault: Callable[[], Verdict]) -> str:
    return fault.__name__ + "\n" + textwrap.indent(inspect.getdoc(fault) or "", "    ")


def _run_here(fault: Callable[[], Verdict], device: str) -> int:
    torch.manual_seed(0)
    torch.set_default_device(device)
    try:
        verdict = fault()
    except Exception:
        traceback.print_exc()
        print(f"{fault.__name__}: not judged")
        return NOT_JUDGED
    print(f"{fault.__name__}: {'present' if verdict.is_present else 'fixed'}")
    print(f"  expected  {verdict.expected}\n  came      {verdict.came}")
    return PRESENT if verdict.is_present else FIXED


def _run_apart(name: str, device: str) -> int:
    """In a new process, because an error of CUDA spoils all that follows it."""
    command = [sys.executable, sys.argv[0], name, "--device", device]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout, end="", flush=True)
    if done.returncode in (FIXED, PRESENT, NOT_JUDGED):
        return done.returncode
    print(f"{name}: not judged, because its process ended with status {done.returncode}")
    return NOT_JUDGED


def main(faults: Sequence[Callable[[], Verdict]], devices: Sequence[str]) -> None:
    """`devices` are those on which the faults can show. The first is the default."""
    by_name = {fault.__name__: fault for fault in faults}
    parser = argparse.ArgumentParser(
        description="Exits 1 while a fault is present, 0 once it is fixed, and 2 if it could not be judged.",
        epilog="\n".join(map(_listed, faults)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", nargs="?", choices=list(by_name), metavar="FAULT", help="by default, all of them")
    parser.add_argument("--device", choices=devices, default=devices[0])
    parser.add_argument("--parallel", type=int, default=1, help="how many faults to run at once")
    arguments = parser.parse_args()
    if arguments.parallel < 1:
        parser.error("--parallel must be at least 1")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no CUDA GPU")
    if arguments.name:
        sys.exit(_run_here(by_name[arguments.name], arguments.device))
    with ThreadPoolExecutor(arguments.parallel) as pool:
        sys.exit(max(pool.map(lambda name: _run_apart(name, arguments.device), by_name)))
