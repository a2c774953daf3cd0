"""What a call must get right beside its numbers: the types of its outputs, and what it leaves alone."""

from collections.abc import Collection, Iterator

import torch
from torch import Tensor

from .evidence import Aspect, Defect, Seen, Symptom
from .expectation import Expectation
from .inputs import GRAD_OUTPUT
from .trial import Trial


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _loses_nothing(found: torch.dtype, wanted: torch.dtype, of_case: torch.dtype) -> bool:
    """A loss in fp32 from 16-bit inputs is common. So is a reference that computes in float64 to be safe."""
    if not (found.is_floating_point and wanted.is_floating_point):
        return False
    return found.itemsize > wanted.itemsize or (wanted == torch.float64 and found in (of_case, torch.float32))


def output_type(found: dict[str, Tensor], expectation: Expectation, seen: Seen) -> Symptom | None:
    for name in expectation.forward:
        got, wanted = found.get(name), expectation.own[name]
        if got is None or got.shape != wanted.shape:
            effect = "is missing" if got is None else f"has shape {list(got.shape)}, not {list(wanted.shape)}"
            return Symptom("shape", (Defect(name, effect, f"{name} {effect}"),))
        if got.dtype == wanted.dtype:
            continue
        effect = f"is {_name(got.dtype)}, not {_name(wanted.dtype)}"
        if not _loses_nothing(got.dtype, wanted.dtype, expectation.dtype):
            return Symptom("dtype", (Defect(name, effect, f"{name} {effect}"),))
        seen.notes.append(f"{name} is {_name(got.dtype)} where the reference's is {_name(wanted.dtype)}")
    return None


def writes(
    trial: Trial, expectation: Expectation, in_place: Collection[str], seen: Seen
) -> Iterator[tuple[Aspect, Symptom | None]]:
    """An input that the reference overwrites too is an output, and is judged as one."""
    changes = {name: watched.changes() for name, watched in trial.watched.items()}
    seen.changed_inputs = tuple(name for name, (inside, _) in changes.items() if inside)
    allowed = {*in_place, *expectation.written}
    upstream = [name for name in changes if name.startswith(f"{GRAD_OUTPUT} of ")]
    inputs = [name for name in changes if name not in upstream]
    yield "inputs_unchanged", _overwritten({name: changes[name] for name in inputs}, allowed)
    if upstream:
        yield "grad_output_unchanged", _overwritten({name: changes[name] for name in upstream}, allowed)


def _overwritten(changes: dict[str, tuple[int, int]], allowed: set[str]) -> Symptom | None:
    stray, changed = [], []
    for name, (inside, outside) in changes.items():
        if outside:
            detail = f"{name}: {outside} elements outside it were overwritten"
            stray.append(Defect(name, "has the memory beside it overwritten", detail))
        elif inside and name.split(" of ")[0] not in allowed:
            changed.append(Defect(name, "is overwritten", f"{name}: {inside} of its elements were changed"))
    if stray:
        return Symptom("stray write", tuple(stray))
    return Symptom("changed", tuple(changed)) if changed else None
