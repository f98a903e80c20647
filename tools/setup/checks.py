"""One line of `doctor`'s findings."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    # "FAIL": the agent cannot do its job. "warn": it can, but someone should look.
    verdict: Literal["ok", "warn", "FAIL"]
    subject: str
    words: str
