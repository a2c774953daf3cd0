"""Faults of transformers 5.17.0, on small models with random weights."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from harness import Verdict, compare, compare_unless_refused, main, must_not_raise
from torch import Tensor

transformers.logging.set_verbosity_error()

SMALL = {"vocab_size": 99, "hidden_size": 64, "num_attention_heads": 4, "initializer_range": 0.2, "is_decoder": True}
LAYERS = {"num_hidden_layers": 2, "intermediate_size": 64}
DECODER = {"decoder_layers": 2, "encoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 64}


def small(architecture: str, **settings: Any) -> Any:
    kind = getattr(transformers, architecture)
    return kind(kind.config_class(**SMALL | settings)).eval()


def tokens(rows: int = 1, length: int = 12) -> Tensor:
    return torch.randint(5, 90, (rows, length))


def of_each(architectures: str, fault: Callable[[str], Verdict]) -> Verdict:
    verdicts = {name: fault(name) for name in architectures.split()}
    came = [f"{name}: {each.came}{'' if each.is_present else ' (fixed)'}" for name, each in verdicts.items()]
    is_present = any(each.is_present for each in verdicts.values())
    return Verdict(is_present, next(iter(verdicts.values())).expected, "\n            ".join(came))


def generated(model: Any, prompt: Tensor, steps: int = 6, **arguments: Any) -> Any:
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True, "eos_token_id": None}
    return model.generate(prompt, max_new_tokens=steps, **options, **arguments)


def later_tokens(model: Any) -> Verdict:
    one = tokens()
    other = torch.cat([one[:, :3], tokens()[:, 3:]], 1)
    return compare(model(other).logits[:, :3], model(one).logits[:, :3], "the same first logits before other tokens")


def masked_tokens(model: Any) -> Verdict:
    one, mask = tokens(), (torch.arange(12) >= 5).long()[None]
    logits = [model(each, attention_mask=mask).logits[:, 5:] for each in (one, one.where(mask == 1, tokens()))]
    return compare(logits[0], logits[1], "the same logits after other masked tokens")


def cache(model: Any, prompt: Tensor, steps: int = 6) -> Verdict:
    result = generated(model, prompt, steps, attention_mask=torch.ones_like(prompt))
    whole = model(result.sequences, attention_mask=torch.ones_like(result.sequences), use_cache=False).logits
    return compare(torch.stack(result.logits, 1), whole[:, prompt.shape[1] - 1 : -1], "the logits of a full pass")


def under_autocast(model: Any, given: Tensor, **arguments: Any) -> Any:
    with torch.autocast(given.device.type, torch.bfloat16), torch.no_grad():
        return model(given, **arguments)


def decoders_look_ahead() -> Verdict:
    """BigBird, Megatron-BERT, RemBERT and RoFormer see later tokens, although `is_decoder` is set. Off by 60 to 85 %.
    Gone in 5.27.1.
    """
    architectures = "BigBirdForCausalLM MegatronBertForCausalLM RemBertForCausalLM RoFormerForCausalLM"
    return of_each(architectures, lambda name: later_tokens(small(name, **LAYERS, sep_token_id=2)))


def doge_looks_ahead() -> Verdict:
    """Doge with SDPA sees later tokens, unless some token is masked. Off by 130 %. Gone in 5.27.1."""
    return later_tokens(small("DogeForCausalLM", **LAYERS))


def prophetnet_looks_ahead() -> Verdict:
    """ProphetNet's logits depend on later tokens. Off by 63 %."""
    kind = transformers.ProphetNetForCausalLM
    sizes = {"num_decoder_layers": 2, "num_decoder_attention_heads": 4, "decoder_ffn_dim": 64}
    return later_tokens(kind(kind.config_class(vocab_size=99, hidden_size=64, init_std=0.4, **sizes)).eval())


def moshi(**settings: Any) -> Any:
    return small("MoshiForCausalLM", num_hidden_layers=2, ffn_dim=64, **settings)


def moshi_eager_looks_ahead() -> Verdict:
    """Given no mask, Moshi builds none, so eager attention sees later tokens. Off by 130 %. Gone in 5.27.1."""
    return later_tokens(moshi(attn_implementation="eager"))


def moshi_packed() -> Verdict:
    """Moshi builds no mask unless it is given one, so its packed sequences see each other. Off by 110 %. Gone in
    5.27.1.
    """
    model, row = moshi(), tokens()
    packed = model(row, position_ids=torch.arange(6).repeat(2)[None], use_cache=False).logits[:, 6:]
    return compare(packed, model(row[:, 6:]).logits, "the logits of the second sequence alone")


