"""What every attempt of one run shares."""

from dataclasses import dataclass

from ..base.redact import Redactor
from ..base.signals import Interruption
from ..job.loader import Audit
from ..records.store import Store
from .head_start import HeadStarts
from .inputs.recorder import Scope
from .process import Supervisor


@dataclass(frozen=True)
class RunContext:
    """`deadline` is on the monotonic clock."""

    audit: Audit
    store: Store
    supervisor: Supervisor
    redactor: Redactor
    interruption: Interruption
    deadline: float
    scope: Scope
    head_starts: HeadStarts
