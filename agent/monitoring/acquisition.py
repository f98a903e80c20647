"""The thread that reads one source. It never waits: what scoring cannot take is counted."""

import logging
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import NamedTuple

from gearwarden.firmware_bridge.config import SourceConfig
from gearwarden.firmware_bridge.factory import make_source
from gearwarden.firmware_bridge.source import Block, SourceError, StreamInfo
from gearwarden.firmware_bridge.supervisor import Notice, Supervisor
from gearwarden.models.arrays import Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 32_000_000  # 40 s of four channels at 48 kHz
BLOCK_OVERHEAD_BYTES = 400
RESTART_SECONDS = 5.0


class Piece(NamedTuple):
    samples: Floats  # (samples, channels)
    time: float  # Unix seconds of the first sample
    gap: bool


Task = Callable[[], object]
Item = StreamInfo | Piece | Notice | Task


class Acquisition:
    def __init__(self, machine: Machine, config: SourceConfig) -> None:
        names, units = zip(*((c.name, c.unit) for c in machine.channels), strict=True)
        telemetry = machine.kind == "telemetry"
        try:
            source = make_source(config, names, units, machine.sample_rate, telemetry=telemetry)
        except SourceError as error:
            raise InputError(f"source of {machine.name!r}: {error}") from error
        self.supervisor = Supervisor(
            source, window=machine.window_seconds(), silence=config.silence
        )
        self.dropped_samples = 0
        self._items: SimpleQueue[Item] = SimpleQueue()
        # Each counter has one writer, so neither needs a lock.
        self._bytes_put = self._bytes_taken = 0
        self._stop = threading.Event()
        self._last_task: Task = lambda: None
        self._thread = threading.Thread(target=self._work, name=f"read {machine.name}", daemon=True)

    @property
    def lost_samples(self) -> int:
        return self.supervisor.counters.lost + self.dropped_samples

    def start(self) -> None:
        self._thread.start()

    def stop(self, then: Task) -> None:
        """`then` is queued behind the last block."""
        self._last_task = then
        self._stop.set()

    def put(self, task: Task) -> None:
        """Have the reader of this queue do something between two blocks."""
        self._items.put(task)

    def get(self, timeout: float) -> Item | None:
        try:
            item = self._items.get(timeout=timeout)
        except Empty:
            return None
        if isinstance(item, Piece):
            self._bytes_taken += item.samples.nbytes + BLOCK_OVERHEAD_BYTES
        return item

    def _work(self) -> None:
        while not self._stop.is_set():
            try:
                self._read()
            except Exception as error:
                log.exception("%s: the driver failed", self.supervisor.source.place)
                words = f"The driver of {self.supervisor.source.place} failed: {error!r}."
                self._items.put(Notice("driver", "warning", words))
                self.supervisor.mark_gap()
                self.supervisor.heartbeat = time.monotonic()
                self._stop.wait(RESTART_SECONDS)
        self._items.put(self._last_task)

    def _read(self) -> None:
        began, proven = time.monotonic(), False
        for item in self.supervisor.run(self._stop):
            if not isinstance(item, Block):
                self._items.put(item)
                continue
            self._hand_over(item)
            if not proven and time.monotonic() - began > 10 * RESTART_SECONDS:
                self._items.put(Notice("driver", None))
                proven = True

    def _hand_over(self, block: Block) -> None:
        if self._bytes_put - self._bytes_taken > MOST_WAITING_BYTES:
            self.dropped_samples += len(block.samples)
            self.supervisor.mark_gap()
            return
        self._bytes_put += block.samples.nbytes + BLOCK_OVERHEAD_BYTES
        duration = len(block.samples) / block.sample_rate if block.sample_rate else 0.0
        self._items.put(Piece(block.samples, time.time() - duration, block.gap))
