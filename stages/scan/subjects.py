"""A recorded call as a subject for the checker. This runs in a worker, as it imports the package."""

import ast
import faulthandler
import importlib
import inspect
import math
import os
import sys
import textwrap
from dataclasses import dataclass
from functools import cache, partial, reduce, update_wrapper
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy.random  # noqa: F401 - the checker seeds it once it is imported
import torch

from jobrunner.sdk import refs

from ..checker.kernels import subject
from ..checker.kernels.privacy.stand_ins import Hider, Object
from ..checker.kernels.sources.inputs import GRAD_OUTPUT
from ..checker.kernels.sources.keywords import IGNORE_INDEX
from ..internals import compiler
from ..shared.devices import TORCH_NAMES
from . import Function, vocabulary
from .choice import Chosen
from .recording import arguments, nan_watch, objects, snapshots
from .recording.journal import TRAINS, Call, Target

_PLAIN = (type(None), bool, int, float, str)
_SET_ALLOCATOR = (
    "import triton; triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device={device!r}))"
)


@dataclass(frozen=True)
class Setting:
    """What the workload's processes had, and a replay needs too."""

    recording: Path
    import_path: list[str]
    variables: dict[str, str]
    #: The folders on the workload's path that are not on the stage's.
    own_folders: list[str]
    #: Whether it gave Triton an allocator, as kernels with descriptors on the device need.
    has_allocator: bool = False

    @property
    def env(self) -> dict[str, str]:
        """For a reproducer."""
        return self.variables | ({"PYTHONPATH": os.pathsep.join(self.own_folders)} if self.own_folders else {})

    @property
    def is_eager(self) -> bool:
        return compiler.OFF_VARIABLES.items() <= self.variables.items()

    def enter(self) -> None:
        os.environ.update(self.variables)
        if self.is_eager:
            compiler.turn_off()
        sys.path[:] = dict.fromkeys([*self.import_path, *sys.path])


def reference_to(target: Target) -> str:
    """As module:name."""
    if target.kind == "operator":
        return f"torch:ops.{target.path}"
    return f"{target.module}:{target.path}" + (".apply" if target.kind == "autograd" else "")


def import_modules(chosen: list[Chosen], setting: Setting) -> None:
    setting.enter()
    for module in dict.fromkeys(each.target.module for each in chosen if each.calls):
        importlib.import_module(module)


def callee_of(target: Target, setting: Setting) -> Any:
    """From here on, the process is set up as the workload's was, and prints nothing."""
    setting.enter()
    module = importlib.import_module(target.module)
    _silence_this_process()
    return reduce(getattr, target.path.split("."), torch.ops if target.kind == "operator" else module)


def load_model(target: Target, call: Call, setting: Setting) -> Any:
    callee_of(target, setting)
    return objects.load(setting.recording / str(call.file))


def load(chosen: Chosen, call: Call, described: Function, setting: Setting) -> subject.Subject:
    target = chosen.target
    callee, set_up = callee_of(target, setting), [f"import {target.module}"]
    if setting.has_allocator:
        set_up.append(_SET_ALLOCATOR.format(device=call.device))
        exec(set_up[-1], {"torch": torch})
    snapshot = snapshots.load(setting.recording / str(call.file))
    named, names = snapshots.restore(snapshot, Object), list(call.names)
    hider = _hider(callee, target, call)
    named |= {name: hider.hide(value) for name, value in named.items() if name != IGNORE_INDEX}
    options = {name: [hider.hide(value) for value in values] for name, values in chosen.options.items()}
    for name, default in _defaults_to_pass(callee, target, call).items():
        if name not in named:
            named[name] = default
            names += [name] if target.kind == "autograd" else []
    tensors = snapshots.saved_tensors(snapshot)
    shown = dict(zip(tensors, _paths_of_tensors(named), strict=True))  # a dict's keys may have stand-ins
    on_cpu = {shown[path] for path, saved in tensors.items() if saved.device != call.device}
    if call.has_module:  # a reproducer cannot import an instance
        candidate, importable = snapshots.restore_module(snapshot), {}
    else:
        candidate, importable = _candidate(callee, target, setting), {"candidate": reference_to(target)}
    if described.reference:
        importable["reference"] = described.reference
    wants_gradients = any(saved.requires_grad for saved in tensors.values()) or TRAINS in call.traits
    return subject.Subject(
        candidate=candidate,
        reference=refs.load(described.reference) if described.reference else None,
        call=subject.Call(
            args=[named[name] for name in names],
            kwargs={name: value for name, value in named.items() if name not in names},
            names=names,
            on_cpu=on_cpu,
            is_private=True,
            texts=_private_texts(target, named, candidate),
            marks_gradients=not target.is_kernel,
        ),
        options={name: values for name, values in options.items() if isinstance(named.get(name, ...), _PLAIN)},
        dtypes=_interpretable_dtypes(snapshot) if "TRITON_INTERPRET" in setting.variables else None,
        backward=chosen.has_backward and (target.kind == "autograd" or wants_gradients),
        in_place=[shown.get(path, path) for path in _writable(tensors, [*call.in_place, *described.in_place])],
        tolerance={} if described.tolerance is None else dict.fromkeys(TORCH_NAMES, described.tolerance),
        surrogate=described.surrogate,
        huge=described.huge,
        layouts=not chosen.is_guarded,
        autocast=call.autocast,
        refs=importable,
        set_up=set_up,
        is_plain_torch=not (target.is_kernel or call.has_kernel),
    )


