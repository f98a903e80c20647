"""A stretch of signal in orders of the input shaft, and the lines in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gearwarden.kernels.envelope import transform
from gearwarden.kernels.tones import prominence
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.measure.speed import FLOOR_BINS


def median(each: Sequence[ArrayLike]) -> Float64s:
    """Of several stretches' figures. Mostly there is one, and NumPy's median is slow to start."""
    return np.asarray(
        each[0] if len(each) == 1 else np.median(np.asarray(each), axis=0), np.float64
    )


@dataclass(frozen=True)
class Tracked:
    """A stretch whose samples lie at even steps of the input shaft's angle."""

    samples: Float32s
    per_turn: float
    rpm: float
    speed_from: Literal["nominal", "spectrum", "sensor"]
    locked: bool = False  # the angle is good to a fraction of a tooth throughout

    @property
    def turns(self) -> float:
        return float(self.samples.shape[1] / self.per_turn)

    def at_speed(self, rpm: float) -> "Tracked":
        """The same samples, now that the spectrum has shown their steady speed."""
        found = Tracked(self.samples, self.per_turn * self.rpm / rpm, rpm, "spectrum")
        vars(found)["spectrum"] = self.spectrum  # where cached_property keeps it
        return found

    @cached_property
    def spectrum(self) -> NDArray[np.complex64]:
        """Bins are `1 / turns` orders apart."""
        return transform(self.samples)

    def tapered(self, channel: int) -> NDArray[np.complex64]:
        """A spectrum through a Hann window, scaled so that a line peaks at its amplitude."""
        spectrum = self.spectrum[channel]
        tapered: NDArray[np.complex64] = spectrum + spectrum
        tapered[1:] -= spectrum[:-1]
        tapered[:-1] -= spectrum[1:]
        return tapered

    @cached_property
    def amplitudes(self) -> Float32s:
        amplitudes = np.empty(self.spectrum.shape, np.float32)
        for channel, row in enumerate(amplitudes):
            np.abs(self.tapered(channel), out=row)
        return amplitudes

    @cached_property
    def ratios(self) -> Float32s:
        """The amplitudes over their floor."""
        return prominence(self.amplitudes, max(FLOOR_BINS, int(2 * self.turns)))

    def lines(self, orders: Float64s, slack: float = 0.0) -> tuple[Float64s, Float64s]:
        """The RMS of each line and its ratio to the floor, (channels, orders); 0 out of range.

        `slack` is how far, as a share of its order, a line may have wandered.
        """
        places = orders * self.turns
        reach = 2 + slack * places
        offsets = np.arange(-int(reach.max()), int(reach.max()) + 1)
        bins = np.rint(places).astype(np.int64)[:, None] + offsets
        last = self.amplitudes.shape[1] - 1
        counted = (np.abs(offsets) <= reach[:, None]) & ((places >= 3) & (places < last))[:, None]
        bins = bins.clip(0, last)
        powers = self.amplitudes[:, bins].astype(np.float64) ** 2 * counted
        power, heights = powers.sum(axis=2), (self.ratios[:, bins] * counted).max(axis=2)
        if not slack:
            # A peak that lies to one side is some other line.
            heights *= np.abs((powers * (bins - places[:, None])).sum(axis=2)) <= power / 2
        # A Hann window spreads a line's power over 1.5 bins.
        return np.sqrt(power / 3), heights.astype(np.float64)


def mean_hz(stretches: list[Tracked]) -> float:
    """The input shaft's speed."""
    return sum(stretch.rpm for stretch in stretches) / len(stretches) / 60
