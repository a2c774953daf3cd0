"""GPT-2, with its output layer tied to its embedding."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def for_arithmetic(values: Tensor) -> Tensor:
    # Most CPUs emulate 16-bit arithmetic, up to a hundred times slower. Storage and gradients keep their type.
    return values.float() if values.is_cpu else values


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else for_arithmetic(self.bias)
        return functional.linear(for_arithmetic(x), for_arithmetic(self.weight), bias)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        weight, bias = for_arithmetic(self.weight), for_arithmetic(self.bias)
        return functional.layer_norm(for_arithmetic(x), self.normalized_shape, weight, bias)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = LayerNorm(width)
        self.qkv = Linear(width, 3 * width)
        self.attention_out = Linear(width, width)
        self.mlp_norm = LayerNorm(width)
        self.mlp_in = Linear(width, 4 * width)
        self.mlp_out = Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in qkv)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x))))


class GPT(nn.Module):
    def __init__(self, vocab: int, context: int, layers: int, width: int, heads: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab, width)
        self.positions = nn.Parameter(torch.empty(context, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.norm = LayerNorm(width)
        self.init_weights()

    def init_weights(self) -> None:
        for name, weight in self.named_parameters():
            if weight.dim() == 1:
                nn.init.constant_(weight, 0.0 if name.endswith("bias") else 1.0)
            else:
                # What is added to the residual stream shrinks with depth, so that its variance does not grow.
                shrink = (2 * len(self.blocks)) ** -0.5 if "_out." in name else 1.0
                nn.init.normal_(weight, std=0.02 * shrink)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        x = for_arithmetic(self.tokens(inputs)) + self.positions[: inputs.shape[1]]
        for block in self.blocks:
            x = block(x)
        logits = functional.linear(self.norm(x), for_arithmetic(self.tokens.weight))
        return functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())
