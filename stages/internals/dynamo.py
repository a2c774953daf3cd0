"""What Dynamo counts and raises. Importing this imports Dynamo, which takes a second."""

from torch._dynamo import callback_handler, convert_frame, exc
from torch._dynamo.utils import counters

__all__ = ["LOGGER", "REFUSALS", "RecompileLimitHit", "callback_handler", "counters", "recompiles"]

LOGGER = convert_frame.__name__
REFUSALS = (exc.Unsupported, exc.UserError)
RecompileLimitHit = exc.FailOnRecompileLimitHit


def recompiles() -> int:
    return sum(count - 1 for count in convert_frame.FRAME_COMPILE_COUNTER.values())
