"""What an optimizer must do exactly, whatever its precision."""

import io
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from jobrunner.sdk.refs import load

from ..findings import Finding
from .accuracy import SHAPE, steady_gradients
from .subject import Run, Subject

_BEFORE_SAVING, _AFTER_LOADING = 5, 10
BEYOND_INT32 = (1 << 31) + SHAPE[0] * SHAPE[1]
# Weights, gradient, two states and a temporary, at four bytes each at most.
_BYTES_PER_ELEMENT = 20


def _advance(subject: Subject, run: Run, steps: int) -> Run:
    for _ in range(steps):
        run.step([subject.random(f"gradient {run.steps} {i}", *param.shape) for i, param in enumerate(run.params)])
    return run


def _identical(aspect: str, found: list[Tensor], wanted: list[Tensor], noun: str, than: str) -> Finding:
    differing = sum(int((a != b).sum()) for a, b in zip(found, wanted, strict=True))
    total = sum(tensor.numel() for tensor in wanted)
    return Finding(aspect, "wrong" if differing else "passed", f"{differing:,} of {total:,} {noun} differ from {than}")


def resume(subject: Subject, aspect: str) -> Iterator[Finding]:
    """Through a file's bytes, as a checkpoint goes; and the run that saved must not be disturbed either."""
    first = _BEFORE_SAVING if aspect == "resume" else 0
    weights = [subject.initial(*SHAPE), subject.initial(33)]
    unbroken = _advance(subject, subject.start("candidate", weights), first + _AFTER_LOADING).weights()
    saver, file = _advance(subject, subject.start("candidate", weights), first), io.BytesIO()
    torch.save(saver.optimizer.state_dict(), file)
    resumed = replace(subject.start("candidate", [param.detach() for param in saver.params]), steps=first)
    resumed.optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=False))
    loaded = _identical(
        aspect, _advance(subject, resumed, _AFTER_LOADING).weights(), unbroken, "weights", "an unbroken run's"
    )
    saved = _identical(
        aspect, _advance(subject, saver, _AFTER_LOADING).weights(), unbroken, "weights", "a run's that never saved"
    )
    yield saved if saved.outcome == "wrong" else loaded


def frozen(subject: Subject) -> Iterator[Finding]:
    """The second parameter is frozen, and the third just never gets a gradient."""
    weights = [subject.initial(*SHAPE)] * 3
    run = subject.start("candidate", weights, frozen=[1])
    for step in range(3):
        run.step([steady_gradients(subject, SHAPE, step), None, None])
    idle = [param.detach().cpu() for param in run.params[1:]]
    yield _identical("frozen_weights", idle, weights[1:], "weights without a gradient", "their start")
    state = run.optimizer.state.get(run.params[1], {})
    held = [key for key, v in state.items() if not isinstance(v, int | float | None) and getattr(v, "ndim", 1) > 0]
    detail = f"a frozen parameter has {', '.join(held) or 'no state'} allocated"
    yield Finding("frozen_state", "wrong" if held else "passed", detail)


def gradients_unchanged(subject: Subject) -> Iterator[Finding]:
    run, given, left = subject.start("candidate", [subject.initial(*SHAPE)]), [], []
    for step in range(3):
        given.append(subject.random(f"gradient {step}", *SHAPE))
        run.give(given[-1:])
        held = run.params[0].grad
        assert held is not None
        run.optimizer.step()
        left.append(held.cpu())
    yield _identical("gradients_unchanged", left, given, "gradient elements", "what the caller gave")


def release(subject: Subject) -> Iterator[Finding]:
    """Stepping inside the backward pass must give the weights of ordinary steps, and free each gradient."""
    weights = [subject.initial(*SHAPE), subject.initial(33)]
    ordinary, released = subject.start("candidate", weights), subject.start("candidate", weights)
    _handle = load(subject.spec.release or "")(torch.nn.ParameterList(released.params), released.optimizer)
    for step in range(_BEFORE_SAVING):
        grads = [subject.random(f"gradient {step}", *w.shape).to(subject.device) for w in weights]
        ordinary.step(grads)
        torch.manual_seed(ordinary.steps)
        torch.autograd.backward([(param * grad).sum() for param, grad in zip(released.params, grads, strict=True)])
        if any(param.grad is not None for param in released.params):
            yield Finding("release", "wrong", "a gradient is still allocated after the backward pass")
            return
    yield _identical("release", released.weights(), ordinary.weights(), "weights", "those of ordinary steps")


def huge(subject: Subject, elements: int = BEYOND_INT32) -> Iterator[Finding]:
    """One tile, repeated beyond 2**31 elements: the first and the last must end up as the tile does alone."""
    free = torch.cuda.mem_get_info()[0] if subject.device == "cuda" else 1 << 30
    if elements * _BYTES_PER_ELEMENT > free:
        yield Finding("huge", "not run", f"it needs a GPU with {elements * _BYTES_PER_ELEMENT >> 30} GiB free")
        return
    tile, grad = subject.initial(*SHAPE).view(1, -1), steady_gradients(subject, SHAPE, 0).view(1, -1)
    alone = subject.start("candidate", [tile])
    tiled = subject.start("candidate", [tile.to(subject.device).expand(elements // tile.numel(), -1)])
    for run in (alone, tiled) * 2:
        run.step([grad.to(subject.device)])
    ends, wanted = [tiled.params[0].detach()[row].cpu() for row in (0, -1)], alone.params[0].detach()[0].cpu()
    yield _identical("huge", ends, [wanted] * 2, f"weights at the ends of {elements:,}", "a small parameter's")
