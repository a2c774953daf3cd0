"""Building a variant's model: cast, checkpointed, compiled, sharded and initialised, in the order FSDP2 needs."""

from typing import Any

import torch
from torch import Tensor, nn

from jobrunner.api import Failed

from ..internals.checkpointing import checkpoint_wrapper
from ..workload import build
from ..workload.settings import GPT2_VOCAB
from .settings import Params, Variant


def _blocks(model: nn.Module) -> nn.ModuleList:
    lists = [module for module in model.modules() if isinstance(module, nn.ModuleList) and len(module)]
    if not lists:
        raise Failed("this variant works block by block, but the model keeps no blocks in a torch.nn.ModuleList")
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


def _shard(model: nn.Module, variant: Variant, device: str) -> None:
    from torch.distributed import fsdp, get_world_size, init_device_mesh

    options: dict[str, Any] = {"mesh": init_device_mesh(device, (get_world_size(),))}
    if variant.mixed_precision:
        options["mp_policy"] = fsdp.MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    if variant.cpu_offload:
        options["offload_policy"] = fsdp.CPUOffloadPolicy(pin_memory=device == "cuda")
    for module in (*_blocks(model), model):
        fsdp.fully_shard(module, **options)


def _local_floats(model: nn.Module) -> dict[str, Tensor]:
    """The floating-point weights and buffers. Of a sharded tensor, only this rank's part."""
    found = {}
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if tensor.is_floating_point():
            found[name] = tensor.to_local() if hasattr(tensor, "to_local") else tensor.detach()
    return found


@torch.no_grad()
def _materialise(model: nn.Module, device: str) -> None:
    """Moves a model off the meta device. It is filled with NaN first, to find what its initialisation misses."""
    count = len(list(model.parameters()))
    model.to_empty(device=device)
    if len(list(model.parameters())) != count:
        raise Failed("leaving the meta device unties this model's shared weights; keep one parameter and use it twice")
    for tensor in _local_floats(model).values():
        tensor.fill_(torch.nan)
    if hasattr(model, "init_weights"):
        model.init_weights()  # type: ignore[operator]
    else:
        for module in model.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]
    for name, tensor in _local_floats(model).items():
        if tensor.isnan().any():
            raise Failed(f"meta init left {name} uninitialised; set it in `init_weights` or `reset_parameters`")


def assemble(params: Params, variant: Variant, device: str) -> nn.Module:
    model = build.new_model(params, params.model.vocab or GPT2_VOCAB, 0, "meta" if variant.meta_init else device)
    build.cast_weights(model, variant.dtype)
    if variant.activation_checkpointing:
        blocks = _blocks(model)
        for index, block in enumerate(blocks):
            blocks[index] = checkpoint_wrapper(block)
    if variant.compile:
        for block in _blocks(model):
            block.compile()
    if variant.parallel == "fsdp2":
        _shard(model, variant, device)
    if variant.meta_init:
        _materialise(model, "cpu" if variant.cpu_offload else device)
        for buffer in model.buffers():  # FSDP2 offloads parameters only
            buffer.data = buffer.data.to(device)
    if variant.parallel == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    return model
