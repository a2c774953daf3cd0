"""Where a command's processes spend their time, from py-spy's samples of their Python stacks."""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

#: Samples a second. More would slow a job of many processes.
_RATE = 4
_LEAST_SAMPLES = 4
# A sample belongs to the first activity whose pattern its stack matches.
_ACTIVITIES = {
    "waiting for work": r"(Link\.receive|wait_for_any|_wait_for_turn|Supervisor\.poll|compile_all) \(|/supervisor\.py",
    "waiting for another's compile": r"locked \([^;]*triton_sharing[^;]*$",
    "compiling kernels": r"triton/(compiler/compiler|runtime/build)\.py|torch/_inductor/compile_fx\.py",
    "importing": r"_find_and_load|/compileall\.py",
    "tuning": r"Autotuner\._bench",
    "starting CUDA": r"_lazy_init",
    "pip": r"/pip/",
    "collecting tests": r"perform_collect",
    "references and judging": r"kernels/(oracle|spread)\.py|numerics/|play_reference \(",
    "running tests and kernels": r"",
}
# While a backward pass runs Python, its process is sampled twice: there, and where the main thread waits for it.
_BACKWARD_THREAD = re.compile(r"[\w.]*apply \([^;]*autograd/function\.py")
_OTHER_THREAD = re.compile(r"Thread\._bootstrap ")


def under_py_spy(command: list[str], samples: Path, rate: int = _RATE) -> list[str]:
    options = ["--subprocesses", "--idle", "--nonblocking", "--function", "--full-filenames", "--format=raw"]
    py_spy = str(Path(sys.executable).with_name("py-spy"))
    return [py_spy, "record", *options, f"--rate={rate}", f"--output={samples}", "--", *command]


def seconds_by_activity(samples: str, rate: int = _RATE, within: str = "") -> dict[str, float]:
    """Summed over all processes, the most first. Only stacks that hold the text `within` count."""
    counts: dict[str, float] = defaultdict(float)
    # A stack begins with the command lines of its process and of that one's parents, which may span lines.
    for stack, count in re.findall(r'";([^"\n]+) (\d+)$', samples, re.MULTILINE):
        if _OTHER_THREAD.match(stack) or within not in stack:
            continue
        activity = next(name for name, pattern in _ACTIVITIES.items() if re.search(pattern, stack))
        counts[activity] += int(count) / rate
        if _BACKWARD_THREAD.match(stack):
            counts["running tests and kernels"] -= int(count) / rate
    return dict(Counter(counts).most_common())


def summary(samples: Path, rate: int = _RATE, within: str = "") -> str:
    seconds = seconds_by_activity(samples.read_text(errors="replace"), rate, within)
    seconds.pop("waiting for work", None)
    telling = {activity: spent for activity, spent in seconds.items() if spent * rate >= _LEAST_SAMPLES}
    return ", ".join(f"{activity} {spent:.{0 if spent >= 10 else 1}f}" for activity, spent in telling.items())