def moshi_window() -> Verdict:
    """Moshi's cache keeps to the sliding window, and a full pass does not. Off by 72 %."""
    return cache(moshi(sliding_window=8), tokens(length=6), steps=10)


def sdpa_ignores_softcap() -> Verdict:
    """SDPA leaves out the soft cap on the scores of Gemma 2 and VaultGemma. Off by 32 to 47 % at a cap of 2. Gone in
    5.27.1. The cap is low here, as a trained model's scores are high.
    """

    def against_eager(name: str) -> Verdict:
        given, settings = tokens(), {"head_dim": 16, "query_pre_attn_scalar": 16, "attn_logit_softcapping": 2.0}

        def logits(attention: str) -> Tensor:
            torch.manual_seed(0)
            return small(name, **LAYERS, **settings, attn_implementation=attention)(given).logits

        return compare_unless_refused(lambda: logits("sdpa"), logits("eager"), "the logits of eager attention")

    return of_each("Gemma2ForCausalLM VaultGemmaForCausalLM", against_eager)


def roberta_cache() -> Verdict:
    """`generate` counts positions from 0, and a full pass from after the padding token, in RoBERTa, CamemBERT,
    Data2Vec, RoBERTa-PreLayerNorm, XLM-RoBERTa, its XL and X-MOD. Off by 33 to 95 %.
    """
    architectures = """CamembertForCausalLM Data2VecTextForCausalLM RobertaForCausalLM RobertaPreLayerNormForCausalLM
        XLMRobertaForCausalLM XLMRobertaXLForCausalLM XmodForCausalLM"""
    return of_each(architectures, lambda name: cache(small(name, **LAYERS, default_language="en_XX"), tokens()))


def git() -> Any:
    return small("GitForCausalLM", **LAYERS, vision_config={"hidden_size": 24, **LAYERS})


def git_cache() -> Verdict:
    """Without an image, GIT's steps of decoding add the length of the cache to their position again. Off by 79 %. Gone
    in 5.27.1.
    """
    return cache(git(), tokens())


def git_loss() -> Verdict:
    """Without an image, GIT's loss raises."""
    given = tokens()
    return must_not_raise(lambda: git()(given, labels=given), ValueError)


def rwkv_cache() -> Verdict:
    """RWKV's cache is wrong for several rows, and right for one. Off by 92 %."""
    return cache(small("RwkvForCausalLM", **LAYERS), tokens(rows=3))


def recurrent_gemma() -> Any:
    return small("RecurrentGemmaForCausalLM", num_hidden_layers=3, intermediate_size=64, w_init_variance_scale=4.0)


def recurrent_gemma_mask() -> Verdict:
    """Masked tokens move RecurrentGemma's logits. Off by 10 %."""
    return masked_tokens(recurrent_gemma())


def recurrent_gemma_short_prompt() -> Verdict:
    """From a prompt of one token, RecurrentGemma continues from the previous call's state. Off by 12 %."""
    model = recurrent_gemma()
    generated(model, tokens())
    return cache(model, tokens(length=1), steps=3)


def deepseek_v4_mask() -> Verdict:
    """Masked tokens move DeepSeek-V4's logits. Off by 15 %. Gone in 5.27.1."""
    sizes = {"head_dim": 16, "q_lora_rank": 16, "o_lora_rank": 16, "o_groups": 2, "index_head_dim": 16}
    experts = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    return masked_tokens(small("DeepseekV4ForCausalLM", num_hidden_layers=4, **sizes, **experts))


def xlstm_mask() -> Verdict:
    """xLSTM takes a mask without a word, and ignores it. Off by 73 %."""
    return masked_tokens(small("xLSTMForCausalLM", hidden_size=128, num_hidden_layers=2, num_heads=4))


def reformer_left_padding() -> Verdict:
    """Reformer's `generate` drops the mask. Off by 58 %."""
    model, prompt = small("ReformerModelWithLMHead", attn_layers=["local"], axial_pos_embds=False), tokens()
    mask = (torch.arange(12) >= 5).long()[None]
    first = [generated(model, each, 1, attention_mask=mask).logits[0] for each in (prompt, prompt * mask)]
    return compare(first[0], first[1], "the same logits from generate after other masked tokens")


