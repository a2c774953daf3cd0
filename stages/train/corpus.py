"""A job's data files, split into what is trained on and what is held out."""

from dataclasses import dataclass

import numpy

from jobrunner.api import Context, Failed
from jobrunner.base import digests

from ..workload.settings import GPT2_VOCAB
from . import shards
from .settings import Params
from .windows import Windows

# Without `val_data`, at most this share of the last shard is held out.
_HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Corpus:
    """`training` is None when the job has its own batch source, and `held_out` when that supplies both."""

    training: Windows | None
    held_out: Windows | None
    vocab: int
    digest: str


def _facts(opened: list[shards.Shard]) -> dict[str, object]:
    hashes = [shard.sha256 for shard in opened]
    return {
        "source": ", ".join(shard.source for shard in opened),
        "sha256": ", ".join(hashes),
        "tokens": sum(len(shard.tokens) for shard in opened),
    }


def _windows(key: str, tokens: list[numpy.ndarray], params: Params) -> Windows:
    windows = Windows(tokens, params.context)
    if not len(windows):
        raise Failed(f"too little data: {key} has no run of {params.context + 1:,} tokens, one more than `context`")
    return windows


def load_corpus(params: Params, ctx: Context) -> Corpus:
    training, validation = shards.open_all(params.data), shards.open_all(params.val_data)
    every = training + validation
    vocab = params.model.vocab or GPT2_VOCAB
    if every:
        vocab = shards.vocabulary(every, params.model.vocab)
    ctx.info("data", _facts(training) if training else {"source": params.batches, "sha256": None})
    trained_on = {shard.sha256 for shard in training}
    for shard in validation:
        if shard.sha256 in trained_on:
            raise Failed(f"{shard.source} is in both `data` and `val_data`, so nothing would be held out")
    tokens = [shard.tokens for shard in training]
    held_out = None
    if validation:
        ctx.info("val_data", _facts(validation))
        held_out = _windows("`val_data`", [shard.tokens for shard in validation], params)
    elif training:
        wanted = max(params.val_tokens, params.context * (2 if params.has_sweep else 1)) + 1
        cut = len(tokens[-1]) - min(wanted, int(_HELD_OUT_SHARE * len(tokens[-1])))
        held_out = _windows(f"the last tenth of {training[-1].source}", [tokens[-1][cut:]], params)
        tokens[-1] = tokens[-1][:cut]
    windows = _windows("`data`", tokens, params) if training else None
    if params.has_sweep and held_out and len(held_out) < 2:
        raise Failed("too little data: a list of rates needs two held-out sequences, one to choose and one to judge")

    if training and training[0].is_text:
        what = "CPython's pydoc topics" if params.data == [shards.PYDOC] else "text"
        ctx.note(f"trained on {what} as bytes: this is not FineWeb, and its losses compare with no published ones")
    epochs = params.steps * params.accumulate * params.batch / len(windows) if windows else 0
    if epochs > 1:
        ctx.note(f"{params.steps:,} steps go through the training data {epochs:.1f} times")
    return Corpus(windows, held_out, vocab, digests.of_value([shard.sha256 for shard in every]))
