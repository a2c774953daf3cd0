"""A user's own module, made to look like a language model: a token stands for one position of the example call."""

import types
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels.sources import keywords
from ..kernels.sources.inputs import check_names
from ..kernels.subject import Unusable
from .calls import logits
from .timeline import Timeline
from .traits import CHEAP_WORK, Traits

_LEAST_LENGTH = 4
_LONG_ROWS = (2048, 512, 260, 68)
_ONLY_OF_TRANSFORMERS = ("cache", "left_padding", "packed", "attention", "reload", "checkpointing", "accumulation")


def wrapped(module: Any, arguments: dict[str, Any], layout: dict[str, Any]) -> Any:
    """Reproducers quote this function. The buffers follow the module to its device and dtype."""
    wrapper, axes, mask = torch.nn.Module(), (layout["batch_axis"], layout["time_axis"]), layout["mask"]
    wrapper.module = module
    tensors = {name: f"given_{name}" for name, value in arguments.items() if torch.is_tensor(value)}
    for name, buffer in tensors.items():
        value = arguments[name].detach().clone()
        wrapper.register_buffer(buffer, value.movedim(axes, (0, 1)).flatten(0, 1) if name in layout["timed"] else value)

    def forward(input_ids: Any, attention_mask: Any = None) -> Any:
        given = arguments | {name: getattr(wrapper, buffer).clone() for name, buffer in tensors.items()}
        given |= {name: given[name][input_ids].movedim((0, 1), axes).contiguous() for name in layout["timed"]}
        if mask:
            kept = torch.ones_like(input_ids) if attention_mask is None else attention_mask
            values = torch.where(kept == 1, float(not layout["masked"]), float(layout["masked"])).to(given[mask].dtype)
            given[mask] = values.T if layout["mask_is_transposed"] else values.unflatten(1, layout["mask_shape"])
        result = module(*[given.pop(name) for name in layout["positional"]], **given)
        while not torch.is_tensor(result):
            result = next(iter(result.values() if isinstance(result, dict) else result))
        if layout["is_pooled"]:
            result = result.reshape(len(result), 1, -1).expand(-1, input_ids.shape[1], -1)
        else:
            result = result.movedim(axes, (0, 1))
        return types.SimpleNamespace(logits=result.reshape(*input_ids.shape, -1))

    wrapper.forward = forward
    return wrapper


