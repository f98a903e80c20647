"""The one interface between sensors and everything else."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.floating[Any]]

# No read waits much longer than this, so that a stop is never held up.
READ_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class StreamInfo:
    """Channels in the order and the units of a block. Telemetry has no rate."""

    sample_rate: float | None
    names: tuple[str, ...]
    units: tuple[str, ...]


@dataclass(slots=True)
class Block:
    samples: Samples  # (samples, channels), C-contiguous, with no gap inside
    sample_rate: float | None  # as the device runs, which may not be as it was asked to
    gap: bool = False  # these samples do not follow on from the last ones
    lost: int = 0  # how many are missing before them, where that is known
    time: float | None = None  # Unix seconds, of the first sample, if that was not just now


class SourceError(Exception):
    """`retry` is false where a person must act: a setting, the firmware or a driver is wrong."""

    def __init__(self, message: str, retry: bool = True) -> None:
        super().__init__(message)
        self.retry = retry


class Source(ABC):
    """A sensor. After any SourceError it can be closed and opened again."""

    def __init__(self, stream: StreamInfo, place: str, telemetry: bool = False) -> None:
        self.stream = stream  # what the machine file asks for
        self.place = place  # names the device in messages
        self.telemetry = telemetry  # rows that come at their own pace, with no rate
        self.usual_wait = 0.0  # seconds without a sample that the driver itself causes
        # Each channel's largest value either way, where the device tells it; known once open.
        self.full_scale: Samples | None = None

    @abstractmethod
    def open(self) -> None:
        """Start sampling, or raise SourceError."""

    @abstractmethod
    def read(self, wanted: int = 1) -> Block | None:
        """What has arrived, as soon as that is about `wanted` samples or READ_SECONDS are up."""

    @abstractmethod
    def close(self) -> None:
        """Release the device. Never raises, and may be called when not open."""

    def hint(self) -> str:
        """What the driver knows of why samples are missing or slow."""
        return ""

    def absent_part(self) -> str:
        """Says which sensors do not answer, where the others still do."""
        return ""

    def part_may_come(self) -> bool:
        """Whether all that is absent may only be slower than the rest."""
        return False

    def is_holding_back(self) -> bool:
        """Whether samples have come that `read` has not given yet."""
        return False

    def require_telemetry(self, protocol: str) -> None:
        if not self.telemetry:
            raise SourceError(
                f'{protocol} gives no waveforms; set kind = "telemetry" in the machine file, or '
                "make it a [[monitor.slow_source]] beside the waveform's source",
                retry=False,
            )

    def stated_rate(self) -> float:
        """For devices that must be told a rate, or tell none."""
        if self.telemetry:
            raise SourceError(f"{self.place} gives waveforms, not telemetry", retry=False)
        if self.stream.sample_rate is None:
            raise SourceError(f"{self.place}: set sample_rate in the machine file", retry=False)
        return self.stream.sample_rate