def item_count_ignored() -> Verdict:
    """BART's decoder, ten of its relatives, CPM-Ant, ProphetNet, XLM and XLNet take `num_items_in_batch` and ignore it.
    With 4 steps of accumulation, the Trainer then gave BART 4 times the loss and the gradient. Off by 100 % for two
    parts. The Trainer passes `num_items_in_batch` to a `forward` with **kwargs, and then does not divide the loss.
    """
    own: dict[str, dict[str, Any]] = {
        "CpmAntForCausalLM": {"num_hidden_layers": 1, "dim_ff": 64},
        "ProphetNetForCausalLM": {"num_decoder_layers": 1},
        "XLMWithLMHeadModel": {"n_layers": 1},
        "XLNetLMHeadModel": {"n_layer": 1, "d_model": 64, "n_head": 4},
    }

    def halved(name: str) -> Verdict:
        model, given = small(name, **own.get(name, DECODER), pad_token_id=0), tokens()
        if not getattr(model, "accepts_loss_kwargs", True):
            return Verdict(False, "half the loss for twice the items", "it says that it takes no count")
        once, twice = (model(given, labels=given, num_items_in_batch=torch.tensor(count)).loss for count in (12, 24))
        return compare(twice, once / 2, "half the loss for twice the items")

    bart_and_kin = "Bart BigBirdPegasus Blenderbot BlenderbotSmall MBart Marian Mvp PLBart Pegasus TrOCR Whisper"
    return of_each(" ".join([*(f"{name}ForCausalLM" for name in bart_and_kin.split()), *own]), halved)


def roformer_checkpointing() -> Verdict:
    """RoFormer raises under activation checkpointing, as it keeps its cache."""
    model, given = small("RoFormerForCausalLM", **LAYERS).train(), tokens()
    model.gradient_checkpointing_enable()
    return must_not_raise(lambda: model(given, labels=given).loss.backward(), RuntimeError)


def bloom_autocast() -> Verdict:
    """Under autocast, BLOOM adds ALiBi to its scores in bf16, which spoils the attention weights at 2,048 positions.
    Off by 44 %.
    """
    model, given = small("BloomForCausalLM", n_layer=1, initializer_range=0.02), tokens(length=2048)
    exact = model(given, output_attentions=True).attentions[0][:, :, -16:]
    mixed = under_autocast(model, given, output_attentions=True).attentions[0][:, :, -16:]
    return compare(mixed, exact, "the attention weights of fp32")


def dbrx_autocast() -> Verdict:
    """DBRX raises under autocast, on a CPU."""
    attention = {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}
    model = small("DbrxForCausalLM", d_model=64, n_layers=1, attn_config=attention, ffn_config={"ffn_hidden_size": 64})
    return must_not_raise(lambda: under_autocast(model, tokens()), RuntimeError)


def xmod_autocast() -> Verdict:
    """X-MOD raises under autocast."""
    model = small("XmodForCausalLM", **LAYERS, default_language="en_XX")
    return must_not_raise(lambda: under_autocast(model, tokens()), RuntimeError)


def inkling_autocast() -> Verdict:
    """Inkling raises under autocast, on a GPU."""
    heads = {"num_key_value_heads": 2, "head_dim": 16}
    heads |= {f"swa_{name}": size for name, size in heads.items()} | {"swa_num_attention_heads": 4}
    experts = {"moe_intermediate_size": 32, "n_routed_experts": 4, "num_experts_per_tok": 2}
    model = small("InklingForCausalLM", **LAYERS, **heads, **experts, layer_types=["hybrid_sliding", "hybrid"])
    return must_not_raise(lambda: under_autocast(model, tokens(), use_cache=False), RuntimeError)


def xlnet_autocast() -> Verdict:
    """Under autocast on a GPU, XLNet computes its angles in bf16, which spoils its table of 2,048 positions. Off by 46
    %.
    """
    config = transformers.XLNetConfig(vocab_size=99, d_model=64, n_layer=1, n_head=4, d_inner=64)
    table = transformers.XLNetModel(config).relative_positional_encoding
    with torch.autocast(torch.get_default_device().type, torch.bfloat16):
        mixed = table(2048, 2048)
    return compare(mixed, table(2048, 2048), "the table of positions of fp32")


if __name__ == "__main__":
    main(
        [
            decoders_look_ahead,
            doge_looks_ahead,
            prophetnet_looks_ahead,
            moshi_eager_looks_ahead,
            moshi_packed,
            moshi_window,
            sdpa_ignores_softcap,
            roberta_cache,
            git_cache,
            git_loss,
            rwkv_cache,
            recurrent_gemma_mask,
            recurrent_gemma_short_prompt,
            deepseek_v4_mask,
            xlstm_mask,
            reformer_left_padding,
            item_count_ignored,
            roformer_checkpointing,
            bloom_autocast,
            dbrx_autocast,
            xmod_autocast,
            inkling_autocast,
            xlnet_autocast,
        ],
        devices=["cpu", "cuda"],
    )
