"""Being let in on what a training script does: its modules' calls, its backward passes and its optimizers' steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch._C._dynamo import eval_frame
from torch.compiler import is_compiling
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .compiler import hide_from_dynamo, is_compiled
from .dispatch import is_under_transform_or_tracer
from .diverting import Run, divert

# The attributes under which torch's wrappers hold the module that they stand for.
_WRAPPED = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")


def _is_in_compiled_code() -> bool:
    """Also between the graphs of a compiled function, where its Python runs as written."""
    return bool(eval_frame.get_eval_frame_callback())


def divert_outside_compiled_code(function: Any, run: Run) -> None:
    """Compiled code is left as it would be without us, with all its fusions."""

    def unless_compiled(original: Any, args: Any, kwargs: Any) -> Any:
        if _is_in_compiled_code() or is_under_transform_or_tracer():
            return original(*args, **kwargs)
        return run(original, args, kwargs)

    hide_from_dynamo(unless_compiled)
    hide_from_dynamo(_is_in_compiled_code)
    hide_from_dynamo(is_under_transform_or_tracer)
    divert(function, unless_compiled)


def watch_module_calls(run: Run) -> None:
    """A global forward hook would be compiled into the graphs, and misses `Module.compile`."""
    divert_outside_compiled_code(nn.Module._wrapped_call_impl, run)


def watch_optimizer_steps(before: Callable[..., Any], after: Callable[..., Any]) -> None:
    """Each takes the optimizer, args and kwargs. `before` may return other args and kwargs."""

    def outside_compiled_code(hook: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            return None if is_compiling() or _is_in_compiled_code() else hook(*arguments)

        hide_from_dynamo(call)
        return call

    register_optimizer_step_pre_hook(outside_compiled_code(before))
    register_optimizer_step_post_hook(outside_compiled_code(after))


def is_in_backward() -> bool:
    """A module that is called then is being recomputed, as under activation checkpointing."""
    return torch._C._current_graph_task_id() != -1


def version_of(tensor: torch.Tensor) -> int:
    """It grows with each change in place. A tensor of inference mode has none."""
    return 0 if tensor.is_inference() else tensor._version


def unwrapped(module: nn.Module) -> nn.Module:
    """Without the wrappers of compilation, checkpointing and data parallelism."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return next((unwrapped(inner) for name in _WRAPPED if (inner := module._modules.get(name)) is not None), module)


def is_compiled_module(module: nn.Module) -> bool:
    return "_orig_mod" in module._modules or module._compiled_call_impl is not None or is_compiled(module.forward)


def allows_tf32(module: nn.Module) -> bool:
    """Whether this module's own arithmetic may use TF32, if it is on a GPU."""
    backends: Any = torch.backends
    if torch.__version__ >= "2.9":
        matmul, cudnn = (each.fp32_precision == "tf32" for each in (backends.cuda.matmul, backends.cudnn.conv))
    else:
        matmul, cudnn = backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32
    return bool(matmul or (cudnn and isinstance(module, nn.modules.conv._ConvNd | nn.RNNBase)))
