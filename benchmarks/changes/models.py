"""Three small training runs, each in another precision, with the parts that a change may replace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass
class Training:
    model: Any
    batch: Callable[[], tuple[Tensor, Tensor]]
    loss: Callable[[Any, Tensor, Tensor], Tensor]
    optimizer: Callable[..., torch.optim.Optimizer]
    options: dict[str, Any] = field(default_factory=dict)
    clip: float = 1.0
    rate_factor: Callable[[int], float] = lambda step: 1.0

    def run(self) -> None:
        optimizer = self.optimizer(self.model.parameters(), **self.options)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, self.rate_factor)
        for _ in range(5):
            self.loss(self.model, *self.batch()).backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()


def llama() -> Training:
    """transformers' Llama, all in bf16."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 192, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(vocab_size=256, num_hidden_layers=4, initializer_range=0.1, use_cache=False, **sizes)
    model = LlamaForCausalLM(config)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16()

    def batch() -> tuple[Tensor, Tensor]:
        tokens = torch.randint(256, (4, 48))
        return tokens, tokens

    return Training(model, batch, lambda model, x, y: model(x, labels=y).loss, torch.optim.AdamW, {"lr": 1e-3})


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels)
        self.conv2, self.norm2 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        out = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))
        out += x
        result: Tensor = self.relu(out)
        return result


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, padding=1)
        self.blocks = nn.Sequential(*(Residual(16) for _ in range(3)))
        self.pool, self.head = nn.AvgPool2d(3, 2, padding=1), nn.Linear(16, 10)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.pool(self.blocks(self.stem(images))).mean((2, 3)))
        return logits


def resnet() -> Training:
    """In fp32, with batch norms, changes in place and SGD."""

    def batch() -> tuple[Tensor, Tensor]:
        return (torch.rand(8, 3, 16, 16) - 0.45) / 0.225, torch.randint(10, (8,))

    options = {"lr": 0.05, "momentum": 0.9, "weight_decay": 1e-4}
    return Training(ResNet(), batch, lambda model, x, y: F.cross_entropy(model(x), y), torch.optim.SGD, options, 0.5)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def project(self, x: Tensor) -> list[Tensor]:
        return [self.query(x), self.key(x), self.value(x)]

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v

    def forward(self, x: Tensor) -> Tensor:
        heads = (each.unflatten(-1, (4, -1)).transpose(1, 2) for each in self.project(x))
        result: Tensor = self.out(self.attend(*heads).transpose(1, 2).flatten(2))
        return result


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.attention, self.norm2 = nn.LayerNorm(width), Attention(width), nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), nn.Dropout(0.1))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        result: Tensor = x + self.mlp(self.norm2(x))
        return result


class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.positions = nn.Conv2d(3, 64, 4, 4), nn.Parameter(0.02 * torch.randn(36, 64))
        self.layers, self.head = nn.Sequential(*(Encoder(64) for _ in range(3))), nn.Linear(64, 10)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.layers(self.patches(images).flatten(2).mT + self.positions).mean(1))
        return logits


def vit() -> Training:
    """Weights in fp32 under autocast to bf16, with dropout."""

    def loss(model: Any, images: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return F.cross_entropy(model(images), labels)

    def batch() -> tuple[Tensor, Tensor]:
        return torch.randn(8, 3, 24, 24), torch.randint(10, (8,))

    return Training(VisionTransformer(), batch, loss, torch.optim.AdamW, {"lr": 1e-3, "weight_decay": 0.05})


ARCHITECTURES = {"llama": llama, "resnet": resnet, "vit": vit}
