import os
import traceback

import pytest
import torch

from jobrunner.stages.internals.switches import poisoned_memory, poisoning_lines, without_tf32

SWITCHES = [
    *(f"backends.{each}.fp32_precision" for each in ("cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul")),
    "backends.cuda.matmul.allow_tf32",
    "backends.cudnn.allow_tf32",
    "get_float32_matmul_precision()",
]


def in_a_child(work):
    """Some of torch's switches cannot be put back."""
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def read(switch):
    try:
        return eval(f"torch.{switch}")
    except RuntimeError:
        return "refused"


@pytest.mark.skipif(torch.__version__ < "2.9", reason="needs fp32_precision")
@pytest.mark.parametrize(
    "setting",
    [
        "backends.cudnn.allow_tf32 = True",
        "backends.cuda.matmul.allow_tf32 = True",
        "set_float32_matmul_precision('high')",
        "set_float32_matmul_precision('medium')",
        "backends.fp32_precision = 'tf32'",
        "backends.cuda.matmul.fp32_precision = 'tf32'",
        "backends.cudnn.rnn.fp32_precision = 'ieee'",
    ],
)
def test_tf32_is_switched_off_and_back_however_it_was_set(setting):
    def work():
        exec(f"torch.{setting}")
        before = list(map(read, SWITCHES))
        with without_tf32("cuda"):
            during = list(map(read, SWITCHES))
        assert not {"tf32", "bf16", True, "high", "medium"} & set(during), during
        assert all(was == "refused" for was, now in zip(before, during, strict=True) if now == "refused"), during
        assert list(map(read, SWITCHES)) == before

    in_a_child(work)


def test_memory_is_poisoned_though_the_program_has_switched_filling_off():
    def work():
        torch.utils.deterministic.fill_uninitialized_memory = False
        with poisoned_memory():
            assert torch.empty(64).isnan().all()
        assert not torch.utils.deterministic.fill_uninitialized_memory
        assert not torch.are_deterministic_algorithms_enabled()
        exec("\n".join(poisoning_lines("True")))
        assert torch.empty(4096).isnan().all()

    in_a_child(work)
