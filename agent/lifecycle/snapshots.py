"""Short recordings of running, to train on."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from gearwarden.agent.host.daily_writes import DailyWrites
from gearwarden.agent.host.files import Archive, Chores
from gearwarden.agent.monitoring.captures import save_blocks, suffix
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.models.machine.description import Machine

WINDOWS_IN_A_SNAPSHOT = 2
LEAST_SNAPSHOT_SECONDS = 2.0
MOST_SNAPSHOTS = 300
LONGEST_ROW_SECONDS = 900.0
FILE_OVERHEAD_BYTES = 16_000  # its last page, its folder's entry, and the count of it


def snapshot_seconds(machine: Machine) -> float:
    return max(WINDOWS_IN_A_SNAPSHOT * machine.window_seconds(), LEAST_SNAPSHOT_SECONDS)


def snapshot_bytes(machine: Machine, rate: float) -> float:
    return 4 * snapshot_seconds(machine) * rate * len(machine.channels)


def written_bytes(blocks: Sequence[TimedBlock]) -> int:
    return FILE_OVERHEAD_BYTES + sum(4 * block.samples.size for block in blocks)


class Snapshots:
    """A folder of them, for the scoring thread. Only the thread of chores touches the disk."""

    def __init__(self, folder: Path, chores: Chores, writes: DailyWrites) -> None:
        self.archive = Archive(folder, math.inf, MOST_SNAPSHOTS)
        self._chores, self.writes = chores, writes
        self.recount()

    def recount(self) -> None:
        self.count = len(self.archive.files())

    def add(self, machine: Machine, rate: float | None, blocks: Sequence[TimedBlock]) -> None:
        path = self.archive.next_path(suffix(machine))
        self._chores.do(partial(save_blocks, path, machine, rate, blocks))
        self.writes.add(written_bytes(blocks))
        self.count += 1

    def clear(self, then: Callable[[], object] = lambda: None) -> None:
        def chore() -> None:
            self.archive.clear()
            then()

        self.count = 0
        self._chores.do(chore)

    def when_written(self, use: Callable[[list[str]], object]) -> None:
        self._chores.do(lambda: use([str(path) for path in self.archive.files()]))


class Gatherer:
    """Counts running time, and gives one snapshot for each `share` of it, in seconds."""

    def __init__(self, machine: Machine, rate: float | None, share: float, rows: int) -> None:
        """A snapshot of telemetry has up to `rows`; with no share, exactly so many."""
        self.share = share
        self._rate = rate
        self._length = math.ceil(snapshot_seconds(machine) * rate) if rate else rows
        self._elapsed = 0.0
        self._last_row = time.monotonic()
        self._blocks: list[TimedBlock] = []
        self._held = 0

    def add(self, block: TimedBlock, usable: bool) -> list[TimedBlock] | None:
        seconds, rate = self._duration(block), self._rate
        # A waveform's snapshot is one unbroken stretch of running.
        if rate and self._held < self._length and (block.gap or not usable):
            self._blocks, self._held = [], 0
        if not usable:
            return None
        self._elapsed += seconds
        # It is taken at the end of its share, so that it is held in memory only briefly.
        due = not rate or self._elapsed > self.share - self._length / rate
        if due and self._held < self._length:
            self._blocks.append(block)
            self._held += len(block.samples)
        if self._elapsed < self.share or (self._held < self._length and (rate or not self.share)):
            return None
        snapshot, self._blocks, self._held = self._blocks, [], 0
        self._elapsed = self._elapsed - self.share if rate and self.share else 0.0
        return snapshot

    def _duration(self, block: TimedBlock) -> float:
        if self._rate:
            return len(block.samples) / self._rate
        earlier, self._last_row = self._last_row, time.monotonic()
        return min(self._last_row - earlier, LONGEST_ROW_SECONDS)
