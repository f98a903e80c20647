"""Time our code beside its peers, and word the result."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Call = Callable[[], Any]
Row = list[str]

_ROUNDS = 7
_ROUND_SECONDS = 0.02


@dataclass(frozen=True)
class Race:
    """One piece of work. Its target is a ratio to the fastest of `peers`."""

    work: str
    ours: Call
    peers: Mapping[str, Call]
    target: float
    # Raises unless a peer's answer, the second argument, agrees with ours.
    check: Callable[[Any, Any], None]


@dataclass(frozen=True)
class Result:
    work: str
    ours: float
    peers: dict[str, float]
    target: float

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.ours


def within(relative: float = 0, absolute: float = 0) -> Callable[[Any, Any], None]:
    def check(ours: Any, theirs: Any) -> None:
        np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), relative, absolute)

    return check


def run_race(race: Race) -> Result:
    answer = race.ours()
    for name, peer in race.peers.items():
        try:
            race.check(answer, peer())
        except AssertionError as error:
            raise SystemExit(f"{race.work}: {name} gives another answer\n{error}") from error
    ours, *peers = best_seconds(race.ours, *race.peers.values())
    return Result(race.work, ours, dict(zip(race.peers, peers, strict=True)), race.target)


def best_seconds(*calls: Call) -> list[float]:
    """CPU time of each call in its best round. They take turns, so a busy spell hits all alike."""
    repeats = [math.ceil(_ROUND_SECONDS / max(_seconds(call, 1), 1e-6)) for call in calls]
    rounds = [list(map(_seconds, calls, repeats)) for _ in range(_ROUNDS)]
    return [min(column) for column in zip(*rounds, strict=True)]


def _seconds(call: Call, repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - start) / repeats


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds / 1e-6)} µs"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.2g}".rstrip(".")


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
