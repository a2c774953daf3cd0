"""Computing a tensor that differs again, on a copy of its module: as it is and in float64, operation by operation."""

import copy
import linecache
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ...checker.core.sketching import sketch
from ...checker.faults import locations
from ...internals import compiler, switches
from ...internals.dispatch import pytree
from ..observations import Evaluation, Inspection, Operation
from ..plan import Target
from ..tape import Call, Key
from . import difference, matching, nesting, randomness
from .sides import Side
from .store import is_ordinary
from .weights import Weights

_MOST_WEIGHTS, _MOST_OPERATIONS = 1 << 27, 2000
_CASTS = (Tensor.float, Tensor.half, Tensor.bfloat16)
_ALLOCATIONS = (torch.empty, torch.empty_like, Tensor.new_empty)
_NARROWER = (torch.float32, torch.float16, torch.bfloat16)


class _Reached(Exception):
    """The child was about to be given the target."""


class _Copying(TorchFunctionMode):
    """Lets `deepcopy` copy a tensor that has a history, as those in a cache do."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].detach().clone() if func is Tensor.__deepcopy__ else func(*args, **(kwargs or {}))


class _Trace(TorchFunctionMode):
    """Notes each floating-point result. If it `widens`, every float is made a float64, whatever the code asks for."""

    def __init__(self, *, widens: bool) -> None:
        super().__init__()
        self._widens = widens
        self.operations: list[Operation] = []
        self.numbers, self._unwritten = WeakIdKeyDictionary(), WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = [each for each in pytree.tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if self._widens and getattr(func, "__name__", "") != "__get__":
            func = Tensor.double if func in _CASTS else func
            args, kwargs = pytree.tree_map(_widened, (args, kwargs))
        for each in given:
            if self._unwritten.get(each):  # a kernel may have filled it since, which no mode sees
                number = self.numbers[each]
                self.operations[number] = self.operations[number]._replace(moments=_moments(each))
        result = func(*args, **(kwargs or {}))
        inputs = tuple(self.numbers[each] for each in given if each in self.numbers)
        for each in pytree.tree_leaves(result)[: _MOST_OPERATIONS - len(self.operations)]:
            if is_ordinary(each) and each.is_floating_point() and each.numel():
                frame = locations.calling_frame()
                source = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip() if frame else ""
                self.numbers[each], self._unwritten[each] = len(self.operations), func in _ALLOCATIONS
                self.operations.append(Operation(locations.of_frame(frame), source, _moments(each), inputs))
        return result


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in _NARROWER:
        return torch.float64
    return value.double() if isinstance(value, Tensor) and value.dtype in _NARROWER else value


def _moments(tensor: Tensor) -> tuple[float, ...]:
    values = tensor.detach().double().nan_to_num(0.0, 0.0, 0.0)
    values = values.where(values.abs() < torch.finfo(torch.float16).max, 0)  # the value of a mask depends on the dtype
    return float(values.mean()), float(values.abs().mean()), float(values.square().mean().sqrt())


def inspect(side: Side, weights: Weights, call: Call, module: nn.Module, arguments: Any) -> None:
    """Before the call itself, which may change its arguments. Of a kernel without float64, nothing is learnt."""
    for target in side.plan.targets:
        if target.call != call.number or sum(each.numel() for each in module.parameters()) > _MOST_WEIGHTS:
            continue
        try:
            (native, result), (wide, truth) = (
                _evaluate(side, weights, call, target, module, arguments, is_wide=is_wide) for is_wide in (False, True)
            )
            side.report.inspections[target.key] = Inspection(native, wide, difference.between(result, truth, 0).whole)
        except Exception:
            continue


def _evaluate(
    side: Side, weights: Weights, call: Call, target: Target, module: nn.Module, arguments: Any, *, is_wide: bool
) -> tuple[Evaluation, Tensor]:
    with _Copying():
        twin, (args, kwargs) = copy.deepcopy((module, arguments))
    weights.load_into(twin, module)
    twin = twin.double() if is_wide else twin
    is_gradient, inputs = target.key.kind.startswith("gradient"), nesting.inputs(module, args, kwargs)
    recorded = {}
    for path, their_path in matching.pair_tensors(inputs, call.tensors["input"]).items():
        value = side.store.read(call.tensors["input"][their_path], inputs[path].device).to(inputs[path].dtype)
        recorded[path] = (_widened(value) if is_wide else value).requires_grad_(is_gradient and path == target.path)
    args, kwargs = nesting.replaced((args, kwargs), {id(inputs[path]): value for path, value in recorded.items()})

    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []))
        randomness.restore(side.tape.random[Key("input", call.number)])
        stack.enter_context(compiler.eager())
        stack.enter_context(torch.set_grad_enabled(is_gradient))
        for device in ("cpu", "cuda") if is_wide else ():
            stack.enter_context(torch.autocast(device, enabled=False))
        if is_wide and (narrow := next((each.dtype for each in inputs.values() if each.is_floating_point()), None)):
            stack.enter_context(switches.limits_of(narrow, torch.float64))
        with _Trace(widens=is_wide) as trace:
            found = _forward(twin, target, lambda: twin(*args, **kwargs))
        result = _gradient(side, call, target, found, recorded[target.path]) if is_gradient else found[target.path]
    number = trace.numbers.get(result)
    return Evaluation(sketch("", "", result, "", 0, headline=True), trace.operations, number), result.detach()


def _forward(twin: nn.Module, target: Target, call: Callable[[], Any]) -> dict[str, Tensor]:
    """Its outputs, or the inputs of the target's child."""

    def reach(child: nn.Module, args: Any, kwargs: Any) -> None:
        raise _Reached(nesting.inputs(child, args, kwargs))

    if target.child is not None:
        twin.get_submodule(target.child).register_forward_pre_hook(reach, with_kwargs=True, prepend=True)
    try:
        return nesting.outputs(call())
    except _Reached as reached:
        inputs: dict[str, Tensor] = reached.args[0]
        return inputs


def _gradient(side: Side, call: Call, target: Target, outputs: dict[str, Tensor], of: Tensor) -> Tensor:
    differentiated, upstream = [], []
    for path, their_path in matching.pair_tensors(outputs, call.tensors["output"]).items():
        if stored := side.tape.values.get(Key("gradient of output", call.number, their_path, target.key.when)):
            differentiated.append(outputs[path])
            upstream.append(side.store.read(stored, outputs[path].device).to(outputs[path].dtype))
    return torch.autograd.grad(differentiated, of, upstream)[0]
