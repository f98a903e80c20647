"""Cold start: snapshots spread over a set running time, then training on them."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from gearwarden.agent.context import Context
from gearwarden.agent.host.files import Archive
from gearwarden.agent.monitoring.acquisition import Piece
from gearwarden.agent.monitoring.captures import save_pieces, suffix
from gearwarden.models.machine.description import Machine

log = logging.getLogger(__name__)

WINDOWS_IN_A_SNAPSHOT = 2
LEAST_SNAPSHOT_SECONDS = 2.0
BASELINE_BYTES = 64_000_000
FEWEST_SNAPSHOTS, MOST_SNAPSHOTS = 30, 300
TELEMETRY_FILES, TELEMETRY_ROWS_IN_A_FILE = 100, 1000
LONGEST_ROW_SECONDS = 900.0


class Learner:
    """For the machine's scoring thread. A restart carries on from the snapshots on disk."""

    def __init__(
        self,
        machine: Machine,
        machine_file: Path,
        folder: Path,
        context: Context,
        on_trained: Callable[[Future[bytes]], None],
    ) -> None:
        self.snapshots = Archive(folder, math.inf, MOST_SNAPSHOTS)
        self._machine, self._machine_file = machine, machine_file
        self._context, self._on_trained = context, on_trained
        self._taken = len(self.snapshots.files())
        self._gatherer: Gatherer | None = None
        self._training: Future[bytes] | None = None

    @property
    def progress(self) -> float | None:
        """None unless a baseline is being gathered or trained on."""
        return round(min(1.0, self._taken / self._gatherer.wanted), 3) if self._gatherer else None

    def gather(self, rate: float | None, hours: float) -> None:
        self._gatherer = Gatherer(self._machine, rate, hours)

    def cancel(self) -> None:
        self._gatherer = self._training = None

    def forget(self) -> None:
        self._taken = 0
        self.snapshots.clear()

    def awaits(self, training: Future[bytes]) -> bool:
        return training is self._training

    def add(self, piece: Piece, usable: bool) -> bool:
        """Returns True as the gathering ends."""
        gatherer, chores = self._gatherer, self._context.chores
        if not gatherer or self._training:
            return False
        if self._taken < gatherer.wanted and (pieces := gatherer.add(piece, usable)):
            path = self.snapshots.next_path(suffix(self._machine))
            chores.do(partial(save_pieces, path, self._machine, gatherer.rate, pieces))
            self._taken += 1
        if self._taken < gatherer.wanted:
            return False
        log.info("%s: the baseline is gathered; training", self._machine.name)
        self._training = training = Future[bytes]()
        training.add_done_callback(self._on_trained)
        train = partial(self._context.trainer.train, self._machine_file, self.snapshots.folder)
        chores.do(partial(train, training))  # once the last snapshot is written
        return True


class Gatherer:
    """Counts running time, and gives one snapshot for each share of it."""

    def __init__(self, machine: Machine, rate: float | None, hours: float) -> None:
        self.rate = rate
        if rate:
            seconds = max(WINDOWS_IN_A_SNAPSHOT * machine.window_seconds(), LEAST_SNAPSHOT_SECONDS)
            self._length = math.ceil(seconds * rate)
            affordable = BASELINE_BYTES // (4 * self._length * len(machine.channels))
            count = min(max(affordable, FEWEST_SNAPSHOTS), MOST_SNAPSHOTS)
            self.wanted = min(count, math.ceil(hours * 3600 / seconds))
        else:
            self._length = TELEMETRY_ROWS_IN_A_FILE
            self.wanted = min(TELEMETRY_FILES, math.ceil(hours * 60))
        self._share = hours * 3600 / self.wanted
        self._elapsed = 0.0
        self._last_row = time.monotonic()
        self._pieces: list[Piece] = []
        self._held = 0

    def add(self, piece: Piece, usable: bool) -> list[Piece] | None:
        seconds = self._duration(piece)
        # A waveform's snapshot is one unbroken stretch of running.
        if self.rate and self._held < self._length and (piece.gap or not usable):
            self._pieces, self._held = [], 0
        if not usable:
            return None
        self._elapsed += seconds
        # It is taken at the end of its share, so that it is held in memory only briefly.
        due = not self.rate or self._elapsed > self._share - self._length / self.rate
        if due and self._held < self._length:
            self._pieces.append(piece)
            self._held += len(piece.samples)
        if self._elapsed < self._share or (self.rate and self._held < self._length):
            return None
        snapshot, self._pieces, self._held = self._pieces, [], 0
        self._elapsed = self._elapsed - self._share if self.rate else 0.0
        return snapshot

    def _duration(self, piece: Piece) -> float:
        if self.rate:
            return len(piece.samples) / self.rate
        earlier, self._last_row = self._last_row, time.monotonic()
        return min(self._last_row - earlier, LONGEST_ROW_SECONDS)
