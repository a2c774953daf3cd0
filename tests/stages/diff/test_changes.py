"""In each phase, a slight change is the one fault, at its module, and a sound rewrite is none."""

import pytest

from support.comparisons import compared

MODEL = """
    import torch, torch.nn.functional as F
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rates", 100 ** -torch.linspace(0, 1, 32))
        def forward(self, x):
            angles = torch.arange(x.shape[1])[:, None] * self.rates
            return self.round(angles).cos().to(x.dtype)
        def round(self, angles): return angles

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.q, self.k, self.out = nn.LayerNorm(32), *(nn.Linear(32, 32) for _ in range(3))
            self.act, self.drop = nn.SiLU(), nn.Dropout(0.1)
        def project(self, x): return self.q(x), self.k(x)
        def attend(self, q, k): return (q @ k.mT / 32**0.5).softmax(-1) @ k
        def forward(self, x): return x + self.drop(self.out(self.act(self.attend(*self.project(self.norm(x))))))

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.table = nn.Embedding(50, 32), Table()
            self.blocks, self.head = nn.Sequential(*(Block() for _ in range(3))), nn.Linear(32, 50)
        def forward(self, tokens):
            x = self.embed(tokens)
            return self.head(self.blocks(x + self.table(x)))

    net, clip, batch = Net(), 0.1, lambda: torch.randint(50, (4, 16))
    loss_of = lambda logits, tokens: F.cross_entropy(logits.flatten(0, 1).float(), tokens.flatten())
    optimizers = lambda: [torch.optim.AdamW(net.parameters(), 1e-2)]
    def scaled(module, by): module.register_forward_hook(lambda _, __, y: y * by)
"""
BF16 = "for weight in net.parameters(): weight.data = weight.data.bfloat16()"
TRAIN = """
    stepping = optimizers()
    for step in range(4):
        tokens = batch()
        loss_of(net(tokens), tokens).backward()
        nn.utils.clip_grad_norm_(net.parameters(), clip)
        for optimizer in stepping: optimizer.step()
        net.zero_grad()
"""
SDPA = "Block.attend = lambda _, q, k: F.scaled_dot_product_attention(q, k, k)"
FUSED = """
for block in net.blocks:
    block.qk = nn.utils.skip_init(nn.Linear, 32, 64)
    block.qk.weight.data = torch.cat([block.q.weight.data, block.k.weight.data])
    block.qk.bias.data = torch.cat([block.q.bias.data, block.k.bias.data])
    del block.q, block.k
Block.project = lambda block, x: block.qk(x).chunk(2, -1)
"""
CHECKPOINTED = "plain = Block.forward; Block.forward = lambda block, x: checkpoint(plain, block, x, use_reentrant={})"
COMPILED = "net = torch.compile(net, backend='aot_eager')"


def diff(folder, change, both="", side="B", steps=2):
    return compared(folder, MODEL, both, f"if {side}: exec({change!r})", TRAIN, steps=steps)


