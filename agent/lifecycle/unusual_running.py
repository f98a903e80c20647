"""Keeps the running that raised an alarm, in case a person says that it is normal."""

from collections import deque
from statistics import median

from gearwarden.agent.lifecycle.snapshots import (
    FILE_OVERHEAD_BYTES,
    Gatherer,
    Snapshots,
    snapshot_bytes,
    snapshot_seconds,
    written_bytes,
)
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.models.events import Reading
from gearwarden.models.machine.description import Machine

KEPT_BYTES = 16_000_000
FEWEST_AT_ONCE, MOST_AT_ONCE = 10, 30  # snapshots that are taken back to back
SPREAD_OUT = 14  # further ones at most, ever further apart: the last after some hours
TELEMETRY_ROWS, TELEMETRY_AT_ONCE = 20, 5
# Of the card's 50 MB a day. The rest is for trends, events, captures and an order's KEPT_BYTES.
DAILY_BYTES = 24_000_000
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
        self._at_once, self._spread_out = MOST_AT_ONCE, SPREAD_OUT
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
        self._machine, self._rate = machine, rate
        self._at_once, self._spread_out = TELEMETRY_AT_ONCE, SPREAD_OUT
        if rate:
            size = snapshot_bytes(machine, rate) + FILE_OVERHEAD_BYTES
            self._at_once = min(max(int(KEPT_BYTES / size), FEWEST_AT_ONCE), MOST_AT_ONCE)
            self._spread_out = min(max(int(DAILY_BYTES / size) - self._at_once, 0), SPREAD_OUT)
        self._gatherer = Gatherer(machine, rate, 0.0, TELEMETRY_ROWS)

    def forget(self) -> None:
        """For a new alarm or model, which the running kept so far says nothing of."""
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
        if not (machine and gatherer) or extra >= self._spread_out:
            return
        gatherer.share = 0.0
        if extra >= 0:  # fewer of them span the same hours
            doublings = (extra + 1) * SPREAD_OUT / self._spread_out - 1
            gatherer.share = snapshot_seconds(machine) * 2.0**doublings
        if not (blocks := gatherer.add(block, unusual)):
            return
        needed = self.wanted and extra < 0
        if needed or self.snapshots.writes.total() + written_bytes(blocks) <= DAILY_BYTES:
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
