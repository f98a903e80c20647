"""Progress on standard error, for work that turns out to take a while."""

import sys
from typing import Any, NoReturn

from tqdm import tqdm


def progress(description: str, total: float | None = None, **style: Any) -> "tqdm[NoReturn]":
    """A bar that stays hidden for the first two seconds and is sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 10.0
    if total is None:  # tqdm would print a slow rate upside down: "1.5s/ s of signal"
        style.setdefault("bar_format", "{desc}: {n_fmt}{unit} [{elapsed}{postfix}]")
    else:
        style.setdefault("bar_format", "{l_bar}{bar}| {n_fmt}/{total_fmt}{unit} [{remaining} left]")
    return tqdm(desc=description, total=total, delay=2, mininterval=interval, leave=False, **style)
