"""Spectra as they are stored, sent and drawn.

A whole spectrum has tens of thousands of bins, nearly all noise. So the peaks are listed, each
with its true frequency and amplitude, and the rest is kept coarsely, as a floor.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from gearwarden.models.arrays import Float64s

DB_PER_STEP = 0.5  # of the floor, whose 256 steps then span 127 dB
SMALLEST, LARGEST = 1e-15, 1e15  # amplitudes; beyond these a sensor is broken

_Hz = Annotated[float, Meta(ge=0, le=1e9)]
_Amplitude = Annotated[float, Meta(ge=0, le=LARGEST)]


class Spectrum(Struct, frozen=True):
    """One channel's. Amplitudes are RMS in its unit; an envelope's are shares of its mean."""

    resolution_hz: _Hz  # between the bins in which the peaks were found
    peak_hz: list[_Hz]  # the most notable first
    peak_amplitudes: list[_Amplitude]
    top_hz: _Hz
    stretch: Annotated[float, Meta(ge=0, le=1)]  # see floor_grid
    floor_top: _Amplitude
    floor: bytes  # each point's highest bin outside the peaks, in steps under `floor_top`

    def __post_init__(self) -> None:
        if len(self.peak_hz) != len(self.peak_amplitudes):
            raise ValueError("each peak needs one frequency and one amplitude")

    def floor_hz(self) -> Float64s:
        return floor_grid(self.top_hz, self.stretch, len(self.floor))

    def floor_amplitudes(self) -> Float64s:
        steps = np.frombuffer(self.floor, np.uint8)
        return self.floor_top * 10 ** (-DB_PER_STEP / 20 * steps)

    def highest_near(self, grid: Float64s, first_peak: int = 0) -> Float64s:
        """The highest of the floor and the peaks about each frequency of `grid`."""
        if not self.floor:
            return np.zeros(len(grid))
        hz, amplitudes = self.floor_hz(), self.floor_amplitudes()
        held = hold_highest(
            np.append(hz, self.peak_hz[first_peak:]),
            np.append(amplitudes, self.peak_amplitudes[first_peak:]),
            grid,
        )
        return np.maximum(held, np.interp(grid, hz, amplitudes, right=0))

    def thinned(self, peaks: int, points: int) -> "Spectrum":
        """With no more than this many of each. The other peaks become part of the floor."""
        grid = floor_grid(self.top_hz, self.stretch, min(points, len(self.floor)))
        return Spectrum(
            self.resolution_hz,
            self.peak_hz[:peaks],
            self.peak_amplitudes[:peaks],
            self.top_hz,
            self.stretch,
            *pack_floor(self.highest_near(grid, first_peak=peaks)),
        )


class HealthySpectra(Struct, frozen=True):
    """What the same channels showed in training."""

    rpm: float | None
    regime: int | None
    spectra: list[Spectrum]
    envelopes: list[Spectrum]


class Spectra(Struct, frozen=True, omit_defaults=True):
    """Of one window. Read them with `of`, which knows both versions."""

    channels: list[str]
    units: list[str]
    rpm: float | None  # None unless it was measured
    # Version 1 has these four: levels in dB at even steps, each the highest near it.
    step_hz: float = 0.0
    spectrum_db: list[list[float]] = []
    envelope_step_hz: float = 0.0
    envelope_db: list[list[float]] = []
    # Version 2 has these.
    regime: int | None = None
    spectra: list[Spectrum] = []
    envelopes: list[Spectrum] = []
    baseline: HealthySpectra | None = None

    def of(self, channel: str) -> tuple[Spectrum, Spectrum] | None:
        """The channel's spectrum and envelope spectrum."""
        if channel not in self.channels:
            return None
        i = self.channels.index(channel)
        if i < min(len(self.spectra), len(self.envelopes)):
            return self.spectra[i], self.envelopes[i]
        if i < min(len(self.spectrum_db), len(self.envelope_db)):
            return (
                _from_version_1(self.step_hz, self.spectrum_db[i]),
                _from_version_1(self.envelope_step_hz, self.envelope_db[i]),
            )
        return None

    def healthy(self) -> "Spectra | None":
        """The baseline that came with them."""
        if (found := self.baseline) is None:
            return None
        return Spectra(
            self.channels,
            self.units,
            found.rpm,
            regime=found.regime,
            spectra=found.spectra,
            envelopes=found.envelopes,
        )


def floor_grid(top_hz: float, stretch: float, points: int) -> Float64s:
    """Evenly spaced if `stretch` is 0. Nearer 1, the points crowd towards the low frequencies."""
    even = np.linspace(0, 1, points)
    return top_hz * even * (1 - stretch + stretch * even)


def hold_highest(hz: Float64s, amplitudes: Float64s, grid: Float64s) -> Float64s:
    """For each frequency of `grid`, the highest of the amplitudes that lie nearest to it."""
    held = np.zeros(len(grid))
    np.maximum.at(held, np.searchsorted((grid[1:] + grid[:-1]) / 2, hz), amplitudes)
    return held


def pack_floor(amplitudes: Float64s) -> tuple[float, bytes]:
    """`floor_top` and `floor` of a Spectrum."""
    amplitudes = amplitudes.clip(SMALLEST, LARGEST)
    top = float(f"{amplitudes.max(initial=SMALLEST):.4g}")
    steps = 20 / DB_PER_STEP * np.log10(top / amplitudes)
    return top, steps.round().clip(0, 255).astype(np.uint8).tobytes()


def _from_version_1(step_hz: float, decibels: list[float]) -> Spectrum:
    step_hz = min(max(step_hz, 0.0), 1e6)
    floor = pack_floor(10 ** (np.clip(decibels, -300, 300) / 20))
    return Spectrum(step_hz, [], [], step_hz * max(len(decibels) - 1, 0), 0.0, *floor)
