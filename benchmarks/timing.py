"""Time our code beside its peers, and word the result."""

import math
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gearwarden.tools.benchmarks.workload import GEARWARDEN

Call = Callable[[], Any]

# A child's peak memory starts from its parent's, so a small process has to stand between.
_STOPWATCH = """
import os, subprocess, sys, time
start = time.monotonic()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""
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
    pieces: tuple[int, int] = (1, 1)  # of the work in one call of ours, and in one of a peer


@dataclass(frozen=True)
class Result:
    work: str
    ours: float
    peers: dict[str, float]
    target: float

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.ours


@dataclass(frozen=True)
class Figure:
    """A measurement that has no peer; `met` is None where it has no target either."""

    work: str
    measured: str
    target: str = ""
    met: bool | None = None


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        cpu = duration(self.cpu_seconds)
        return f"{duration(self.seconds)} ({cpu} of CPU), {self.megabytes:.0f} MB"


def cost_of(*arguments: object) -> Cost:
    """Run `gearwarden` with these arguments, which must succeed."""
    command = [*GEARWARDEN, *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *command], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def within(relative: float = 0, absolute: float = 0) -> Callable[[Any, Any], None]:
    def check(ours: Any, theirs: Any) -> None:
        np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), relative, absolute)

    return check


def run_race(race: Race) -> Result:
    # Once a large block has been freed, glibc reuses memory instead of mapping fresh pages for each
    # of a peer's temporaries, which would halve its speed.
    np.empty(30_000_000, np.uint8)
    answer = race.ours()
    for name, peer in race.peers.items():
        try:
            race.check(answer, peer())
        except AssertionError as error:
            raise SystemExit(f"{race.work}: {name} gives another answer\n{error}") from error
    ours, *peers = best_seconds(race.ours, *race.peers.values())
    each = {name: seconds / race.pieces[1] for name, seconds in zip(race.peers, peers, strict=True)}
    return Result(race.work, ours / race.pieces[0], each, race.target)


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


def computer() -> str:
    named = re.search(r"^(?:model name|Model)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scipy"))
    return (
        f"Measured on {named[1] if named else 'an unnamed processor'} ({platform.machine()}), "
        f"with Python {platform.python_version()}, {libraries}."
    )
