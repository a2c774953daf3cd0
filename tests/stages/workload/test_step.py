import math
import re

import pytest
import torch

from jobrunner.api import Failed
from jobrunner.stages.checker.optimizers.subject import parameter_names
from jobrunner.stages.memory.assemble import assemble
from jobrunner.stages.memory.settings import Params, Variant
from jobrunner.stages.workload import build
from jobrunner.stages.workload.learner import Learner
from jobrunner.stages.workload.settings import GPT2_VOCAB, Method, Model, Workload
from support.training_jobs import PLANTED

TINY = Workload(model=Model(layers=2, width=32, heads=2), context=8, options={"weight_decay": 0.1})


@pytest.fixture
def learner():
    return Learner(build.new_model(TINY, 64, 0, "cpu"), TINY, Method(), "cpu")


@pytest.fixture
def tokens():
    return torch.randint(64, (4, 9), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("workload", "millions"),
    [(Workload(), 30.06), (Workload(model=Model(layers=12, width=768, heads=12), context=1024), 124.48)],
)
def test_the_gpt_has_the_size_it_is_known_by(workload, millions):
    model = build.new_model(workload, GPT2_VOCAB, 0, "meta")
    assert round(sum(weight.numel() for weight in model.parameters()) / 1e6, 2) == millions


def test_the_gpt_starts_ignorant_and_cannot_see_ahead(learner, tokens):
    inputs, targets = tokens[:, :-1].clone(), tokens[:, 1:].clone()
    targets[:, 4:] = -100  # ignored by the loss
    before = learner.loss((inputs, targets)).item()
    inputs[:, 4:] = 0
    assert learner.loss((inputs, targets)).item() == before == pytest.approx(math.log(64), abs=0.1)


def test_accumulated_gradients_are_those_of_the_whole_batch(learner, tokens):
    loss = learner.backward([(tokens[:, :-1], tokens[:, 1:])])
    whole = learner.gradients()
    learner.drop_gradients()
    torch.testing.assert_close(learner.backward([(part[:, :-1], part[:, 1:]) for part in tokens.split(2)]), loss)
    torch.testing.assert_close(learner.gradients(), whole)


def test_clipping_reports_the_norm_before_it(learner, tokens):
    learner.backward([(tokens[:, :-1], tokens[:, 1:])])
    assert learner.clip(None) == learner.clip(0.01) > 0.01
    assert learner.clip(None).item() == pytest.approx(0.01, rel=1e-3)


def test_only_matrices_decay(learner):
    learner.attach_optimizer()
    groups = learner.optimizer.param_groups
    assert {(each.dim(), group["weight_decay"]) for group in groups for each in group["params"]} == {(2, 0.1), (1, 0)}


def test_what_muon_refuses_goes_to_adamw_and_the_reader_is_told(learner, tokens):
    learner.method = Method("torch.optim:Muon")
    assert "takes only matrices" in learner.attach_optimizer()
    before = [weight.detach().clone() for weight in learner.weights]
    learner.backward([(tokens[:, :-1], tokens[:, 1:])])
    learner.update()
    assert not any(map(torch.equal, before, learner.weights))
    learner.optimizer.load_state_dict(learner.optimizer.state_dict())


def test_a_bad_option_is_not_taken_for_a_refused_shape(learner):
    learner.method = Method(options={"eps": -1})
    with pytest.raises(ValueError, match="epsilon"):
        learner.attach_optimizer()


def test_a_factory_may_split_the_parameters_by_name(learner):
    learner.method = Method(f"{PLANTED}:by_name")
    assert "by_name ignores the parameter groups" in learner.attach_optimizer()
    muon, _ = learner.optimizer.parts
    assert len(muon.param_groups[0]["params"]) == 8  # four matrices in each block, and no embedding


def test_a_schedule_free_optimizer_steps_in_train_mode_and_is_scored_in_eval_mode(learner):
    learner.method = Method(f"{PLANTED}:WithModes")
    learner.attach_optimizer()
    with learner.final_weights():
        assert learner.optimizer.modes == ["train", "eval"]
    assert learner.optimizer.modes[-1] == "train"


