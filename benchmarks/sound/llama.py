"""A small Hugging Face Llama, with torch's fused attention and with its own plain one."""

from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM


def _llama(attention: str) -> nn.Module:
    config = LlamaConfig(
        vocab_size=101,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
        attn_implementation=attention,
    )
    return LlamaForCausalLM(config)


def with_fused_attention() -> nn.Module:
    return _llama("sdpa")


def with_plain_attention() -> nn.Module:
    return _llama("eager")
