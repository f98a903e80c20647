"""The wall clock, which only ever labels things. Timers and order never depend on it."""

import ctypes
import sys
import time
from pathlib import Path

from gearwarden.models.events import iso_time

TIMESYNCD_FLAG = Path("/run/systemd/timesync/synchronized")
TIME_ERROR = 5  # what adjtimex(2) returns while nothing disciplines the clock
TIMEX_BYTES = 512  # more than struct timex takes anywhere; all zero, it only reads

_libc = ctypes.CDLL(None)


def clock_synced() -> bool:
    """Whether a time service has set the clock. A Pi starts with the time of its last stop."""
    if sys.platform != "linux":
        return False
    state = _libc.adjtimex(ctypes.create_string_buffer(TIMEX_BYTES))
    return 0 <= state < TIME_ERROR or TIMESYNCD_FLAG.exists()


def now(later_by: float = 0.0) -> str:
    return iso_time(time.time() + later_by)
