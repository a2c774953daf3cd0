from unittest import mock

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.api import Failed
from jobrunner.stages.train import corpus, shards
from jobrunner.stages.train.settings import Params
from jobrunner.stages.train.windows import Windows

TOKENS = numpy.arange(0, 50_000, 50)


def shard(magic=20240520, version=1, dtype="<u2", tokens=TOKENS):
    return numpy.array([magic, version, len(tokens), *[0] * 253], "<i4").tobytes() + tokens.astype(dtype).tobytes()


def opened(ws, content, name="data.bin"):
    return shards.open_all([str(ws.write(name, content))])


@pytest.mark.parametrize(
    ("content", "name", "tokens", "vocab"),
    [
        (shard(), "gpt2.bin", TOKENS, 50_304),
        (shard(20240801, 7, "<u4", TOKENS * 2), "llama.bin", TOKENS * 2, 128_256),
        (TOKENS.astype("<u2").tobytes(), "nanogpt.bin", TOKENS, 50_304),
        ("é".encode() * 600, "text.txt", [195, 169] * 600, 256),
    ],
    ids=["gpt2", "llama", "nanogpt", "text"],
)
def test_each_format_is_mapped_not_read(ws, content, name, tokens, vocab):
    (found,) = opened(ws, content, name)
    assert found.tokens.tolist() == list(tokens) and isinstance(found.tokens.base, numpy.memmap)
    assert shards.vocabulary([found], None) == vocab


BAD = {
    "is empty": b"",
    "is cut short: its header promises 1,000 tokens": shard()[:-10],
    "ends inside its header": shard()[:500],
    "longer than it should be": shard() + b"\0\0",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 200001024\n",
    "wrong magic, 20240521": shard(magic=20240521),
    "header version 2": shard(version=2),
    "holds text, not tokens": b"<!DOCTYPE html><title>Sign in</title>\n",
    "its size is odd": TOKENS.astype("<u2").tobytes()[:-1],
    "holds no tokens": shard(tokens=TOKENS[:0]),
}


@pytest.mark.parametrize("named", BAD)
def test_a_bad_file_is_refused_with_its_cause(ws, named):
    with pytest.raises(Failed, match=named):
        opened(ws, BAD[named])


def test_tokens_are_not_taken_for_text(ws):
    with pytest.raises(Failed, match="must end in"):
        opened(ws, shard(), "shard.dat")


def test_tokens_must_fit_the_vocabulary(ws):
    assert shards.vocabulary(opened(ws, shard(tokens=TOKENS % 1024), "sp1024.bin"), 1024) == 1024
    with pytest.raises(Failed, match="token 49,950, beyond the vocabulary of 1,024"):
        shards.vocabulary(opened(ws, shard()), 1024)


def test_text_and_tokens_do_not_mix(ws):
    with pytest.raises(Failed, match="different kinds"):
        shards.vocabulary(opened(ws, shard()) + opened(ws, b"words", "a.txt"), None)


def every_token(windows):
    return set(windows.rows(range(len(windows))).flat)


@pytest.mark.parametrize("separate", [False, True])
def test_several_shards_are_trained_on_and_held_out_tokens_never_are(ws, separate):
    for index, name in enumerate(["train_0.bin", "train_1.bin", "val.bin"]):
        ws.write(name, shard(tokens=TOKENS + index))
    val_data = [str(ws.folder / "val.bin")] if separate else []
    loaded = corpus.load_corpus(
        Params(data=[str(ws.folder / "train_*.bin")], val_data=val_data, context=8), mock.Mock()
    )
    trained, held_out = every_token(loaded.training), every_token(loaded.held_out)
    assert {token % 50 for token in trained} == {0, 1} and not trained & held_out
    assert {token % 50 for token in held_out} == {2 if separate else 1}


@given(st.lists(st.integers(0, 60), min_size=1, max_size=4), st.integers(1, 9), st.integers(0, 5))
def test_an_epoch_holds_each_window_once_and_none_spans_two_shards(lengths, context, seed):
    windows = Windows([numpy.arange(length) + 1000 * index for index, length in enumerate(lengths)], context)
    rows = windows.shuffled(seed, len(windows), len(windows))
    assert len(rows) == sum(max(0, length - 1) // context for length in lengths)
    assert (numpy.diff(rows) == 1).all() and len(set(rows[:, 1:].flat)) == len(rows) * context
    assert (windows.shuffled(seed, 0, 2 * len(windows))[len(windows) :] == rows).all()
