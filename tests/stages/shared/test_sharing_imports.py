"""In a process of its own: one that has run a backward pass, as pytest's has, cannot fork."""

import subprocess
import sys

SCRIPT = """
import os, threading, time, torch
from jobrunner.api import Failed
from jobrunner.stages.shared.sharing_imports import run_after

def starts_a_thread(): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
def runs_backward(): torch.ones(2, requires_grad=True).sum().backward(); os.register_at_fork(after_in_child=os.abort)
def refuses(): raise Failed("no")

parent = os.getpid()
for imports in (list, starts_a_thread, runs_backward, refuses, os.abort):
    run_after(imports, lambda: print("here" if os.getpid() == parent else "shared", flush=True), "cpu")
for work in (refuses, os.abort):
    try:
        run_after(list, work, "cpu")
    except Exception as error:
        print(type(error).__name__, flush=True)
"""


def test_the_work_runs_once_and_only_after_imports_that_allow_a_fork():
    said = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stdout.split()
    assert said == ["shared", "here", "here", "here", "here", "Failed", "RuntimeError"]
