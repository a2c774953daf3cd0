"""The numbers that a stage reported, as results.json holds them."""

import base64
import struct
import zlib
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from .model import Model, Number, omitted

#: The most values that the histories of one stage keep.
KEPT_VALUES = 500_000


def as_bytes(values: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(values)}d", *values)


class History(Model):
    """Every value of a metric that was reported more than once. A report with samples adds each of them."""

    count: int
    digest: str = Field(description="Of all the values, kept or not.")
    packed: str = Field(description="The first values, or all: little-endian float64, zlib-compressed, in base64.")

    def values(self) -> Sequence[float]:
        """Raises ValueError if the field is damaged."""
        try:
            unpacked = zlib.decompressobj().decompress(base64.b64decode(self.packed), 8 * KEPT_VALUES)
            return struct.unpack(f"<{len(unpacked) // 8}d", unpacked)
        except (zlib.error, struct.error) as error:
            raise ValueError(str(error)) from None

    @staticmethod
    def pack(values: bytes | bytearray) -> str:
        return base64.b64encode(zlib.compress(values)).decode()


class Metric(Model):
    #: The last that was reported.
    value: Number
    unit: str | None = omitted(None)
    better: Literal["lower", "higher"] | None = None
    tolerance: float | str | None = omitted(None)
    min: float | None = omitted(None)
    max: float | None = omitted(None)
    timing: bool = omitted(False)
    samples: list[Number] = omitted([])
    yardstick_ms: float | None = omitted(None)
    #: How often it was reported. Results from before this was counted have only the last report.
    reports: int | None = omitted(None)
    history: History | None = omitted(None)


class Chart(Model):
    x_label: str = ""
    y_label: str = ""
    log: Literal["", "x", "y", "xy"] = ""
    lines: dict[str, list[tuple[Number, Number]]] = {}