class OwnModule:
    """Raises Unusable unless the example call fits the timeline."""

    def __init__(self, module: nn.Module, args: list[Any], kwargs: Mapping[str, Any], timeline: Timeline) -> None:
        self.kind, self.timeline = type(module).__name__, timeline
        parameters = keywords.parameters(module.forward)
        by_position = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
        positional = [*by_position, *(f"argument_{index}" for index in range(len(args)))][: len(args)]
        self.arguments = dict(zip(positional, args, strict=True)) | dict(kwargs)
        if timeline.mask and not keywords.takes_any(module.forward):
            check_names([timeline.mask], list(parameters), "sequence: `forward` has no argument")
        given = self.arguments.items()
        self._tensors = {name: value for name, value in given if torch.is_tensor(value) and name != timeline.mask}
        first = next(iter(self._tensors.values()), torch.empty(()))
        if first.ndim < 2 or not -first.ndim <= timeline.time_axis < first.ndim:
            raise Unusable(f"sequence: the first tensor needs a batch axis, and an axis {timeline.time_axis} for time")
        time_axis = timeline.time_axis % first.ndim
        self._axes = (0 if time_axis else 1, time_axis)
        self.rows, self.length = (first.shape[axis] for axis in self._axes)
        if self.length < _LEAST_LENGTH:
            raise Unusable(f"sequence: the example has {self.length} positions, and needs at least {_LEAST_LENGTH}")
        self.layout: dict[str, Any] = asdict(timeline) | {
            "batch_axis": self._axes[0],
            "time_axis": time_axis,
            "positional": positional,
            "timed": [name for name, value in self._tensors.items() if value is first or self._is_like(value, first)],
            "is_pooled": False,
            **self._layout_of_the_mask(),
        }

    def _is_like(self, tensor: Tensor, first: Tensor) -> bool:
        """As keys and values are like queries. A table of positions or a square mask must stay as it is."""
        if not tensor.is_floating_point() or tensor.ndim != first.ndim:
            return False
        has_the_axes = all(tensor.shape[axis] == first.shape[axis] for axis in self._axes)
        return has_the_axes and tensor.shape.count(self.length) == first.shape.count(self.length)

    def _layout_of_the_mask(self) -> dict[str, Any]:
        if not (name := self.timeline.mask):
            return {}
        if self.arguments.get(name) is None:
            self.arguments[name] = torch.ones(self.rows, self.length, dtype=torch.bool)
        shape = list(getattr(self.arguments[name], "shape", ()))
        is_by_row = bool(shape) and shape[0] == self.rows and [size for size in shape[1:] if size != 1] == [self.length]
        if not is_by_row and shape != [self.length, self.rows]:
            raise Unusable(f"sequence: the mask '{name}' needs one element for each row and position, not {shape}")
        return {"mask_is_transposed": not is_by_row, "mask_shape": [size if size == 1 else -1 for size in shape[1:]]}

    def traits(self, wrapper: nn.Module, dtype: str, device: str) -> Traits:
        """Other shapes are tried only if no further tensor must fit them, and the module takes them."""
        self._see_the_output(wrapper, device)
        lacks = dict.fromkeys(_ONLY_OF_TRANSFORMERS, "it is no model of transformers")
        if not self.timeline.mask:
            lacks["masked"] = "no `mask` is named"
        if not self.timeline.causal or self.layout["is_pooled"]:
            lacks["causality"] = "its output has no axis of time" if self.timeline.causal else "it is not `causal`"
        traits = Traits(self.kind, dtype, self.rows * self.length, length=self.length, lacks=lacks)
        if self._tensors.keys() == set(self.layout["timed"]) and all(
            _takes(wrapper, rows, self.length, device) for rows in (1, traits.rows)
        ):
            affordable = CHEAP_WORK[device] / (1 + sum(weight.numel() for weight in wrapper.parameters()))
            longest = next((size for size in _LONG_ROWS if size <= affordable and _takes(wrapper, 1, size, device)), 0)
            return replace(traits, cheap_length=longest, dear_length=longest)
        if self.rows == 1:
            lacks["rows"] = "the example has one row"
        return replace(traits, rows=self.rows, keeps_its_rows=True)

    def _see_the_output(self, wrapper: Any, device: str) -> None:
        """The wrapper's own handling of the output would hide that it has another shape."""
        results: list[Any] = []
        with wrapper.module.register_forward_hook(lambda _, args, result: results.append(result)):
            try:
                logits(wrapper, torch.arange(self.rows * self.length, device=device).view(self.rows, -1))
            except Exception:
                if not results:
                    raise
        output = results[-1]
        while isinstance(output, dict | tuple | list) and output:
            output = next(iter(output.values() if isinstance(output, dict) else output))
        shape = list(getattr(output, "shape", ()))
        if len(shape) > max(self._axes) and [shape[axis] for axis in self._axes] == [self.rows, self.length]:
            return
        if not 0 < len(shape) <= 2 or shape[0] != self.rows:
            raise Unusable(f"sequence: the first output has the shape {shape}, without the input's batch and time")
        self.layout["is_pooled"] = True


def _takes(wrapper: nn.Module, rows: int, length: int, device: str) -> bool:
    """On the CPU: on a GPU, a position beyond a table would be an error that no later call survives."""
    try:
        logits(wrapper.cpu(), torch.zeros(rows, length, dtype=torch.long))
    except Exception:
        return False
    finally:
        wrapper.to(device)
    return True
