"""The structure in the names of metrics, checks and settings."""

from collections.abc import Iterator, Mapping
from typing import Any


def flattened(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def family(name: str) -> str:
    """What related checks, tests or metrics share: `forward/layer_norm`, `resume`, a test's file, `flash`."""
    if "::" in name:
        return name.partition("::")[0]
    parts = name.split("/")
    if len(parts) > 3:  # aspect/subject/axis/dtype
        return "/".join(parts[:2])
    return parts[0] if len(parts) > 1 else name.partition(".")[0]


def subject(check: str) -> str:
    """`forward/layer_norm` of `forward/layer_norm/transposed/bf16`."""
    return "/".join(check.split("/")[:2])
