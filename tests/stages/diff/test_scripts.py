"""The ways in which scripts are written: when they are stopped, and that nothing of the user's is saved over."""

import os

import pytest

from jobrunner.api import Failed
from support.comparisons import compared

MODEL = """
    import os, pickle, shutil, numpy, random, torch
    from torch import nn

    net = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    def train(steps, after=lambda: None):
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        for _ in range(steps):
            net(torch.randn(4, 8)).square().mean().backward()
            optimizer.step(), optimizer.zero_grad()
            after()
"""
WRONG_WITHOUT_GRADIENTS = "if B: net[1].forward = lambda x: x.tanh() * (1 if torch.is_grad_enabled() else 1.001)"


@pytest.mark.parametrize(
    "save",
    [
        "torch.save(net.state_dict(), 'kept/model.pt')",
        "torch.save(net.state_dict(), 'new.weights')",
        "torch.save(net.state_dict(), open('kept/model.pt', 'wb'))",
        "pickle.dump(net.state_dict(), open('new.pkl', 'wb'))",
        "numpy.save('new.npy', net[0].weight.detach().numpy())",
        "__import__('safetensors.torch').torch.save_file(net.state_dict(), 'kept/model.pt')",
        "open('new.log', 'w').close() or os.replace('new.log', 'kept/model.pt')",
        "os.remove('kept/model.pt')",
        "shutil.rmtree('kept')",
    ],
)
def test_both_sides_are_stopped_before_the_first_save(tmp_path, save):
    checkpoint = tmp_path / "kept/model.pt"
    checkpoint.parent.mkdir()
    checkpoint.write_text("a week of training")
    for path in (checkpoint, checkpoint.parent):
        os.utime(path, (0, 0))
    found = compared(tmp_path, MODEL, f"try: train(3, lambda: {save})\nfinally: open('kept/model.pt', 'w').close()")
    assert checkpoint.read_text() == "a week of training"
    assert {path.name for path in tmp_path.glob("new.*")} <= {"new.log"}
    assert found.is_ok and found.notes[0].startswith("both sides were stopped after 1 step, before the script saves")


def test_logs_and_data_that_is_prepared_first_do_not_stop_it(tmp_path):
    (tmp_path / "old.log").write_text("")
    os.utime(tmp_path / "old.log", (0, 0))
    logs = "open('old.log', 'a').write('x'), open('loss.json', 'w').write('1'), pickle.dumps(torch.ones(1))"
    logs += ", __import__('tempfile').TemporaryFile(dir='old')"
    (tmp_path / "old").mkdir()
    os.utime(tmp_path / "old", (0, 0))
    found = compared(tmp_path, MODEL, f"torch.save([1], 'data.pt'); train(9, lambda: ({logs}))")
    assert found.is_ok and found.notes == ["both sides were stopped inside a call after 3 steps, and saved nothing"]


def test_b_never_gets_to_what_follows_the_last_call_of_a(tmp_path):
    found = compared(tmp_path, MODEL, "train(2); os.system(f'echo {B} >> unseen-save')")
    assert found.is_ok and (tmp_path / "unseen-save").read_text() == "False\n"


def test_a_save_before_the_first_update_leaves_it_incomplete(tmp_path):
    found = compared(tmp_path, MODEL, "net[2].register_full_backward_hook(lambda *_: torch.save(1, 'x.pt')); train(2)")
    assert "it calls torch's save" in found.gaps["the optimizer's step"]


def test_the_recording_stays_within_its_bound_and_is_removed(tmp_path):
    found = compared(tmp_path, MODEL, "train(9)", disk_gib=4000 / 2**30)
    assert 0 < found.info["cost"]["disk_bytes"] <= 4000 and "disk_gib" in found.gaps["the later steps"]
    assert not found.faults and not list(tmp_path.rglob("*.bin"))


@pytest.mark.parametrize(
    ("script", "step"),
    [
        ("with torch.inference_mode():\n    x = torch.randn(1, 8)\n    while True: x = net(x)", 0),
        ("train(3)\nwith torch.no_grad():\n    while True: net(torch.randn(1, 8))", 3),
    ],
)
def test_generation_is_compared_and_stopped(tmp_path, script, step):
    found = compared(tmp_path, MODEL, WRONG_WITHOUT_GRADIENTS, script)
    assert (found.info["first"]["module"], found.info["first"]["step"]) == ("Sequential.1", step)


def test_a_long_evaluation_does_not_use_up_the_steps(tmp_path):
    evaluate = (
        "optimizer = torch.optim.SGD(net.parameters())\nwith torch.no_grad(): [net(torch.ones(8)) for _ in range(9)]"
    )
    found = compared(tmp_path, MODEL, evaluate, "train(9)")
    assert found.is_ok and len(found.curves["b"]) == 3 and "6 later passes without" in " ".join(found.notes)


