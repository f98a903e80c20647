"""The envelope spectrum and order tracking beside SciPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.fft
import scipy.interpolate
import scipy.ndimage
import scipy.signal

from benchmarks.signal_races import RATE, vibration
from benchmarks.timing import Race, within
from gearwarden.kernels.envelope import band_envelopes, envelope_spectrum, transform
from gearwarden.kernels.orders import resample_by_angle
from gearwarden.models.arrays import Float32s, Floats

BAND_HZ = (4000, 8000)
BANK_WIDTHS_HZ = (5400, 2700, 1350)
ENVELOPE_HZ = 1000
SHAFT_HZ = 25
STEPS_PER_TURN = 2048


def diagnosis_races() -> Iterator[Race]:
    sizes = [(4, 1), (1, 10)]
    for channels, seconds in sizes:
        yield _envelope_race(vibration(channels, int(seconds * RATE)), seconds)
    if hasattr(scipy.signal, "envelope"):
        yield _bank_race(vibration(1, 2 * int(RATE)), 2)
    for channels, seconds in sizes:
        yield _order_race(channels, int(seconds * RATE))


def _envelope_race(x: Float32s, seconds: int) -> Race:
    low, high, lines = (seconds * hz for hz in (*BAND_HZ, ENVELOPE_HZ))

    def amplitudes(squared: Floats) -> Floats:
        found = 2 * abs(scipy.fft.rfft(squared, norm="forward")[:, :lines])
        found[:, 0] /= 2
        return np.asarray(found)

    def by_hilbert() -> Floats:
        spectrum = scipy.fft.rfft(x)
        spectrum[:, :low] = spectrum[:, high:] = 0
        return amplitudes(abs(scipy.signal.hilbert(scipy.fft.irfft(spectrum))) ** 2)

    def by_envelope() -> Floats:
        # Like ours, this turns the band back at its own low rate.
        points = scipy.fft.next_fast_len(high - low + lines, real=True)
        squared = scipy.signal.envelope(x, (low, high), n_out=points, squared=True, residual=None)
        return amplitudes(squared)

    peers = {"scipy.signal.hilbert": by_hilbert}
    if hasattr(scipy.signal, "envelope"):  # since SciPy 1.15
        peers["scipy.signal.envelope"] = by_envelope
    return Race(
        f"Envelope spectrum of a 4 kHz band, {len(x)} × {x.shape[1]:,} samples",
        partial(envelope_spectrum, x, low, high, lines),
        peers,
        5,
        within(absolute=1e-5),
    )


def _bank_race(x: Float32s, seconds: int) -> Race:
    """The search for the best band, which is how diagnosis uses envelopes."""
    lines = seconds * ENVELOPE_HZ
    bands = seconds * np.array(
        [(1 + k * hz // 2, 1 + k * hz // 2 + hz) for hz in BANK_WIDTHS_HZ for k in range(7)]
    )

    def by_envelope() -> Floats:
        rows = []
        for low, high in bands.tolist():
            points = scipy.fft.next_fast_len(high - low + lines, real=True)
            squared = scipy.signal.envelope(
                x[0], (low, high), n_out=points, squared=True, residual=None
            )
            amplitudes = abs(scipy.fft.rfft(squared)[:lines])
            rows.append(amplitudes[1:] / amplitudes[0])
        return np.array(rows)

    return Race(
        f"Envelope spectra of {len(bands)} bands, 1 × {x.shape[1]:,} samples",
        lambda: abs(band_envelopes(transform(x)[0], bands, lines)[:, 1:]),
        {"scipy.signal.envelope": by_envelope},
        5,
        within(absolute=1e-4),
    )


def _order_race(channels: int, samples: int) -> Race:
    numbers = np.arange(samples, dtype=float)
    turns = SHAFT_HZ * numbers / RATE + 0.05 * np.sin(2 * np.pi * numbers / RATE)
    x = np.sin(2 * np.pi * np.outer(31 + np.arange(channels), turns)).astype(np.float32)

    def places() -> Floats:
        angles = np.arange(int(turns[-1] * STEPS_PER_TURN) + 1) / STEPS_PER_TURN
        return np.asarray(np.interp(angles, turns, numbers))

    def by_ndimage() -> Floats:
        at = places()[None]
        return np.array([scipy.ndimage.map_coordinates(row, at, mode="nearest") for row in x])

    def by_spline() -> Floats:
        return np.asarray(scipy.interpolate.CubicSpline(numbers, x, axis=1)(places()))

    return Race(
        f"Order tracking, {channels} × {samples:,} samples",
        partial(resample_by_angle, x, turns, STEPS_PER_TURN),
        {"scipy.ndimage": by_ndimage, "CubicSpline": by_spline},
        5,
        # Each method guesses differently at what lies beyond the ends.
        lambda ours, theirs: within(absolute=2e-3)(ours[:, 16:-16], theirs[:, 16:-16]),
    )
