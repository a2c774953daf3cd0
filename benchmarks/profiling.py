"""Where a command's processes spend their time, from py-spy's samples of their Python stacks."""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

_SAMPLES_A_SECOND = 4
# A sample belongs to the first activity whose pattern its stack matches.
_ACTIVITIES = {
    "waiting for work": r"(Link\.receive|wait_for_any|Supervisor\.poll|_supervise|compile_all) \(|run/supervisor\.py",
    "waiting for another's compile": r"locked \([^;]*triton_sharing[^;]*$",
    "compiling kernels": r"triton/(compiler/compiler|runtime/build)\.py|torch/_inductor/compile_fx\.py",
    "importing": r"_find_and_load|/compileall\.py",
    "tuning": r"Autotuner\._bench",
    "starting CUDA": r"_lazy_init",
    "pip": r"/pip/",
    "collecting tests": r"perform_collect",
    "references and judging": r"kernels/(expectation|grading|relevance|quotient)\.py|optimizers/judging\.py",
    "running tests and kernels": r"",
}
# While a backward pass runs Python, its process is sampled twice: there, and where the main thread waits for it.
_BACKWARD_THREAD = re.compile(r"[\w.]*apply \([^;]*autograd/function\.py")
_OTHER_THREAD = re.compile(r"Thread\._bootstrap ")


def under_py_spy(command: list[str], samples: Path) -> list[str]:
    options = ["--subprocesses", "--idle", "--nonblocking", "--function", "--full-filenames", "--format=raw"]
    py_spy = str(Path(sys.executable).with_name("py-spy"))
    return [py_spy, "record", *options, f"--rate={_SAMPLES_A_SECOND}", f"--output={samples}", "--", *command]


def seconds_by_activity(samples: str) -> dict[str, float]:
    """Summed over all processes, the most first."""
    counts: dict[str, float] = defaultdict(float)
    # A stack begins with the command lines of its process and of that one's parents, which may span lines.
    for stack, count in re.findall(r'";([^"\n]+) (\d+)$', samples, re.MULTILINE):
        if _OTHER_THREAD.match(stack):
            continue
        activity = next(name for name, pattern in _ACTIVITIES.items() if re.search(pattern, stack))
        counts[activity] += int(count) / _SAMPLES_A_SECOND
        if _BACKWARD_THREAD.match(stack):
            counts["running tests and kernels"] -= int(count) / _SAMPLES_A_SECOND
    return dict(Counter(counts).most_common())


def summary(samples: Path) -> str:
    seconds = seconds_by_activity(samples.read_text(errors="replace"))
    seconds.pop("waiting for work", None)
    return ", ".join(f"{activity} {spent:.0f}" for activity, spent in seconds.items() if spent >= 1)
