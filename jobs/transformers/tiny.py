"""Each causal architecture of transformers, shrunk: `tiny.LlamaForCausalLM()` builds a Llama with random weights."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import transformers
import transformers.modeling_utils  # once, before the workers are forked

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# Architectures spell one size in many ways. Windows and chunks are short, so that a few steps cross their edges.
_SPELLINGS: list[tuple[Any, str]] = [
    (128, "vocab_size decoder_vocab_size vocab_size_per_layer_input"),
    (512, "max_position_embeddings n_positions n_ctx max_seq_len max_target_positions context_length"),
    (512, "original_max_position_embeddings"),
    (64, "hidden_size d_model n_embd emb_dim embedding_dim embedding_size word_embed_proj_dim lru_width"),
    (64, "input_embedding_size output_embedding_size"),
    (96, "intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim ffn_hidden_size dff dim_ff d_inner"),
    (96, "intermediate_size_mlp dense_intermediate_size feed_forward_size"),
    (32, "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size"),
    (32, "moe_shared_expert_intermediate_size"),
    (2, "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers num_blocks"),
    (2, "num_encoder_layers num_decoder_layers"),
    (4, "num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads"),
    (4, "encoder_attention_heads num_encoder_attention_heads num_decoder_attention_heads swa_num_attention_heads"),
    (2, "num_key_value_heads swa_num_key_value_heads"),
    (16, "head_dim d_head dim_head kv_channels swa_head_dim attention_head_size v_head_dim global_head_dim"),
    (8, "rotary_dim qk_rope_head_dim qk_nope_head_dim"),
    (32, "q_lora_rank kv_lora_rank o_lora_rank"),
    (4, "num_experts num_local_experts n_routed_experts moe_num_experts"),
    (2, "num_experts_per_tok moe_k moe_topk"),
    (1, "n_group topk_group n_groups first_k_dense_replace"),
    (8, "state_size mamba_d_state ssm_state_size"),
    (8, "mamba_n_heads mamba_num_heads"),
    (16, "mamba_d_head mamba_head_dim linear_key_head_dim linear_value_head_dim linear_head_dim index_head_dim"),
    (2, "linear_num_key_heads index_n_heads"),
    (4, "linear_num_value_heads linear_num_heads"),
    (16, "hidden_size_per_layer_input query_pre_attn_scalar"),
    (24, "sliding_window sliding_window_size window_size attention_window_size attention_chunk_size"),
    (24, "chunk_size mamba_chunk_size"),
    (0.1, "initializer_range init_std"),  # at the usual 0.02, attention is so even that positions hardly matter
    (True, "is_decoder"),
]
_SMALL = {name: value for value, names in _SPELLINGS for name in names.split()}

#: What the rules above get wrong, by the config's `model_type`.
_OWN: dict[str, dict[str, Any]] = {
    "bamba": {"attn_layer_indices": [1]},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [3, 3, 2]}}
    },
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 64},
    },
    "dots1": {"n_shared_experts": 1},
    "falcon_h1": {"mamba_d_ssm": 128},
    "gemma3n_text": {"num_kv_shared_layers": 0, "intermediate_size": 96},
    "gemma4_text": {"global_head_dim": 32},
    "gemma4_unified_text": {"global_head_dim": 32},
    "git": {"max_position_embeddings": 1024},  # its cache counts each position twice
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"], "full_attn_idxs": [1]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "longcat_flash": {"head_dim": 8, "zero_expert_num": 2, "num_layers": 1},
    "mamba2": {"num_heads": 8},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 512,
        "indexer_compress_ratio": 4,
    },
    "recurrent_gemma": {"num_hidden_layers": 3},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"], "local_attn_chunk_length": 24},
    "roc_bert": {"shape_vocab_size": 128, "pronunciation_vocab_size": 128},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"num_hidden_layers": 3, "layers_block_type": ["hybrid", "linear_attention", "hybrid"]},
    "zaya": {"num_experts_per_tok": 1},
}


def settings_of(kind: Any) -> dict[str, Any]:
    """The keywords that make a config of this class small."""
    full = kind()
    names = [field.name for field in dataclasses.fields(kind)]
    settings = {name: _SMALL[name] for name in names if name in _SMALL}
    for name in names:
        value = vars(full).get(name)
        if name in kind.sub_configs and value is not None:
            settings[name] = type(value)(**settings_of(type(value)))
        elif name.endswith(("_token_id", "_token_index")) and value is not None:
            is_small = isinstance(value, int) and value < _SMALL["vocab_size"]
            settings[name] = value if is_small else 100 + names.index(name) % 28
    if "kv_lora_rank" in names:  # latent attention has a key for each head, and its `head_dim` is the rotated part
        settings["num_key_value_heads"] = settings["num_attention_heads"]
        settings.pop("head_dim", None)
    return settings | _one_layer_of_each_kind(full, names) | _OWN.get(kind.model_type, {})


def _one_layer_of_each_kind(full: Any, names: list[str]) -> dict[str, Any]:
    depth = getattr(full, "num_hidden_layers", 0)
    lists = {name: value for name in names if isinstance(value := vars(full).get(name), list)}
    by_layer = {name: value for name, value in lists.items() if len(value) == depth and len(set(map(str, value))) < 5}
    if not by_layer:
        return {}
    kinds = list(zip(*by_layer.values(), strict=True))
    kept = sorted({0, 1, *map(kinds.index, kinds)} if len(set(kinds)) == 1 else set(map(kinds.index, kinds)))
    shorter = {name: [value[layer] for layer in kept] for name, value in by_layer.items()}
    return shorter | ({"num_hidden_layers": len(kept)} if "num_hidden_layers" in names else {})


def build(architecture: str, **changes: Any) -> Any:
    kind = getattr(transformers, architecture)
    return kind(kind.config_class(**settings_of(kind.config_class) | changes))


def __getattr__(architecture: str) -> Callable[[], Any]:
    if architecture.startswith("_"):
        raise AttributeError(architecture)
    return partial(build, architecture)
