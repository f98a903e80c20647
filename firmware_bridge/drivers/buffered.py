"""What DAQ devices share: they fill a buffer of their own, which we empty now and then."""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence

import numpy as np

from gearwarden.firmware_bridge.channels import unit_factors
from gearwarden.firmware_bridge.source import (
    READ_SECONDS,
    Block,
    Samples,
    Source,
    SourceError,
    StreamInfo,
)

BUFFER_SECONDS = 10
SHORTEST_WAIT = 0.005


class BufferedSource(Source):
    def __init__(self, stream: StreamInfo, place: str, telemetry: bool) -> None:
        super().__init__(stream, place, telemetry)
        self.rate = self.stated_rate()  # a driver replaces it with the real one
        self.gap = False  # a driver sets it when samples were lost before those it gives next
        # Where a driver leaves what it cannot give in one piece: (after a gap, numbers).
        self.backlog: deque[tuple[bool, Samples]] = deque()
        self._unsettled = 0
        self._emptied = 0.0
        self._scales, self._offsets = np.ones(len(stream.names)), np.zeros(len(stream.names))

    @abstractmethod
    def start(self) -> None:
        """Set the device up and start it."""

    @abstractmethod
    def take(self) -> Samples | None:
        """The (samples, channels) that are ready, without waiting; or add to `backlog`."""

    @abstractmethod
    def failures(self) -> tuple[type[Exception], ...]:
        """What the vendor's library raises when the device fails."""

    def calibrate(
        self,
        units: Sequence[str],
        gains: Sequence[float] | float = 1.0,
        *,
        largest: Sequence[float] | float,
    ) -> None:
        """The numbers from `take` clip at `largest`. Times `gains`, they are in `units`."""
        scales, self._offsets = unit_factors(units, self.stream.units, self.stream.names)
        self._scales = scales * gains
        self.full_scale = np.abs(self._scales * largest)

    def open(self) -> None:
        self.backlog.clear()
        try:
            self.start()
        except self.failures() as error:
            raise self._failure(error) from error
        self._unsettled = round(self.usual_wait * self.rate)
        self._emptied, self.gap = time.monotonic(), False

    def read(self, wanted: int = 1) -> Block | None:
        numbers = None if self.backlog else self._take_when_due(wanted)
        if self.backlog:
            self.gap, numbers = self.backlog.popleft()
        if numbers is None:
            return None
        settled = numbers[self._unsettled :]
        self._unsettled -= len(numbers) - len(settled)
        if not len(settled):
            return None
        samples = np.ascontiguousarray(settled * self._scales + self._offsets)
        block = Block(samples, self.rate, self.gap)
        self.gap = False
        return block

    def _take_when_due(self, wanted: int) -> Samples | None:
        due = self._emptied + min((wanted + self._unsettled) / self.rate, READ_SECONDS)
        time.sleep(max(due - time.monotonic(), SHORTEST_WAIT))
        self._emptied = time.monotonic()
        try:
            return self.take()
        except self.failures() as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> SourceError:
        return SourceError(f"{self.place}: {' '.join(str(error).split())}")
