"""The KL divergence of a student from a teacher, for each row."""

from typing import Any

import torch
from torch import Tensor

INPUTS = {"student": ["rows", "classes"], "teacher": ["rows", "classes"]}
OPTIONS = {"temperature": [1.0, 2.0]}


def reference(student: Tensor, teacher: Tensor, temperature: float = 1.0) -> Tensor:
    log_q, log_p = (student / temperature).log_softmax(1), (teacher / temperature).log_softmax(1)
    return torch.where(log_p.exp() > 0, log_p.exp() * (log_p - log_q), 0).sum(1) * temperature**2


def log_softmax(x: Tensor, temperature: float) -> Tensor:
    scaled = x.float() / temperature
    shifted = scaled - scaled.amax(1, keepdim=True)
    return shifted - torch.log(torch.exp(shifted).sum(1, keepdim=True))


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        log_q, log_p = log_softmax(student, temperature), log_softmax(teacher, temperature)
        p = torch.exp(log_p)
        terms = torch.where(p > 0.0, p * (log_p - log_q), 0.0)
        ctx.save_for_backward(torch.exp(log_q), p, terms)
        ctx.temperature = temperature
        return (terms.sum(1) * temperature * temperature).to(student.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        q, p, terms = ctx.saved_tensors
        factor = grad.float()[:, None] * ctx.temperature
        return (q - p) * factor, (terms - p * terms.sum(1, keepdim=True)) * factor, None


def candidate(student: Tensor, teacher: Tensor, temperature: float = 1.0) -> Tensor:
    return Function.apply(student, teacher, temperature)
