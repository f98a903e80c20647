"""Envelope spectra of a bank of bands, in orders of one shaft, averaged over stretches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.envelope import add_power_spectra, band_envelopes, fast_length, low_passed
from gearwarden.kernels.tones import prominence
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.measure.speed import FLOOR_BINS

# Finer resolution would only split the lines, which slip smears by about a thousandth.
SEGMENT_TURNS = 32
POINTS_PER_BIN = 2
USABLE = 0.9  # of the spectrum; an anti-alias filter takes the rest
# A band's envelope holds nothing as fast as the band is wide.
HIGHEST_IN_BAND = 0.75
AMPLE = 6.0  # times the highest order wanted: such a band is wider than any resonance needs
LEVELS = 6
BANDS_PER_LEVEL = 7
# Tones are cut down to this ratio over the floor, or their beats would pass for impacts.
TONE_LIMIT = 5.0
# The floor is not known well enough for more averages to add certainty.
MOST_AVERAGES = 16.0


@dataclass(frozen=True)
class EnvelopeSpectra:
    """A row for each channel and band; columns are `step` orders of the shaft apart."""

    step: float
    ratios: Float32s  # power over the floor, 1 in noise
    depths: Float32s  # power as a share of that of an endless train of sharp impacts
    burstiness: Float64s  # by how much more each row is modulated on average than when quiet
    averages: float  # how many independent spectra the mean is worth
    channels: NDArray[np.int64]
    bands: Float64s  # each row's edges, in orders of the input shaft
    shaft: float  # its order

    @property
    def bin_orders(self) -> float:
        """The resolution."""
        return POINTS_PER_BIN * self.step


def envelope_spectra(
    stretches: list[Tracked], channels: list[int], highest_orders: dict[float, float]
) -> dict[float, EnvelopeSpectra]:
    """Spectra for each shaft (by its order), up to the given order of that shaft."""
    width = USABLE / 2 * min(stretch.per_turn for stretch in stretches)
    tops = {
        shaft: min(shaft * order, HIGHEST_IN_BAND * width)
        for shaft, order in highest_orders.items()
    }
    bands = _bank(width, min(tops.values()), max(tops.values()))
    typical = float(np.median([stretch.turns for stretch in stretches]))
    sums = {shaft: _Sum(shaft, top, bands, channels, typical) for shaft, top in tops.items()}
    for stretch in stretches:
        if stretch.turns < 0.7 * typical:
            continue  # its lines would be broader than the others'
        bins = np.rint(bands * stretch.turns).astype(np.int64)
        bins[:, 1] = np.maximum(bins[:, 1], bins[:, 0] + 1)
        lines = max(total.points(stretch.turns) for total in sums.values()) // 2 + 1
        for number, channel in enumerate(channels):
            spectrum = stretch.spectrum[channel]
            envelopes = band_envelopes(whitened(spectrum, stretch.turns), bins, lines)
            for total in sums.values():
                total.add(number, envelopes, stretch.turns)
    return {shaft: total.spectra() for shaft, total in sums.items()}


def _bank(width: float, lowest_top: float, highest_top: float) -> Float64s:
    """Half-overlapping bands of halving widths. Like resonances, they widen with frequency."""
    widths = [width / 2**level for level in range(LEVELS)]
    # At high rates the costly whole and halves add nothing to the quarters.
    first = sum(size >= AMPLE * highest_top for size in widths[1:3])
    return np.array(
        [
            (k * size / 2, k * size / 2 + size)
            for level, size in enumerate(widths)
            for k in range(min(BANDS_PER_LEVEL, 2 ** (level + 1) - 1))
            if level >= first and (not level or HIGHEST_IN_BAND * size >= lowest_top)
        ]
    )


def whitened(spectrum: NDArray[np.complex64], turns: float) -> NDArray[np.complex64]:
    amplitudes = np.abs(spectrum)
    ratios = prominence(amplitudes[None], max(FLOOR_BINS, int(2 * turns)))[0]
    gains = np.minimum(ratios, TONE_LIMIT, out=ratios)
    gains /= np.maximum(amplitudes, 1e-30, out=amplitudes)
    return np.asarray(spectrum * gains)


class _Sum:
    def __init__(
        self, shaft: float, top: float, bands: Float64s, channels: list[int], input_turns: float
    ) -> None:
        self._shaft, self._top, self._channels = shaft, top, channels
        widths = bands[:, 1] - bands[:, 0]
        self._bands = bands[HIGHEST_IN_BAND * widths >= top * (1 - 1e-9)]  # the first few
        self._segment_turns = min(SEGMENT_TURNS / shaft, input_turns)
        self._step = 1 / (POINTS_PER_BIN * self._segment_turns)
        columns = max(int(top / self._step), 2)
        self._total = np.zeros((len(channels), len(self._bands), columns), np.float32)
        self._weights = np.zeros((len(channels), len(self._bands), 3), np.float32)
        self._averages = 0.0

    def points(self, input_turns: float) -> int:
        """How many samples of an envelope hold the orders wanted."""
        return fast_length(2.1 * self._top * input_turns + 4)

    def add(self, channel: int, envelopes: NDArray[np.complex64], input_turns: float) -> None:
        points = self.points(input_turns)
        segments = max(1.0, input_turns / self._segment_turns)
        add_power_spectra(
            self._total[channel],
            self._weights[channel],
            low_passed(envelopes[: len(self._bands)], points),
            max(2, int(points / segments)),
            self._step * input_turns / points,
        )
        if channel == 0:
            # Hann segments that overlap by half are nearly independent.
            self._averages += 1 + 1.8 * (segments - 1) * (segments >= 1.25)

    def spectra(self) -> EnvelopeSpectra:
        channels, bands, columns = self._total.shape
        weights, variances, counts = self._weights.reshape(-1, 3).astype(np.float64).T
        depths = self._total.reshape(-1, columns) / weights.clip(1e-30).astype(np.float32)[:, None]
        # The floor is a mean of amplitudes, whose square falls short of the mean power.
        shortfall = 1 - 1 / (4 * self._averages) + 1 / (32 * self._averages**2)
        ratios = prominence(np.sqrt(depths), POINTS_PER_BIN * FLOOR_BINS) ** 2
        return EnvelopeSpectra(
            self._step / self._shaft,
            ratios * np.float32(shortfall),
            depths,
            np.sqrt(weights * variances) / counts,
            min(self._averages, MOST_AVERAGES),
            np.repeat(self._channels, bands),
            np.tile(self._bands, (channels, 1)),
            self._shaft,
        )
