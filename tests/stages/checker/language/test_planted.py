"""Each relation fails a model that is barely wrong, and passes sound ones and those that only have a limit."""

import copy
import sys

import pytest
import torch

from jobrunner.stages.checker.core.investigation import run_here
from jobrunner.stages.checker.core.results import Reproducer
from jobrunner.stages.checker.core.selection import Selection
from jobrunner.stages.checker.kernels.proving import exit_code_of
from jobrunner.stages.checker.language.relations import RELATIONS
from jobrunner.stages.scan import language_models
from jobrunner.testing import Report, check

transformers = pytest.importorskip("transformers")
planted = pytest.importorskip("support.planted_language_models")

MISTAKES = {
    "SeesOtherRows": ("rows", "other rows of the batch move its logits"),
    "SeesTheFuture": ("causality", "later tokens move its earlier logits"),
    "IgnoresTheMask": ("masked", "masked tokens move its logits"),
    "StepsAtPositionZero": ("cache", "off a full pass"),
    "MixesRowsInTheCache": ("cache", "when there are several rows"),
    "CountsThePadding": ("left_padding", "left padding moves"),
    "JoinsPackedSequences": ("packed", "packed into one row"),
    "ScalesSdpa": ("attention", "with SDPA"),
    "RoundsPositions": ("autocast", "output of model.rotary_emb"),
    "ForgetsABuffer": ("reload", "saving and loading"),
    "DrawsDropoutAnew": ("checkpointing", "activation checkpointing moves its gradients"),
    "AveragesRows": ("accumulation", "in parts moves its loss"),
    "IgnoresTheItemCount": ("accumulation", "`num_items_in_batch`"),
}


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    torch.manual_seed(0)
    for name in ("excepthook", "argv", "path"):  # a reproducer sets them
        monkeypatch.setattr(sys, name, copy.copy(getattr(sys, name)))


def test_every_relation_has_a_mistake():
    assert {relation for relation, _ in MISTAKES.values()} == set(RELATIONS)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_one_fault_with_a_reproducer(name):
    relation, words = MISTAKES[name]
    (fault,) = check(getattr(planted, name)(planted.config()), select=f"{relation}/*").faults
    assert fault.title.startswith(f"{name}: ") and words in fault.title
    assert exit_code_of(fault.reproducer) == 1
    fixed = fault.reproducer.script.replace(f"import {name} as", "import Sound as")
    assert exit_code_of(Reproducer(fixed)) == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sound_model_passes_every_relation_and_is_left_alone(dtype):
    model = planted.sound().to(dtype).train()
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    report = check(model)
    assert report.ok and not report.not_covered, report
    assert {name.partition("/")[0] for name in report.checks} == set(RELATIONS)
    assert ("cache/Sound/bf16" in report.checks) == (dtype == torch.bfloat16)
    assert model.training and all(torch.equal(weight, before[name]) for name, weight in model.state_dict().items())


def test_what_follows_from_a_fault_is_part_of_it():
    (fault,) = check(planted.ignores_the_mask(), select=["masked/*", "left_padding/*"]).faults
    assert fault.checks == ["left_padding/IgnoresTheMask/fp32", "masked/IgnoresTheMask/fp32"]


def test_decoding_crosses_a_window():
    config = planted.config(transformers.MistralConfig, sliding_window=40)
    assert check(transformers.MistralForCausalLM(config), select="cache/*").ok
    (fault,) = check(planted.WidensItsWindow(config), select="cache/*").faults
    assert fault.needs == ["the sequence is longer than its sliding_window of 40"]


def test_an_encoder_and_absolute_positions_are_limits_and_no_faults():
    encoder = check(transformers.BertLMHeadModel(planted.config(transformers.BertConfig)), select="*al*/*")
    assert not encoder.faults and "later tokens: its `is_decoder` makes it an encoder" in encoder.not_covered
    sizes = {"vocab_size": 64, "d_model": 16, "decoder_layers": 1, "encoder_layers": 1, "decoder_ffn_dim": 16}
    bart = check(transformers.BartForCausalLM(transformers.BartConfig(**sizes)), select=["left_padding/*", "masked/*"])
    assert bart.ok and any("positions are absolute" in gap for gap in bart.not_covered)


def test_only_a_router_with_a_capacity_may_mix_rows():
    report = check(planted.SeesOtherRows(planted.config(expert_capacity=4)), select=["rows/*", "reload/*"])
    assert report.ok and "other rows: tokens compete for its experts' `expert_capacity`" in report.not_covered


def test_a_failure_that_does_not_recur_is_neither_a_fault_nor_a_pass():
    report = check(planted.SlipsOnce(planted.config()), select="rows/*")
    assert not report.faults and "and not for others" in report.not_covered[0]


def test_a_model_that_shows_nothing_is_not_ok():
    model = planted.sound()
    model.lm_head.weight.data[0] = torch.nan
    assert check(model).status == "incomplete"


def scanned(model):
    investigation = language_models.investigation("model", lambda: model, device="cpu")
    investigation.findings.selection = Selection(("causality/*",))
    run_here(investigation)
    return Report("model", investigation.findings)


def test_nothing_of_a_scanned_model_but_its_architecture_is_told():
    model = planted.SeesTheFuture(planted.config(project="hush-hush", name_or_path="/private/run"))
    assert language_models.is_language_model(model) and not language_models.is_language_model(model.model)
    (fault,) = scanned(model).faults
    assert fault.title.startswith("model (SeesTheFuture): ") and fault.reproducer.tensors is None
    assert "hush" not in fault.reproducer.script and "private" not in fault.reproducer.script


def test_a_fault_that_needs_the_real_weights_says_so():
    model = planted.OnlyWithLargeWeights(planted.config())
    model.lm_head.weight.data *= 1e4
    report = scanned(model)
    assert (
        report.faults[0].reproducer is None and "seeded weights did not show it" in report.faults[0].why_no_reproducer
    )
