"""The inherited variables that a stage depends on: signing them, and checking those signatures later."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from ...base.redact import Redactor
from ...base.variables import SET, SWITCH, UNSET, digest, is_harmless, looks_secret

#: Read by the interpreter itself.
OF_PYTHON = ("PYTHONHASHSEED", "PYTHONOPTIMIZE", "PYTHONPATH", "PYTHONWARNINGS", "LD_LIBRARY_PATH", "LD_PRELOAD")
# Read from C++ by torch and the libraries under it. So may be any other switch, which counts once it is set.
_OF_TORCH = (
    "ATEN_CPU_CAPABILITY",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_VISIBLE_DEVICES",
    "DISABLE_LLVM_OPT",
    "DISABLE_MMA_V3",
    "DISABLE_PTXAS_OPT",
    "MKL_NUM_THREADS",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_NUM_THREADS",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TRITON_INTERPRET",
)
# These differ from one terminal, login, batch job or container to the next, whatever the work is.
_OF_THE_SESSION = re.compile(
    r"""_ | (OLD)?PWD | SHLVL | SHELL | PATH | PS\d | RANDOM | SECONDS | E?UID | PPID | BASH\w* | HOST(NAME)? | MAIL
    | TERM\w* | COLORTERM | COLUMNS | LINES | \w+_COLORS? | (WAYLAND_)?DISPLAY | WINDOWID | STY | TMUX\w* | PAGER
    | TE?MP(DIR)? | SSH_\w+ | DBUS_\w+ | XDG_(SESSION|RUNTIME)\w* | VSCODE_\w+ | JPY_\w+ | KMP_INIT_AT_FORK
    | JOBRUNNER_\w+ | OUT_DIR | PYTEST_(CURRENT_TEST|XDIST_\w+) | PYTHON(UNBUFFERED|DONTWRITEBYTECODE|PYCACHEPREFIX)
    | SLURM(?!_ARRAY_TASK_ID)\w+ | (PBS|LSB|PMIX?|SKYPILOT|KUBERNETES|RUNNER|ACTIONS)_\w+ | JOB_ID | MASTER_(ADDR|PORT)
    | GITHUB_(RUN_\w+|ACTION\w*|JOB|ENV|OUTPUT|PATH|STATE|STEP_SUMMARY) | CI_(JOB|PIPELINE|RUNNER)_\w+
    | \w+_CACHE_(DIR|PATH) | (?i:\w+_proxy)""",
    re.VERBOSE,
)
# These say where things are on one machine, or how much of it there is.
_OF_THE_MACHINE = re.compile(
    r"""(\w+_)?HOME | USER(NAME)? | LOGNAME | LANG(UAGE)? | LC_\w+ | TZ | XDG_\w+ | LD_\w+ | PYTHON(PATH|USERBASE)
    | VIRTUAL_ENV | CONDA_\w+ | CC | CXX | CUDA_(PATH|ROOT|DEVICE_ORDER|MPS_\w+)
    | \w+_VISIBLE_DEVICES | \w+_NUM_THREADS | NCCL_\w+
    | (CUDA|CUDNN|CUBLAS|PYTORCH|TRITON)\w*_VERSION | TRITON_\w+_PATH | \w+_CACHE | SSL_CERT_\w+ | \w+_CA_BUNDLE""",
    re.VERBOSE,
)
_OF_THE_NETWORK = re.compile(r"(PIP|UV|HF_HUB|HF_XET)_\w+|\w+_OFFLINE")


def of_torch() -> set[str]:
    return {*_OF_TORCH, *filter(SWITCH.match, os.environ)}


def signed(names: Iterable[str], redactor: Redactor) -> dict[str, str]:
    """As the runner inherited them."""
    found = {}
    for name in sorted(names):
        if name.isidentifier() and not _OF_THE_SESSION.fullmatch(name):
            value = _without_credentials(os.environ.get(name, ""))
            is_secret = looks_secret(name) or redactor.text(value) != value
            found[name] = SET if is_secret and name in os.environ else _signature(name)
    return found


def harmless_values(signatures: Mapping[str, str]) -> dict[str, str]:
    """Of these variables, those that another machine could be given too."""
    names = (name for name, signature in signatures.items() if signature not in (SET, UNSET) and name in os.environ)
    portable = (name for name in names if not (_OF_THE_MACHINE.fullmatch(name) or _OF_THE_NETWORK.fullmatch(name)))
    return {name: os.environ[name] for name in portable if is_harmless(name, os.environ[name])}


def changes(recorded: Mapping[str, str], overridden: Iterable[str], *, has_moved: bool) -> Iterator[str]:
    """The names of the variables that are no longer as the stage saw them. The job itself sets those `overridden`."""
    overridden = set(overridden)
    if recorded.keys() >= set(_OF_TORCH) - overridden:
        new_switches = (name for name in of_torch() - overridden if not _OF_THE_SESSION.fullmatch(name))
        recorded = {**dict.fromkeys(sorted(filter(str.isidentifier, new_switches)), UNSET), **recorded}
    for name, signature in recorded.items():
        is_same = name in os.environ if signature == SET else _signature(name) == signature
        if not is_same and not (has_moved and _OF_THE_MACHINE.fullmatch(name)):
            yield name


def _signature(name: str) -> str:
    if name not in os.environ:
        return UNSET
    value = _without_credentials(os.environ[name])
    if name.endswith("_VISIBLE_DEVICES") and value not in ("", "-1"):  # a scheduler hands out whichever are free
        value = f"{value.count(',') + 1} devices"
    return digest(name, value)


def _without_credentials(value: str) -> str:
    """A URL whose token was renewed is the same URL."""
    return Redactor([]).text(value)
