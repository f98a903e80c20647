"""Keeps the running that raised an alarm, in case a person says that it is normal."""

import time
from collections import deque
from statistics import median

from gearwarden.agent.lifecycle.snapshots import (
    Gatherer,
    Snapshots,
    snapshot_bytes,
    snapshot_seconds,
)
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.monitoring.trends import DAY_SECONDS
from gearwarden.models.events import Reading
from gearwarden.models.machine.description import Machine

KEPT_BYTES = 16_000_000
FEWEST_AT_ONCE, MOST_AT_ONCE = 10, 30  # snapshots that are taken back to back
SPREAD_OUT = 14  # further ones, each after twice as long: the last after some hours
TELEMETRY_ROWS, TELEMETRY_AT_ONCE = 20, 5
BEGINNINGS_A_DAY = 4  # so that an alarm which comes and goes cannot wear out the card
TREND_WINDOWS = 9
RISING_DB, FALLING_HEALTH = 3.0, 10.0


class UnusualRunning:
    """For the machine's scoring thread."""

    def __init__(self, snapshots: Snapshots) -> None:
        self.snapshots = snapshots
        self.wanted = False  # by an order that waits for it
        self._machine: Machine | None = None
        self._rate: float | None = None
        self._gatherer: Gatherer | None = None
        self._at_once = MOST_AT_ONCE
        self._spared = False
        self._beginnings: deque[float] = deque(maxlen=BEGINNINGS_A_DAY)
        self._first: list[Reading] = []
        self._latest: deque[Reading] = deque(maxlen=TREND_WINDOWS)

    @property
    def progress(self) -> float:
        """1 once there is enough to train on."""
        return round(min(1.0, self.snapshots.count / self._at_once), 3)

    @property
    def hours(self) -> float:
        """Of running that make enough; 0 for telemetry, which goes by rows."""
        if not (self._machine and self._rate):
            return 0.0
        return self._at_once * snapshot_seconds(self._machine) / 3600

    def begin_stream(self, machine: Machine, rate: float | None) -> None:
        self._machine, self._rate, self._at_once = machine, rate, TELEMETRY_AT_ONCE
        if rate:
            affordable = int(KEPT_BYTES / snapshot_bytes(machine, rate))
            self._at_once = min(max(affordable, FEWEST_AT_ONCE), MOST_AT_ONCE)
        self._gatherer = Gatherer(machine, rate, 0.0, TELEMETRY_ROWS)

    def begin(self) -> None:
        """For a new alarm, which the running kept so far did not raise."""
        self.forget()
        now, earlier = time.monotonic(), self._beginnings
        self._spared = len(earlier) == earlier.maxlen and now - earlier[0] < DAY_SECONDS
        if not self._spared:
            earlier.append(now)

    def forget(self) -> None:
        self._first.clear()
        self._latest.clear()
        if self.snapshots.count:
            self.snapshots.clear()
        if self._machine:
            self.begin_stream(self._machine, self._rate)

    def add(self, block: TimedBlock, readings: list[Reading], unusual: bool) -> None:
        machine, gatherer = self._machine, self._gatherer
        if unusual:
            self._first += readings[: TREND_WINDOWS - len(self._first)]
            self._latest += readings
        extra = self.snapshots.count - self._at_once
        if not (machine and gatherer) or extra >= SPREAD_OUT or (self._spared and not self.wanted):
            return
        gatherer.share = 0.0 if extra < 0 else snapshot_seconds(machine) * 2.0**extra
        if blocks := gatherer.add(block, unusual):
            self.snapshots.add(machine, self._rate, blocks)

    def is_rising(self) -> bool:
        """Whether it has been getting worse since the alarm was raised."""
        if self._latest and self._latest[-1].prognosis:
            return True
        before, now = (_badness(list(readings)) for readings in (self._first, self._latest))
        return now[0] - before[0] >= RISING_DB or now[1] - before[1] >= FALLING_HEALTH


def _badness(readings: list[Reading]) -> tuple[float, float]:
    """By the rise too, since health stops at 0."""
    rises = [reading.scores.get("rise", 0.0) for reading in readings]
    losses = [-reading.health for reading in readings if reading.health is not None]
    return median(rises or [0.0]), median(losses or [float("nan")])
