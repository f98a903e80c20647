"""Welch and the indicators beside SciPy and NumPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.timing import Race, within
from gearwarden.kernels.indicators import frequency_indicators, time_indicators
from gearwarden.kernels.spectrum import welch
from gearwarden.models.arrays import Float32s, Floats

RATE = 48_000.0


def vibration(channels: int, samples: int) -> Float32s:
    """A tone in noise, over gravity."""
    noise = np.random.default_rng(samples).normal(size=(channels, samples))
    return np.asarray(1 + np.sin(0.3 * np.arange(samples)) + noise, np.float32)


def welch_races() -> Iterator[Race]:
    for channels, samples, segment in [
        (1, 2000, 512),
        (1, 50_000, 4096),
        (4, 48_000, 8192),
        (1, 500_000, 4096),
        (1, 50_000, 1000),
    ]:
        yield from _welch_races(vibration(channels, samples), segment)


def _welch_races(x: Float32s, segment: int) -> Iterator[Race]:
    work = f"Welch, {len(x)} × {x.shape[1]:,} samples, segments of {segment:,}"
    ours = partial(welch, x, RATE, segment)
    taper = scipy.signal.get_window("hann", segment).astype(np.float32)
    scale = np.full(segment // 2 + 1, 2 / (RATE * (taper @ taper)), np.float32)
    scale[[0, -1]] /= 2
    average = np.full(segment, 1 / segment, np.float32)

    def by_hand() -> Floats:
        segments = sliding_window_view(x, segment, axis=1)[:, :: segment // 2]
        centred = segments.copy()
        centred -= (centred @ average)[..., None]
        centred *= taper
        parts = scipy.fft.rfft(centred, overwrite_x=True).view(np.float32)
        squares = np.einsum("csk,csk->ck", parts, parts)
        return np.asarray((squares[:, ::2] + squares[:, 1::2]) * (scale / segments.shape[1]))

    def by_scipy() -> Floats:
        return np.asarray(scipy.signal.welch(x, RATE, taper, segment)[1])

    yield Race(work, ours, {"scipy.signal.welch": by_scipy}, 10, within(1e-3))
    yield Race(work, ours, {"NumPy + scipy.fft": by_hand}, 2, within(1e-3))


def indicator_races() -> Iterator[Race]:
    for rows, samples, segment in [(4, 48_000, 8192), (1, 500_000, 4096), (1000, 500, 500)]:
        x = vibration(rows, samples)
        psd = welch(x, RATE, segment)
        yield Race(
            f"20 indicators, {rows:,} × {samples:,} samples and their spectra",
            partial(_indicators, x, psd, RATE / segment),
            {"NumPy": partial(_numpy_indicators, x, psd, RATE / segment)},
            10,
            within(2e-3, 1e-4),
        )


def _indicators(x: Float32s, psd: Floats, bin_hz: float) -> tuple[Floats, Floats]:
    return time_indicators(x), frequency_indicators(psd, bin_hz)


def _numpy_indicators(x: Float32s, psd: Floats, bin_hz: float) -> tuple[Floats, Floats]:
    """In float32, with every power shared and the sums left to BLAS where it can."""
    n, mean = x.shape[1], x.mean(axis=1)
    centred = x - mean[:, None]
    size, square, below = abs(centred), centred * centred, centred < 0
    cube = square * centred
    energy, peak, mean_size = np.vecdot(centred, centred), size.max(axis=1), size.mean(axis=1)
    std, rms = np.sqrt(energy / (n - 1)), np.sqrt(energy / n)
    of_time = [
        mean,
        std,
        np.vecdot(square, centred) / (energy * std),
        np.vecdot(square, square) / (energy * std**2),
        peak / rms,
        peak / np.sqrt(size).mean(axis=1) ** 2,
        rms / mean_size,
        peak / mean_size,
        np.count_nonzero(below[:, 1:] != below[:, :-1], axis=1) / (n - 1),
        np.vecdot(cube, cube) / (energy * std**4),
    ]

    lines = np.sqrt(psd[:, 1:] * bin_hz)
    count = lines.shape[1]
    hz = bin_hz * np.arange(1, count + 1, dtype=np.float32)
    m0, m1, m2, m3, m4 = np.array([hz**0, hz, hz * hz, hz * hz * hz, (hz * hz) ** 2]) @ lines.T
    height = lines - (m0 / count)[:, None]
    square = height * height
    variance, centre = np.vecdot(height, height) / count, m1 / m0
    deviation = np.sqrt(m2 / m0 - centre**2)
    of_frequency = [
        np.vecdot(square, height) / (count * variance**1.5),
        np.vecdot(square, square) / (count * variance**2),
        centre,
        deviation,
        np.sqrt(m2 / m0),
        deviation / centre,
        m2 / np.sqrt(m0 * m4),
        m2,
        m3,
        m4,
    ]
    return np.column_stack(of_time), np.column_stack(of_frequency)