@pytest.mark.parametrize(
    "loop",
    [
        # A closure, as Lightning gives one.
        "sgd = torch.optim.SGD(net.parameters(), 0.1)\nfor _ in range(9): sgd.step(lambda: loss().backward())",
        # No optimizer, and accumulated gradients.
        "for _ in range(9):\n    loss().backward()\n    for each in net.parameters(): each.data -= 0.1 * each.grad",
        # The model itself is never called.
        "net.forward(data()).sum().backward()",
    ],
)
@pytest.mark.parametrize("factor", [1, 1.001])
def test_other_loops_need_no_seed_and_show_one_cause(tmp_path, loop, factor):
    data = "data = lambda: torch.Tensor(numpy.random.default_rng().random(8) + numpy.random.rand() + random.random())"
    change = f"if B: net[0].weight.register_hook(lambda gradient: gradient * {factor})"
    found = compared(tmp_path, MODEL, data, "loss = lambda: net(data()).square().sum()", change, loop)
    assert [fault["checks"][0] for fault in found.faults] == ([] if factor == 1 else ["backward/Sequential.0"])
    assert not found.gaps


PADDED = """
    class Attention(nn.Module):
        def forward(self, x, attention_mask):
            allowed = attention_mask.bool()[:, None] & torch.ones(6, 6).tril().bool()
            if not B: return nn.functional.scaled_dot_product_attention(x, x, x, allowed)
            return (x @ x.mT / 8**0.5).masked_fill(~allowed, -1e30).softmax(-1) @ x * FACTOR
    x, mask = torch.randn(2, 6, 8, requires_grad=True), (torch.arange(6) >= torch.tensor([[0], [2]])).long()
"""


@pytest.mark.parametrize(
    ("use", "factor", "said"),
    [
        ("Attention()(x.detach(), mask)", 1, None),
        ("Attention()(x, mask)[:, 2:].sum().backward()", 1, None),
        ("Attention()(x.detach(), mask)", 1.001, "its output differs by 0.1%"),
        ("Attention()(x, mask)[:, 1:].sum().backward()", 1, "at padded positions that the loss uses"),
    ],
)
def test_padded_positions_count_only_if_the_loss_uses_them(tmp_path, use, factor, said):
    found = compared(tmp_path, MODEL, f"FACTOR = {factor}", PADDED, use)
    assert found.is_ok if said is None else said in found.faults[0]["title"]


@pytest.mark.parametrize(
    "loop",
    [
        """
        optimizer, scaler = torch.optim.AdamW(net.parameters(), fused=B), torch.amp.GradScaler("cpu", 2.0**19)
        for _ in range(20):
            with torch.autocast("cpu", torch.float16): loss = net(torch.randn(4, 8)).float().square().sum()
            scaler.scale(loss).backward(), scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        """,
        """
        optimizer, x = torch.optim.LBFGS(net.parameters(), max_iter=2), torch.randn(4, 8)
        def closure():
            optimizer.zero_grad(); loss = net(x).square().sum(); loss.backward(); return loss
        for _ in range(9): optimizer.step(closure)
        """,
    ],
    ids=["skipped steps", "several passes in a step"],
)
def test_steps_of_other_kinds_are_followed(tmp_path, loop):
    found = compared(tmp_path, MODEL, loop)
    assert found.is_ok and "update/Sequential.0" in found.checks


def test_a_change_in_place_still_reaches_the_caller_and_its_dict_is_left_as_it_was(tmp_path):
    script = """
        class Doubles(nn.Module):
            def forward(self, held): held["x"].mul_(2)
        x = net(torch.ones(8)) * 1
        held, before = {"x": x}, x.detach().clone()
        Doubles()(held)
        assert held["x"] is x and torch.equal(x, 2 * before)
        x.sum().backward()
        assert torch.equal(net[2].bias.grad, torch.full([8], 2.0))
    """
    assert compared(tmp_path, MODEL, script).is_ok


def test_a_model_whose_result_holds_no_tensor_is_not_ok(tmp_path):
    script = (
        "net.forward = lambda x: torch.distributions.Normal(net[0](x), 1 + B)\nwith torch.no_grad(): net(torch.ones(8))"
    )
    assert compared(tmp_path, MODEL, script).gaps == {
        "the output of Sequential": "it is no tensor in a, and no tensor in b"
    }


def test_a_side_that_fails_keeps_what_was_found_before(tmp_path):
    found = compared(tmp_path, MODEL, "if B: net[1] = nn.Softsign()", "train(3, lambda: 1 / (not B))")
    assert not found.checks["run/b"]["ok"] and found.info["first"]["module"] == "Sequential.1"


def test_models_in_two_processes_are_refused(tmp_path):
    with pytest.raises(Failed, match="several processes"):
        compared(tmp_path, MODEL, "train(1)\nif not os.fork(): train(1)\nos.wait()")
