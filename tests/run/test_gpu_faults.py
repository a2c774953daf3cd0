import pytest

from support.workspace import is_running

pytestmark = pytest.mark.gpu


def test_gpu_faults_are_named_and_leave_the_gpu_free(ws):
    ws.write(
        "illegal.py",
        """
        import torch, triton, triton.language as tl

        @triton.jit
        def stray(pointer):
            tl.store(pointer + (1 << 40), 1.0)

        def run(params, ctx):
            stray[(1,)](torch.zeros(1, device="cuda"))
            torch.cuda.synchronize()
        """,
    )
    ws.write(
        "holder.py",
        """
        import os, time, torch
        held = torch.zeros(2 << 30, dtype=torch.uint8, device="cuda")
        print(os.getpid(), file=open("holder.pid", "w"), flush=True)
        time.sleep(600)
        """,
    )
    hang = "(setsid python holder.py &); until test -s holder.pid; do echo waiting; sleep 0.5; done; sleep 600"
    ws.job(
        {"name": "illegal", "uses": "illegal.py"},
        {"name": "oom", "run": "python -c 'import torch; torch.empty(1 << 40, device=\"cuda\")'"},
        {"name": "hang", "run": hang, "stall_timeout": 3},
        {"name": "next", "run": "true"},
    )
    assert ws.run() == 1
    assert ws.statuses() == {"illegal": "crashed", "oom": "failed", "hang": "timeout", "next": "ok"}
    assert "illegal memory access" in ws.record("illegal")["reason"]
    assert "CUDA ran out of memory" in ws.record("oom")["reason"]
    assert "holder.py" in ws.record("hang")["stacks"]
    assert ws.record("hang")["usage"]["peak_gpu_bytes"] > 2 << 30
    assert not is_running(ws.pid("holder.pid"))
    assert "notes" not in ws.record("next")
