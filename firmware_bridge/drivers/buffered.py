"""What DAQ devices share: they fill a buffer of their own, which we empty now and then."""

import time
from abc import abstractmethod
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
        self._unsettled = 0
        self._emptied = 0.0
        self._scales, self._offsets = np.ones(len(stream.names)), np.zeros(len(stream.names))

    @abstractmethod
    def start(self) -> None:
        """Set the device up and start it."""

    @abstractmethod
    def take(self) -> Samples | None:
        """The (samples, channels) that are ready, without waiting."""

    @abstractmethod
    def failures(self) -> tuple[type[Exception], ...]:
        """What the vendor's library raises when the device fails."""

    def calibrate(self, units: Sequence[str], gains: Sequence[float] | float = 1.0) -> None:
        """Say that the numbers from `take`, times `gains`, are in `units`."""
        scales, self._offsets = unit_factors(units, self.stream.units, self.stream.names)
        self._scales = scales * gains

    def open(self) -> None:
        try:
            self.start()
        except self.failures() as error:
            raise self._failure(error) from error
        self._unsettled = round(self.usual_wait * self.rate)
        self._emptied, self.gap = time.monotonic(), False

    def read(self, wanted: int = 1) -> Block | None:
        due = self._emptied + min((wanted + self._unsettled) / self.rate, READ_SECONDS)
        time.sleep(max(due - time.monotonic(), SHORTEST_WAIT))
        self._emptied = time.monotonic()
        try:
            numbers = self.take()
        except self.failures() as error:
            raise self._failure(error) from error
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

    def _failure(self, error: Exception) -> SourceError:
        return SourceError(f"{self.place}: {' '.join(str(error).split())}")