@pytest.mark.parametrize(
    ("change", "both", "phase", "module"),
    [
        ("batch = lambda: torch.randint(50, (4, 16)).index_fill(1, torch.tensor([3]), 0)", "", "input", "script"),
        ("batch = lambda: torch.randint(50, (2, 16))", "", "input", "script"),
        ("net = Net()", "torch.manual_seed(1); tokens = batch(); batch = lambda: tokens", "weights", "Net.embed"),
        ("net = Net(); net.head.weight.data *= 1.3", "", "weights", "Net.head"),
        ("net.blocks[1].q.weight.data *= 1.0001", "", "weights", "Net.blocks.1.q"),
        ("scaled(net.blocks[1].act, 1.0001)", "", "forward", "Net.blocks.1.act"),
        (f"{SDPA}; scaled(net.blocks[1].act, 1.03)", BF16, "forward", "Net.blocks.1.act"),
        ("net.blocks[2].attend = lambda q, k: (q @ k.mT / 5.65).softmax(-1) @ k", "", "forward", "Net.blocks.2"),
        (
            "loose.forward = lambda x, number: x * (1.001 if number == 2 else 1)",
            "loose = nn.Identity(); loose.forward = lambda x, number: x\n"
            "for number, block in enumerate(net.blocks): block.act.forward = lambda x, n=number: loose(x, n)",
            "forward",
            "Net.blocks.2.act.Identity",
        ),
        ("net.blocks[0].drop.p = 0.11", "", "forward", "Net.blocks.0.drop"),
        ("plain = loss_of; loss_of = lambda *both: 1.0001 * plain(*both)", "", "forward", "script"),
        (f"{FUSED}\nscaled(net.blocks[1].qk, 1.001)", "", "forward", "Net.blocks.1"),
        (f"{CHECKPOINTED.format(True)}; scaled(net.blocks[2].out, 1.001)", "", "forward", "Net.blocks.2.out"),
        (f"scaled(net.blocks[1].act, 1.01); {COMPILED}", "", "forward", "Net"),
        (f"{SDPA}; scaled(net.blocks[1].drop, 1.025); {COMPILED}", BF16, "backward", "Net"),
        ("scaled(net.blocks[1].act, 1.01); net.blocks[1].compile(backend='eager')", "", "forward", "Net.blocks.1"),
        ("net.blocks[1].act.forward = lambda x: x * x.sigmoid().detach()", "", "backward", "Net.blocks.1.act"),
        ("net.blocks[1].norm.register_forward_hook(lambda _, __, y: y.detach())", "", "backward", "Net.blocks.1.norm"),
        ("net.head.bias.register_hook(lambda gradient: 1.001 * gradient)", "", "backward", "Net.head"),
        ("net.embed.requires_grad_(False)", BF16, "backward", "Net.embed"),
        ("clip = 0.1001", "", "update", "script"),
        (
            "optimizers = lambda: [torch.optim.AdamW(net.parameters(), 1e-2, weight_decay=0)]",
            BF16,
            "update",
            "Net.embed",
        ),
        ("optimizers = lambda: [torch.optim.Adam(net.parameters(), 1.05e-2)]", BF16, "update", "Net.blocks.0.norm"),
        ("optimizers = lambda: [torch.optim.AdamW([*net.parameters()][:-1], 1e-2)]", BF16, "update", "Net.head"),
    ],
)
def test_a_slight_change_is_the_one_fault_and_is_named(tmp_path, change, both, phase, module):
    found = diff(tmp_path, change, both)
    assert len(found.faults) == 1, [fault["title"] for fault in found.faults]
    assert (found.info["first"]["phase"], found.info["first"]["module"]) == (phase, module)
    assert {name for name, check in found.checks.items() if not check["ok"]} == set(found.faults[0]["checks"])


@pytest.mark.parametrize(
    ("change", "both", "side"),
    [
        (SDPA, BF16, "B"),
        (SDPA, BF16, "not B"),
        (SDPA, "", "B"),
        (BF16, "", "B"),
        ("net = Net()", "", "B"),
        (FUSED, "", "B"),
        (FUSED, "", "not B"),
        (CHECKPOINTED.format(False), "", "B"),
        (CHECKPOINTED.format(True), "", "not B"),
        (COMPILED, "", "not B"),
        (f"{SDPA}; {COMPILED}", BF16, "B"),
        ("net.blocks.insert(1, nn.Identity()); net = nn.Sequential(net)", "", "B"),
        (
            "net.head.forward = lambda x: torch.cat([F.linear(y, net.head.weight, net.head.bias) for y in x.chunk(2)])",
            "",
            "B",
        ),
        ("optimizers = lambda: [torch.optim.AdamW([each], 1e-2, fused=True) for each in net.parameters()]", BF16, "B"),
        (
            "for block in net.blocks: scaled(block.act, 2); block.out.register_forward_pre_hook(lambda _, x: x[0] / 2)",
            "",
            "B",
        ),
    ],
)
def test_a_sound_rewrite_is_no_fault(tmp_path, change, both, side):
    found = diff(tmp_path, change, both, side)
    assert found.is_ok, ([fault["title"] for fault in found.faults], found.gaps)
    assert {name.partition("/")[0] for name in found.checks} == {"input", "weights", "forward", "backward", "update"}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("change", "both", "module"),
    [
        (f"{SDPA}; {CHECKPOINTED.format(False)}", BF16, None),
        (f"{SDPA}; scaled(net.blocks[1].act, 1.03)", BF16, "Net.blocks.1.act"),
        ("torch.set_float32_matmul_precision('high')", "", None),
        ("torch.set_float32_matmul_precision('high'); scaled(net.head, 1.01)", "", "Net.head"),
    ],
)
def test_on_a_gpu_too_and_tf32_is_rounding(tmp_path, change, both, module):
    found = diff(tmp_path, change, f"torch.set_default_device('cuda'); net.cuda()\n{both}")
    assert found.is_ok if module is None else (len(found.faults), found.info["first"]["module"]) == (1, module)


def test_one_change_in_like_layers_is_one_fault_and_two_changes_are_two(tmp_path):
    found = diff(
        tmp_path, "net.head.bias.register_hook(lambda g: 2 * g)\nfor block in net.blocks: block.norm.eps = 1e-3"
    )
    norms, head = found.faults
    assert norms["evidence"]["Modules"] == "Net.blocks.*.norm (3)"
    assert "nothing differs before it" in norms["evidence"]["When"] and head["checks"][0] == "backward/Net.head"


