"""Cutting a stream of blocks into windows that do not depend on where the blocks end."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from gearwarden.kernels.windows import split_channels
from gearwarden.models.arrays import Float32s, Float64s, Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine

MIN_WINDOW_SAMPLES = 32
MAX_WINDOW_VALUES = 1 << 25


class Window(Struct):
    samples: Float32s  # (channels, samples) less `offsets`; valid until the next window is whole
    offsets: Float64s
    after_gap: bool


def window_length(machine: Machine, rate: float) -> int:
    seconds = machine.window_seconds()
    length = round(seconds * rate)
    described = f"{machine.name}: a window of {seconds:g} s at {rate:g} Hz holds {length:,} samples"
    if length < MIN_WINDOW_SAMPLES:
        raise InputError(
            f"{described}, and at least {MIN_WINDOW_SAMPLES} are needed. Lengthen `window`, or "
            'set kind = "telemetry" if each row is a reading rather than a waveform sample'
        )
    if length * len(machine.channels) > MAX_WINDOW_VALUES:
        raise InputError(
            f"{described} per channel; the limit is {MAX_WINDOW_VALUES:,} in all. Shorten `window`"
        )
    return length


class Windower:
    def __init__(self, channels: int, length: int) -> None:
        self._samples = np.empty((channels, length), np.float32)
        self._spare = np.empty_like(self._samples)
        self._offsets = np.zeros(channels)
        self._filled = 0
        self._after_gap = True

    def mark_gap(self) -> None:
        """Drop the unfinished window, since no window may span a gap."""
        self._filled = 0
        self._after_gap = True

    def feed(self, block: Floats) -> Iterator[tuple[int, Window]]:
        """Each window that this block completes, and how much of the block lies before its end."""
        length = self._samples.shape[1]
        used = 0
        while used < len(block):
            if not self._filled:
                first = block[used].astype(np.float64)
                self._offsets = np.where(np.isfinite(first), first, 0.0)
            part = block[used : used + length - self._filled]
            split_channels(part, self._offsets, self._samples, self._filled)
            used += len(part)
            self._filled += len(part)
            if self._filled == length:
                window = Window(self._samples, self._offsets, self._after_gap)
                self._samples, self._spare = self._spare, self._samples
                self._filled, self._after_gap = 0, False
                yield used, window

    def pending(self) -> Float64s:
        """The unfinished window, as a block."""
        return np.ascontiguousarray(self._samples[:, : self._filled].T + self._offsets)