def _private_texts(target: Target, named: dict[str, Any], candidate: Any) -> list[str]:
    roots = [each.original for _, each in arguments.all_leaves(named) if isinstance(each, Object)]
    modules = [each for each in (candidate, *roots) if isinstance(each, torch.nn.Module)]
    roots += [list(vars(part).values()) for module in modules for part in module.modules()]
    texts = {value for root in roots for value in nan_watch.within(root) if type(value) is str and value}
    return sorted(text for text in texts if not vocabulary.is_spelled(target.module, text))


@cache
def _silence_this_process() -> None:
    """A library may print its arguments, and the stage's logs are among the results. A crash still leaves its stack."""
    sys.stdout.flush()
    faulthandler.enable(os.dup(2))
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)


def _hider(callee: Any, target: Target, call: Call) -> Hider:
    defaults = [each for each in arguments.signature_of(callee, target.kind).defaults.values() if type(each) in _PLAIN]
    spans = (
        shape[start:stop] for shape in call.shapes.values() for start, stop in combinations(range(len(shape) + 1), 2)
    )
    sizes = set(map(math.prod, spans))  # such as the number of tokens in a batch
    return Hider(sizes, lambda value: value in defaults or vocabulary.is_spelled(target.module, value))


def _paths_of_tensors(named: dict[str, Any]) -> list[str]:
    return [path for path, value in arguments.all_leaves(named) if isinstance(value, torch.Tensor)]


def _writable(tensors: dict[str, snapshots.Saved], names: list[str]) -> list[str]:
    """In the checker's terms: a list stands for its items, and a tensor that is passed twice has its first name."""
    first_names: dict[int, str] = {}
    for path, saved in tensors.items():
        first_names.setdefault(id(saved), path)
    named = [saved for path, saved in tensors.items() if path in names or path.partition("[")[0] in names]
    writable = list(dict.fromkeys(first_names[id(saved)] for saved in named))
    return [*writable, GRAD_OUTPUT] if GRAD_OUTPUT in names else writable


def _candidate(callee: Any, target: Target, setting: Setting) -> Any:
    if target.kind == "autograd":
        return callee.apply
    if target.kind != "operator" and setting.is_eager:
        # Without torch.compile's marks: the checker would not judge a compiled function that runs eagerly.
        return update_wrapper(partial(callee), callee, updated=())
    return callee


def _interpretable_dtypes(snapshot: dict[str, Any]) -> list[str]:
    """Triton's interpreter computes bf16 wrongly. The call's own dtype comes first."""
    is_half = any(saved.values.dtype == torch.float16 for saved in snapshots.saved_tensors(snapshot).values())
    return ["fp16", "fp32"] if is_half else ["fp32"]


def _defaults_to_pass(callee: Any, target: Target, call: Call) -> dict[str, Any]:
    """The checker varies what a call passes. It cannot read the defaults of `apply` or of an operator by itself."""
    signature = arguments.signature_of(callee, target.kind)
    if target.kind == "operator":
        return {name: default for name, default in signature.defaults.items() if isinstance(default, _PLAIN)}
    if target.kind != "autograd":
        return {}
    passed = {}
    for name in signature.positional[len(call.names) : _gradients_returned(callee)]:
        if not isinstance(signature.defaults.get(name, ...), _PLAIN):
            break
        passed[name] = signature.defaults[name]
    return passed


def _gradients_returned(function_class: Any) -> int:
    """`apply` may be given no more arguments than `backward` returns gradients. 0 where the source does not tell."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function_class.backward)))
    except (OSError, TypeError, SyntaxError):
        return 0
    returned = [node.value for node in ast.walk(tree) if isinstance(node, ast.Return)]
    return min((len(value.elts) for value in returned if isinstance(value, ast.Tuple)), default=0)