@pytest.mark.parametrize(("side", "nearer"), [("B", "a"), ("not B", "b")])
def test_a_table_in_too_few_bits_is_found_under_the_rounding_of_bf16_and_its_line_is_given(tmp_path, side, nearer):
    coarse = "def coarse(_, angles):\n    return angles.bfloat16().float()"
    (fault,) = diff(tmp_path, "Table.round = coarse", f"{BF16}\n{coarse}", side).faults
    assert fault["title"].startswith("the forward pass of Net.table")
    assert f"the same thing, and {nearer} is nearer" in fault["evidence"]["In float64"]
    assert fault["evidence"][f"Line in {'b' if nearer == 'a' else 'a'}"].endswith("return angles.bfloat16().float()")


def test_another_formula_is_told_from_another_precision_and_its_line_is_the_location(tmp_path):
    other = "def other(_, q, k):\n    scores = q @ k.mT\n    scores = scores / 5\n    return scores.softmax(-1) @ k"
    (fault,) = diff(tmp_path, "Block.attend = other", other).faults
    assert "different things" in fault["evidence"]["In float64"]
    line = int(fault["location"].removeprefix("train.py:"))
    assert (tmp_path / "train.py").read_text().splitlines()[line - 1].strip() == "scores = scores / 5"


@pytest.mark.parametrize(("inside", "after", "line"), [(1, 1.03, "return result * after"), (1.03, 1, "empty_like(x)")])
def test_a_kernel_that_torch_cannot_see_is_blamed_only_if_it_is_wrong(tmp_path, inside, after, line):
    script = f"""
        import ctypes, numpy
        def values(x):
            kind = ctypes.c_double if x.dtype == torch.float64 else ctypes.c_float
            return numpy.ctypeslib.as_array((kind * x.numel()).from_address(x.data_ptr()))
        def kernel(x, after={after}):
            result = torch.empty_like(x)
            values(result)[:] = {inside} * numpy.tanh(values(x).astype("float32"))
            return result * after
        act = nn.Tanh()
        if B: act.forward = kernel
        act(torch.randn(64, 64))
    """
    (fault,) = compared(tmp_path, MODEL, script).faults
    assert fault["evidence"]["Line in b"].endswith(line)


def test_each_curve_is_the_loss_that_its_side_has_by_itself(tmp_path):
    watched = diff(tmp_path, "scaled(net.blocks[0].act, 1.5)", "torch.manual_seed(7); net = Net()", steps=3).curves
    for side, factor in (("a", 1), ("b", 1.5)):
        source = (
            (tmp_path / "train.py")
            .read_text()
            .replace("loss_of(net(tokens), tokens)", "note(loss_of(net(tokens), tokens))")
        )
        losses = []
        exec(source, {"B": factor > 1, "note": lambda loss: losses.append(loss.item()) or loss})  # noqa: B023
        assert watched[side] == pytest.approx(losses[:3], rel=1e-6)
    assert watched["a"] != watched["b"]


def test_a_compiled_side_keeps_its_one_graph_and_says_what_was_seen(tmp_path):
    counting = "def count(graph, _):\n    print(len(graph.graph.nodes), file=open('graphs', 'a'))\n    return graph"
    found = diff(tmp_path, "net.compile(backend=count, fullgraph=True)", counting)
    assert found.is_ok and len((tmp_path / "graphs").read_text().split()) == 1
    assert "side b ran Net compiled. It was compared as a whole" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("change", "both", "why"),
    [
        ("net.blocks[0].drop.forward = lambda x: x * (torch.rand(x.shape) > 0.1) / 0.9", "", "switch dropout off"),
        ("", "import os; torch.manual_seed(os.getpid())", "make the script repeatable"),
        (
            "net.blocks[0].act.forward = lambda x: (x * 300).sin() * 1.1",
            f"{BF16}\nnet.blocks[0].act.forward = lambda x: (x * 300).sin()",
            "too wide to show a gross error",
        ),
        ("net.extra = nn.Linear(2, 2)", "", "only side b has such weights"),
        (
            "eager = net; net = torch.compile(lambda x: eager(x), backend='eager'); net.parameters = eager.parameters;"
            "net.zero_grad = eager.zero_grad",
            "",
            "outside compiled code",
        ),
    ],
)
def test_what_cannot_be_compared_is_neither_a_fault_nor_ok(tmp_path, change, both, why):
    found = diff(tmp_path, change, both)
    assert not found.faults and not found.is_ok
    assert why in " ".join(found.gaps.values()), found.gaps
