"""Every value that a stage reports for its metrics, within a bound on them all."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence

from ..records.metrics import KEPT_VALUES, History, Metric, as_bytes


class _Reported:
    def __init__(self) -> None:
        self.reports = 0
        self.count = 0
        self.kept = bytearray()
        self.digest = hashlib.sha256()


class Histories:
    def __init__(self) -> None:
        self._by_name: dict[str, _Reported] = defaultdict(_Reported)
        self._room = KEPT_VALUES

    def add(self, name: str, values: Sequence[float]) -> None:
        """The values of one report."""
        values = [math.nan if math.isnan(value) else value for value in values]  # NaN has many bit patterns
        reported = self._by_name[name]
        reported.reports += 1
        reported.count += len(values)
        reported.digest.update(as_bytes(values))
        kept = values[: self._room]
        reported.kept += as_bytes(kept)
        self._room -= len(kept)

    def attached_to(self, name: str, last: Metric) -> Metric:
        reported, history = self._by_name[name], None
        if reported.reports > 1:
            digest = reported.digest.hexdigest()[:16]
            history = History(count=reported.count, digest=digest, packed=History.pack(reported.kept))
        return last.model_copy(update={"reports": reported.reports, "history": history})
