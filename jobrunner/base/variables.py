"""What may be said about an environment variable without giving its value away."""

import os
import re

from . import digests

SET, UNSET, HIDDEN = "set", "unset", "***"
#: The beginnings of the names through which torch and the libraries under it are configured.
SWITCH = re.compile(
    r"(PY)?TORCH|TRITON_|CUDA_|CUBLAS|CUDNN_|NCCL_|NVIDIA_TF32|ATEN_|ONEDNN_|DNNL_|OMP_|KMP_|MKL_|OPENBLAS_"
)
# Only where a word ends: TOKENIZERS_PARALLELISM and MAX_TOKENS are settings.
_NAME_OF_A_SECRET = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|KEY|WEBHOOK|_PWD)(_|$)|_(PASS|PAT|DSN)$", re.IGNORECASE
)
_NUMBER_OR_BOOLEAN = re.compile(r"(-?\d{1,6}(\.\d{1,8})?(e-?\d{1,3})?|true|false|yes|no|on|off)?", re.IGNORECASE)
_VALUE_OF_A_SWITCH = re.compile(r"[\w.,:;+ -]{1,100}")
# As people write a word, a number or a name such as bf16, where a generated token mixes them all.
_PLAIN_WORD = re.compile(r"\d{0,12}(?:[a-z]{0,16}|(?:[A-Z][a-z]{2,16})*[A-Z]{0,16})\d{0,4}[A-Za-z]?")
_PASSWORD_SETTING = re.compile(r"(?:password|passwd|pwd|secret|token|key)\s*[=:]|bearer ", re.IGNORECASE)
_SHOWN_DIGEST = re.compile(r"digest [0-9a-f]{8}")


def looks_secret(name: str) -> bool:
    return _NAME_OF_A_SECRET.search(name) is not None


def digest(name: str, value: str) -> str:
    """Short, so that very many values share it."""
    return digests.of_value([name, value])[:8]


def is_harmless(name: str, value: str) -> bool:
    if looks_secret(name):
        return False
    return bool(_NUMBER_OR_BOOLEAN.fullmatch(value) or (SWITCH.match(name) and _VALUE_OF_A_SWITCH.fullmatch(value)))


def is_made_of_words(value: str) -> bool:
    return all(map(_PLAIN_WORD.fullmatch, re.findall(r"[A-Za-z0-9]+", value)))


def is_plain(name: str, value: str) -> bool:
    """Whether the job's copy may hold this value of its `env`: ordinary words and numbers, or paths that exist."""
    if looks_secret(name) or _PASSWORD_SETTING.search(value):
        return False
    return all(is_made_of_words(part) or os.path.exists(part) for part in value.split(os.pathsep))


def shown(name: str, value: str) -> str:
    """The value as results may hold it. What is in that form already stays as it is."""
    if is_harmless(name, value) or value == HIDDEN or _SHOWN_DIGEST.fullmatch(value):
        return value
    return HIDDEN if looks_secret(name) else f"digest {digest(name, value)}"
