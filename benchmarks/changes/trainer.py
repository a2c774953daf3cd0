"""A Llama of 1.2 billion parameters under transformers' Trainer, on a GPU, with random weights and tokens.

LIGER=1 patches in Liger's kernels, COMPILE=1 compiles it, and PLANT=1 scales one activation by 1.03.
"""

import os
import tempfile

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments


def is_set(name: str) -> bool:
    return os.environ.get(name) == "1"


config = LlamaConfig(
    vocab_size=128_256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).bfloat16()
if is_set("PLANT"):
    model.model.layers[9].mlp.register_forward_hook(lambda module, inputs, output: output * 1.03)
tokens = torch.randint(config.vocab_size, (64, 512))
arguments = TrainingArguments(
    tempfile.mkdtemp(),
    max_steps=3,
    per_device_train_batch_size=2,
    learning_rate=1e-4,
    bf16=True,
    logging_steps=1,
    save_strategy="no",
    report_to=[],
    use_liger_kernel=is_set("LIGER"),
    torch_compile=is_set("COMPILE"),
)
Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in tokens]).train()
print(f"peak GPU memory: {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB")
