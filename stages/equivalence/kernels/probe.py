"""One case of one kernel, from its values to its findings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import torch

from .. import GRAD_OUTPUT, Kernel
from ..findings import Finding, from_error
from .autotune import forced_config
from .calls import Call, Expectations, Function, expect, snapshot
from .cases import LAYOUTS, Case
from .judge import judge_all
from .tensors import make_values


@contextmanager
def _poisoned_memory() -> Iterator[None]:
    """In deterministic mode torch fills every uninitialised tensor with NaN, on any device."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    # The public switch would import all of Inductor.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before[0], warn_only=before[1])


def probe(candidate: Function, reference: Function, kernel: Kernel, case: Case, device: str) -> Iterator[Finding]:
    values = make_values(kernel, case)
    try:
        expected = expect(reference, kernel, case, values, device)
    except Exception as error:
        yield Finding("forward", "not run", f"the reference raised {from_error('', error, may_refuse=False).detail}")
        return
    conditions: AbstractContextManager[None] = nullcontext()
    if case.family == "poisoned":
        conditions = _poisoned_memory()
    elif case.family == "autotune":
        conditions = forced_config(int(case.amount))
    aspect = "forward"
    try:
        with conditions:
            call = Call(candidate, kernel, case, values, device, laid_out=True)
            yield (forward := judge_all(aspect, call.results, expected.forward))
            yield _output_type(call, expected)
            if case.family == "repeat":
                yield from _repeat(call, candidate, reference, kernel, case, device)
            has_right_shapes = forward.outcome != "wrong" or "worst" in forward.data
            if expected.backward and has_right_shapes:
                yield Finding(aspect := "backward", "running")
                yield _backward(call, expected)
    except Exception as error:
        yield from_error(
            aspect, error, may_refuse=case.family in LAYOUTS or (case.family == "cold" and len(kernel.dtypes) > 1)
        )
        return
    changes = call.changes()
    for aspect, is_upstream in (("inputs_unchanged", False), ("grad_output_unchanged", True)):
        names = [name for name in changes if name.startswith(f"{GRAD_OUTPUT} of ") == is_upstream]
        if changed := [f"{name}: {changes[name]}" for name in names if changes[name]]:
            yield Finding(aspect, "wrong", "; ".join(changed))
        elif names:
            yield Finding(aspect, "passed")


def _output_type(call: Call, expected: Expectations) -> Finding:
    for name, wanted in expected.forward.items():
        got = call.results.get(name)
        if got is None or (got.dtype, got.shape) != (wanted.own.dtype, wanted.own.shape):
            found = "missing" if got is None else f"{got.dtype} {list(got.shape)}"
            return Finding(
                "output_type", "wrong", f"{name} is {found}, not {wanted.own.dtype} {list(wanted.own.shape)}"
            )
    return Finding("output_type", "passed")


def _backward(call: Call, expected: Expectations) -> Finding:
    if not any(call.outputs[name].requires_grad for name in expected.upstream):
        return Finding("backward", "wrong", "no gradient flows back; if the kernel has none, set `backward: false`")
    return judge_all("backward", call.backward(expected.upstream), expected.backward)


def _repeat(
    first: Call, candidate: Function, reference: Function, kernel: Kernel, case: Case, device: str
) -> Iterator[Finding]:
    """Further calls on new values, between the first call and its backward pass: nothing may carry over."""
    for seed in range(1, 4):
        again = replace(case, seed=case.seed + 1000 * seed)
        values = make_values(kernel, again)
        results = Call(candidate, kernel, again, values, device, laid_out=True).results
        yield judge_all("forward", results, expect(reference, kernel, again, values, device).forward)
    for name, now in snapshot(first.outputs).items():
        if not torch.equal(now.nan_to_num(), first.results[name].nan_to_num()):
            yield Finding("forward", "wrong", f"a later call overwrote the {name} of an earlier one")
