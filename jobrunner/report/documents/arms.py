"""What the arms of a training stage and the variants of a memory stage are, in words, from the stage's settings."""

from collections.abc import Mapping
from typing import Any

from ...records.results import Record
from ..blocks import Facts

_ROLES = {
    "track": "should track the reference",
    "no_worse": "should be no worse than the reference",
    "better": "should be better than the reference",
    "identical": "should equal the reference",
    "diverge": "a control that should diverge",
    "learn": "should only learn",
}
_FLAGS = {
    "release": "gradients released early",
    "meta_init": "built on the meta device",
    "activation_checkpointing": "activation checkpointing",
    "dispatch_mode": "under a dispatch mode",
    "mixed_precision": "mixed precision",
    "cpu_offload": "offloaded to the CPU",
}


def settings(record: Record) -> dict[str, dict[str, Any]]:
    """By the name of the arm or variant. Empty for any other stage."""
    given = record.settings.get("with")
    key = {"train": "arms", "memory": "variants"}.get(record.uses or "")
    arms = given.get(key) if key and isinstance(given, dict) else None
    return {name: arm for name, arm in arms.items() if isinstance(arm, dict)} if isinstance(arms, dict) else {}


def explained(record: Record) -> Facts:
    arms = settings(record)
    items = []
    for index, (name, arm) in enumerate(arms.items()):
        words = _described(arm)
        if record.uses == "train":
            role = "the reference" if index == 0 else _ROLES.get(str(arm.get("expect")))
            words = f"{words}; {role}" if role else words
        items.append((name, words))
    return Facts(items, "arms")


def _described(arm: Mapping[str, Any]) -> str:
    optimizer = str(arm.get("optimizer", "")).rpartition("/")[2]
    options = arm.get("options")
    if isinstance(options, dict) and options:
        optimizer += f" ({', '.join(f'{name}={value}' for name, value in options.items())})"
    parts = [optimizer, f"{arm.get('dtype', 'fp32')} weights"]
    if rates := arm.get("lr"):
        parts.append(f"lr {' or '.join(map(str, rates))}")
    parts += [words for flag, words in _FLAGS.items() if arm.get(flag)]
    if arm.get("compile") not in (None, False, "eager"):
        parts.append("compiled" if arm["compile"] in (True, "both") else f"{arm['compile']} compiled")
    if arm.get("parallel"):
        parts.append(str(arm["parallel"]).upper())
    return ", ".join(filter(None, parts))