def test_a_model_that_returns_logits_is_told_so(learner, tokens):
    learner.forward = lambda inputs, targets: torch.zeros(4, 8, 64)
    with pytest.raises(Failed, match="must return the loss"):
        learner.loss((tokens, tokens))


def test_a_model_that_takes_no_targets_is_told_so_but_its_own_type_error_stands(learner, tokens):
    learner.model.forward = lambda tokens: None
    with pytest.raises(Failed, match=r"needs a forward\(inputs, targets\).* not forward\(tokens\)"):
        learner.loss((tokens, tokens), eager=True)
    learner.model.forward = lambda inputs, targets: len(None)
    with pytest.raises(TypeError, match="has no len"):
        learner.loss((tokens, tokens), eager=True)


def test_meta_init_gives_real_weights():
    model = assemble(Params(model=TINY.model), Variant(meta_init=True, activation_checkpointing=True), "cpu")
    assert model.tokens.weight.std().item() == pytest.approx(0.02, rel=0.05) and model.norm.weight.eq(1).all()


def test_meta_init_names_a_weight_that_nothing_sets():
    with pytest.raises(Failed, match="left scale uninitialised"):
        assemble(Params(model=Model(factory=f"{PLANTED}:half_initialised")), Variant(meta_init=True), "cpu")


def test_only_the_kernels_of_later_steps_are_tuned(monkeypatch):
    tuner_module = pytest.importorskip("triton.runtime.autotuner")
    offered = []
    monkeypatch.setattr(tuner_module.Autotuner, "run", lambda tuner: offered.append(len(tuner.configs)))
    tuner = tuner_module.Autotuner.__new__(tuner_module.Autotuner)
    tuner.configs, tuner.arg_names = [tuner_module.Config({"BLOCK": size}) for size in (32, 64)], []
    tuner.fn, tuner.prune_configs = print, lambda _: tuner.configs
    learner = Learner(torch.nn.Linear(2, 2), Workload(), Method(), "cpu")
    learner.attach_optimizer()
    learner.optimize = lambda: tuner.run()
    learner.update()
    learner.update()
    with learner.final_weights():
        tuner.run()
    assert offered == [1, 2, 1]


LLAMA = Workload(model=Model(family="llama", layers=2, width=48, heads=4), context=8)


def test_the_llama_has_the_names_and_the_loss_of_transformers(tokens):
    from transformers import LlamaConfig, LlamaForCausalLM

    ours = build.new_model(LLAMA, 64, 0, "cpu")
    for weight in ours.parameters():
        torch.nn.init.normal_(weight, std=0.3)  # so large that positions matter
    sizes = {"hidden_size": 48, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    theirs = LlamaForCausalLM(LlamaConfig(vocab_size=64, rms_norm_eps=1e-5, **sizes))
    weights = ours.state_dict()
    theirs.lm_head.load_state_dict({"weight": weights.pop("lm_head.weight")})
    theirs.model.load_state_dict(weights)
    torch.testing.assert_close(ours(tokens[:, :-1], tokens[:, 1:]), theirs(tokens, labels=tokens).loss)


def test_names_are_the_same_under_checkpointing_and_in_the_checker():
    plain = build.new_model(LLAMA, 64, 0, "cpu")
    wrapped = assemble(Params(model=LLAMA.model), Variant(meta_init=True, activation_checkpointing=True), "cpu")
    names = list(build.parameter_names(wrapped).values())
    assert names == [name for name, _ in plain.named_parameters()]
    checked = parameter_names([(4, 4), (4,), (4, 4), (4, 4), (4, 4), (4,)])
    assert {re.sub(r"\d+", "0", name) for name in checked} < set(names)


def test_a_class_that_is_given_the_groups_is_not_said_to_ignore_them(learner):
    assert learner.attach_optimizer() is None
