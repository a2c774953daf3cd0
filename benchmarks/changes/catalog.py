"""The planted changes, each with the phase and the module that must be named, and the harmless ones."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from . import edits
from .edits import Edit, attribute, batch, each, method, option, output, setting, with_gradient_times


class Change(NamedTuple):
    """A harmless one has no `phase`. `module` is a pattern for the end of the name."""

    edit: Edit
    phase: str = ""
    module: str = ""


def _llama_mlp(mlp: Any, x: Tensor, gate_factor: float = 1) -> Any:
    return mlp.down_proj(F.silu(gate_factor * mlp.gate_proj(x).float()).to(x.dtype) * mlp.up_proj(x))


def _rms_norm_in_fp32(norm: Any, x: Tensor) -> Any:
    return F.rms_norm(x.float(), x.shape[-1:], norm.weight.float(), norm.variance_epsilon).to(x.dtype)


def _rms_norm_without_its_slope(norm: Any, x: Tensor) -> Any:
    scale = (x.float().pow(2).mean(-1, keepdim=True) + norm.variance_epsilon).rsqrt()
    return norm.weight * (x.float() * scale.detach()).to(x.dtype)


def _residual(block: Any, x: Tensor, shortcut: Tensor) -> Any:
    return F.relu(block.norm2(block.conv2(F.relu(block.norm1(block.conv1(x))))) + shortcut)


def _layer_norm(norm: Any, x: Tensor, correction: int = 0) -> Any:
    variance, mean = torch.var_mean(x, -1, correction=correction, keepdim=True)
    return (x - mean) / (variance + norm.eps).sqrt() * norm.weight + norm.bias


def _in_chunks(module: Any, x: Tensor) -> Any:
    return torch.cat([type(module).forward(module, part) for part in x.chunk(2, dim=1)], dim=1)


def _checkpointed(*, is_reentrant: bool) -> Any:
    return lambda module, x: checkpoint(type(module).forward, module, x, use_reentrant=is_reentrant)


def _head_before_the_mean(net: Any, images: Tensor) -> Any:
    return net.head(net.pool(net.blocks(net.stem(images))).flatten(2).mT).mean(1)


def _scale_moved_into_the_child(attention: Any) -> None:
    attend, out = attention.attend, attention.out
    attention.attend = lambda *heads: 2 * attend(*heads)
    out.forward = lambda x: F.linear(x / 2, out.weight, out.bias)


_LLAMA = {
    "shifted tokens": Change(batch(lambda tokens: tokens.roll(1, 1)), "input"),
    "wider init": Change(each("model.layers.2.mlp.up_proj", lambda m: m.weight.mul_(1.05)), "weights", "2.mlp.up_proj"),
    "activation 3% larger": Change(output("model.layers.2.mlp.act_fn", lambda y: y * 1.03), "forward", "2.mlp.act_fn"),
    "GELU for SiLU": Change(attribute("model.layers.*.mlp", act_fn=nn.GELU()), "forward", "0.mlp.act_fn"),
    "larger epsilon": Change(
        attribute("model.layers.0.input_layernorm", variance_epsilon=1e-3), "forward", "0.input_*"
    ),
    "attention scale": Change(attribute("model.layers.1.self_attn", scaling=0.275), "forward", "1.self_attn"),
    "not causal": Change(attribute("model.layers.3.self_attn", is_causal=False), "forward", "3.self_attn"),
    "rope in bf16": Change(each("model.rotary_emb", lambda m: m.bfloat16()), "forward", "rotary_emb"),
    "fused MLP 5% off": Change(
        method("model.layers.1.mlp", forward=lambda mlp, x: _llama_mlp(mlp, x, 1.05)), "forward", "1.mlp"
    ),
    "norm without its slope": Change(method("model.norm", forward=_rms_norm_without_its_slope), "backward", "l.norm"),
    "gradient 5% larger": Change(
        output("model.layers.1.mlp.act_fn", with_gradient_times(1.05)), "backward", "1.*act_fn"
    ),
    "other betas": Change(option(betas=(0.9, 0.95)), "update"),
    "steps 10% larger": Change(setting(optimizer=edits.LargerSteps), "update"),
    "eager attention": Change(lambda training: training.model.set_attn_implementation("eager")),
    "checkpointing": Change(lambda training: training.model.gradient_checkpointing_enable({"use_reentrant": False})),
    "reentrant checkpointing": Change(lambda each: each.model.gradient_checkpointing_enable({"use_reentrant": True})),
    "fused MLP": Change(method("model.layers.*.mlp", forward=_llama_mlp)),
    "norms in fp32": Change(method("model.layers.*.*_layernorm", forward=_rms_norm_in_fp32)),
    "MLP in chunks": Change(method("model.layers.*.mlp", forward=_in_chunks)),
    "fused AdamW": Change(option(fused=True)),
    "all in fp32": Change(lambda training: training.model.float()),
}
_RESNET = {
    "other normalisation": Change(batch(lambda images: images * (0.225 / 0.226)), "input"),
    "zeroed bias": Change(each("head", lambda head: head.bias.zero_()), "weights", "head"),
    "batch norm epsilon": Change(attribute("blocks.1.norm1", eps=1e-4), "forward", "blocks.1.norm1"),
    "batch norm momentum": Change(attribute("blocks.2.norm2", momentum=0.09), "forward", "blocks.2.norm2"),
    "padding reflected": Change(attribute("blocks.0.conv2", padding_mode="reflect"), "forward", "blocks.0.conv2"),
    "padding not counted": Change(attribute("pool", count_include_pad=False), "forward", "pool"),
    "shortcut 0.1% larger": Change(
        method("blocks.1", forward=lambda block, x: _residual(block, x, 1.001 * x)), "forward", "blocks.1"
    ),
    "label smoothing": Change(
        setting(loss=lambda net, x, y: F.cross_entropy(net(x), y, label_smoothing=0.01)), "forward", "script"
    ),
    "shortcut detached": Change(
        method("blocks.2", forward=lambda block, x: _residual(block, x, x.detach())), "backward", "blocks.2"
    ),
    "frozen stem": Change(each("stem", lambda stem: stem.requires_grad_(False)), "backward", "stem"),
    "Nesterov": Change(option(nesterov=True), "update"),
    "tighter clipping": Change(setting(clip=0.49), "update", "script"),
    "channels last": Change(lambda training: training.model.to(memory_format=torch.channels_last)),
    "functional ReLU": Change(method("blocks.*", forward=lambda block, x: _residual(block, x, x))),
    "ReLU not in place": Change(attribute("blocks.*.relu", inplace=False)),
    "renamed blocks": Change(each("", edits.renamed("blocks", "stages"))),
    "a layer inserted": Change(each("blocks", lambda blocks: blocks.insert(1, nn.Identity()))),
    "head before the mean": Change(method("", forward=_head_before_the_mean)),
    "normalised in other steps": Change(batch(lambda images: (images * 0.225 + 0.45) / 0.225 - 2)),
    "foreach SGD": Change(option(foreach=True)),
}
_VIT = {
    "flipped images": Change(batch(lambda images: images.flip(-1)), "input"),
    "zeroed positions": Change(each("", lambda vit: vit.positions.zero_()), "weights", "VisionTransformer"),
    "unbiased variance": Change(
        method("layers.*.norm?", forward=lambda norm, x: _layer_norm(norm, x, 1)), "forward", "0.norm1"
    ),
    "more dropout": Change(attribute("layers.1.mlp.3", p=0.12), "forward", "layers.1.mlp.3"),
    "dropout off": Change(each("layers.2.mlp.3", lambda dropout: dropout.eval()), "forward", "layers.2.mlp.3"),
    "quick GELU": Change(
        method("layers.0.mlp.1", forward=lambda _, x: x * (1.702 * x).sigmoid()), "forward", "layers.0.mlp.1"
    ),
    "scores not scaled": Change(
        method("layers.1.attention", attend=lambda _, q, k, v: (q @ k.mT).softmax(-1) @ v), "forward", "1.attention"
    ),
    "one row wrong": Change(
        output("layers.2.mlp.2", lambda y: y.flatten(0, 1).index_fill(0, torch.tensor([7]), 0).view_as(y)),
        "forward",
        "layers.2.mlp.2",
    ),
    "keys detached": Change(
        method("layers.0.attention", attend=lambda _, q, k, v: (q @ k.mT.detach() / 4).softmax(-1) @ v),
        "backward",
        "0.attention",
    ),
    "weight's gradient halved": Change(
        each("layers.1.mlp.0", lambda linear: linear.weight.register_hook(lambda gradient: gradient / 2)),
        "backward",
        "layers.1.mlp.0",
    ),
    "Adam for AdamW": Change(setting(optimizer=torch.optim.Adam), "update"),
    "decay from step 2": Change(setting(rate_factor=lambda step: 1 if step < 2 else 0.99), "update"),
    "SDPA": Change(method("layers.*.attention", attend=lambda _, *heads: F.scaled_dot_product_attention(*heads))),
    "fused projections": Change(each("layers.*.attention", edits.fuse_projections)),
    "layer norm written out": Change(method("layers.*.norm?", forward=_layer_norm)),
    "checkpointing": Change(method("layers.*", forward=_checkpointed(is_reentrant=False))),
    "reentrant checkpointing": Change(method("layers.*", forward=_checkpointed(is_reentrant=True))),
    "a scale moved into a child": Change(each("layers.*.attention", _scale_moved_into_the_child)),
    "no autocast": Change(setting(loss=lambda vit, images, labels: F.cross_entropy(vit(images), labels))),
    "foreach AdamW": Change(option(foreach=True)),
}
CHANGES = {
    f"{architecture}/{name}": change
    for architecture, changes in (("llama", _LLAMA), ("resnet", _RESNET), ("vit", _VIT))
    for name, change in changes.items()
}
