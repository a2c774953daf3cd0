"""Tiny models of transformers, each with one slight mistake."""

import torch
import transformers
from torch import nn

#: How wrong a planted mistake is.
SLIGHT = 1e-3
SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}


def config(kind=transformers.LlamaConfig, **changes):
    return kind(**SIZES | {"num_key_value_heads": 1, "max_position_embeddings": 320} | changes)


class Sound(transformers.LlamaForCausalLM):
    def forward(self, input_ids=None, attention_mask=None, position_ids=None, labels=None, **more):
        arguments = {"attention_mask": attention_mask, "position_ids": position_ids, "labels": labels, **more}
        embedded = self.before(self.model.embed_tokens(input_ids), arguments)
        return self.after(super().forward(**arguments | {"inputs_embeds": embedded}), arguments)

    def before(self, embedded, arguments):
        return embedded

    def after(self, output, arguments):
        return output


class SeesOtherRows(Sound):
    def before(self, embedded, arguments):
        return embedded + SLIGHT * (embedded.roll(1, 0) - embedded)


class SeesTheFuture(Sound):
    def before(self, embedded, arguments):
        return embedded + SLIGHT * embedded[:, -1:]


class IgnoresTheMask(Sound):
    def before(self, embedded, arguments):
        arguments["attention_mask"] = None
        return embedded


class StepsAtPositionZero(Sound):
    def before(self, embedded, arguments):
        if embedded.shape[1] == 1:
            arguments["position_ids"] = torch.zeros_like(arguments["position_ids"])
        return embedded


class MixesRowsInTheCache(Sound):
    def before(self, embedded, arguments):
        return embedded + SLIGHT * (embedded[:1] - embedded) if embedded.shape[1] == 1 else embedded


class CountsThePadding(Sound):
    def before(self, embedded, arguments):
        mask = arguments["attention_mask"]
        return embedded if mask is None else embedded + SLIGHT * (mask == 0).sum(1)[:, None, None] / 100


class JoinsPackedSequences(Sound):
    def before(self, embedded, arguments):
        if arguments["attention_mask"] is None and arguments.get("past_key_values") is None:
            arguments["attention_mask"] = torch.ones(embedded.shape[:2], dtype=torch.long)
        return embedded


class ScalesSdpa(Sound):
    def before(self, embedded, arguments):
        return embedded + SLIGHT / 100 * (self.config._attn_implementation == "sdpa")


class RoundsPositions(Sound):
    def before(self, embedded, arguments):
        if torch.is_autocast_enabled("cpu") and arguments["position_ids"] is None:
            arguments["position_ids"] = torch.arange(embedded.shape[1]).bfloat16().long()[None]
            arguments["attention_mask"] = torch.ones(embedded.shape[:2], dtype=torch.long)
        return embedded


class ForgetsABuffer(Sound):
    def __init__(self, config):
        super().__init__(config)
        self.shift = SLIGHT * torch.rand(config.hidden_size, device="cpu") / 10

    def before(self, embedded, arguments):
        return embedded + self.shift


class DrawsDropoutAnew(Sound):
    def __init__(self, config):
        config.attention_dropout = 0.1
        super().__init__(config)

    def gradient_checkpointing_enable(self):
        super().gradient_checkpointing_enable({"use_reentrant": False, "preserve_rng_state": False})


class AveragesRows(Sound):
    def after(self, output, arguments):
        if (labels := arguments["labels"]) is not None and "num_items_in_batch" not in arguments:
            rows = zip(output.logits[:, :-1], labels[:, 1:], strict=True)
            output.loss = torch.stack([nn.functional.cross_entropy(*row) for row in rows]).mean()
        return output


class IgnoresTheItemCount(Sound):
    def before(self, embedded, arguments):
        arguments.pop("num_items_in_batch", None)
        return embedded


class WidensItsWindow(transformers.MistralForCausalLM):
    """Only a full pass sees one token too many."""

    def forward(self, input_ids=None, attention_mask=None, position_ids=None, past_key_values=None, **more):
        window = self.config.sliding_window
        self.config.sliding_window += past_key_values is None and not more.get("use_cache")
        try:
            arguments = {"position_ids": position_ids, "past_key_values": past_key_values, **more}
            return super().forward(input_ids=input_ids, attention_mask=attention_mask, **arguments)
        finally:
            self.config.sliding_window = window


class SlipsOnce(Sound):
    def before(self, embedded, arguments):
        self.calls = getattr(self, "calls", 0) + 1
        return embedded + SLIGHT * (self.calls == 5) * embedded[:, -1:]


class OnlyWithLargeWeights(Sound):
    def before(self, embedded, arguments):
        return embedded + (self.lm_head.weight.max() > 100) * embedded[:, -1:]


def sound():
    return Sound(config())


def ignores_the_mask():
    return IgnoresTheMask(config())
