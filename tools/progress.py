"""Progress on standard error, for work that turns out to take a while."""

import sys
from typing import Any, NoReturn

from tqdm import tqdm


def progress(description: str, total: float | None = None, **style: Any) -> "tqdm[NoReturn]":
    """A bar that stays hidden for the first two seconds and is sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(desc=description, total=total, delay=2, mininterval=interval, leave=False, **style)
