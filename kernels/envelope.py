"""Squared envelopes of frequency bands, and their spectra.

A band is cut from one transform of the signal and turned back at its own low rate, so that a
narrow band costs little (Ho and Randall, 2000).
"""

import math

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.fft import c2c, c2r, good_size, prev_good_size, r2c
from gearwarden.kernels.jit import kernel
from gearwarden.kernels.signals import Float32s, Floats

Spectrum = NDArray[np.complex64]

_RUN = 64  # bins that share a table of turning factors


def fast_length(least: float) -> int:
    """The shortest even length from `least` up whose transform is fast."""
    return 2 * good_size(max(1, math.ceil(least / 2)), True)


def fast_length_within(most: float) -> int:
    """The longest even length up to `most` whose transform is fast; at least 2."""
    return 2 * prev_good_size(max(1, int(most / 2)), True)


def transform(x: Floats) -> Spectrum:
    """The one-sided Fourier transform of each row less its mean, divided by the row's length."""
    x = _as_rows(x)
    return _transform(x, 0, x.shape[1] // 2 + 1)


def envelope_spectrum(x: Floats, low: int, high: int, lines: int) -> Float32s:
    """Amplitudes of the first `lines` lines of each row's squared envelope; line 0 is its mean.

    The band is from bin `low` up to bin `high` of the row's transform. Lines are one bin apart.
    """
    x = _as_rows(x)
    _check_bands(np.array([[low, high]]), x.shape[1] // 2 + 1, lines)
    return _envelope_amplitudes(_transform(x, low, high), lines)


def band_envelopes(spectrum: Spectrum, bands: NDArray[np.int64], lines: int) -> Spectrum:
    """The first Fourier coefficients of each band's squared envelope, over its mean, less one.

    `spectrum` is one row of `transform`, and each row of `bands` a range of its bins.
    """
    _check_bands(bands, len(spectrum), lines)
    return _band_envelopes(spectrum, bands, lines)


def low_passed(spectra: Spectrum, samples: int) -> Float32s:
    """The signal of each row of `transform`, at the lower rate that gives this many samples."""
    if spectra.ndim != 2 or not 0 < samples // 2 < spectra.shape[1]:
        raise ValueError(f"the spectra hold too few bins for {samples} samples")
    return _inverse(np.ascontiguousarray(spectra[:, : samples // 2 + 1]), samples)


def add_power_spectra(
    total: Float32s, weights: Float32s, envelopes: Float32s, segment: int, step: float
) -> None:
    """Add each row's power spectra over half-overlapping Hann segments to a weighted sum.

    A segment weighs the inverse of its variance, so that a knock cannot drown the others. The
    three columns of `weights` sum the weights, their inverses, and ones. The columns of `total`
    lie `step` cycles per sample apart; over the summed weight, a cosine of amplitude 2 peaks at 1.
    """
    fits = (
        weights.shape == (len(total), 3) == (len(envelopes), 3)
        and 2 <= segment <= envelopes.shape[1]
    )
    if not (fits and step > 0):
        raise ValueError("the segment or the spectra do not fit the envelopes")
    _add_power_spectra(total, weights, envelopes, segment, step)


def _as_rows(x: Floats) -> Float32s:
    if x.ndim != 2 or x.shape[1] < 2:
        raise ValueError("the signal must have the shape (channels, samples)")
    return np.ascontiguousarray(x, np.float32)


def _check_bands(bands: NDArray[np.int64], bins: int, lines: int) -> None:
    if lines < 1 or bands.min() < 0 or bands.max() > bins or (bands[:, 0] >= bands[:, 1]).any():
        raise ValueError(f"a band must be a range within the {bins} bins, with a line or more")


@kernel
def _real_lines(x: Float32s, first: int, lines: Spectrum) -> None:
    """Bins from `first` on, up to Nyquist, of the transform of `x` over its length.

    The library's complex transform of sample pairs is three times as fast as its real one, and
    only the bins that are wanted need untangling.
    """
    half = len(x) // 2
    if len(x) % 2:
        whole = np.empty(half + 1, np.complex64)
        r2c(x, whole, np.zeros(1, np.int64), True, np.float32(1 / len(x)), 1)  # type: ignore[arg-type]
        for i in range(len(lines)):
            lines[i] = whole[first + i]
        return
    pairs = np.empty(half + 1, np.complex64)
    scale = np.float32(0.5 / len(x))
    c2c(x.view(np.complex64), pairs[:half], np.zeros(1, np.int64), True, scale, 1)  # type: ignore[arg-type]
    pairs[half] = pairs[0]
    near = np.empty(_RUN, np.complex64)
    turn, step = -1j, np.exp(-1j * np.pi / half)
    for i in range(_RUN):
        near[i] = turn
        turn *= step
    far, stride = np.exp(-1j * np.pi * first / half), np.exp(-1j * np.pi * _RUN / half)
    for start in range(0, len(lines), _RUN):
        up, down = np.uint64(first + start), np.uint64(half - first - start)
        base, out = np.complex64(far), lines[start:]
        for i in range(np.uint64(min(_RUN, len(out)))):
            a, b = pairs[up + i], pairs[down - i].conjugate()
            out[i] = (a + b) + (a - b) * (base * near[i])
        far *= stride


@kernel
def _transform(x: Float32s, low: int, high: int) -> Spectrum:
    spectrum = np.empty((len(x), high - low), np.complex64)
    for row in range(len(x)):
        _real_lines(x[row], low, spectrum[row])
        if low == 0:
            spectrum[row, 0] = 0
    return spectrum


@kernel
def _envelope_lines(band: Spectrum, lines: Spectrum) -> None:
    """Fill `lines` with the Fourier coefficients of the band's squared envelope."""
    kept = min(len(lines), len(band))
    # With this much padding, no line that is kept is an alias.
    size = 2 * good_size(max((len(band) + kept + 1) // 2, kept), True)
    analytic = np.zeros(size, np.complex64)
    for i in range(len(band)):
        analytic[i] = band[i]
    axis = np.zeros(1, np.int64)
    c2c(analytic, analytic, axis, False, np.float32(2), 1)  # type: ignore[arg-type]
    parts = analytic.view(np.float32)
    power = np.empty(size, np.float32)
    for i in range(size):
        power[i] = parts[2 * i] * parts[2 * i] + parts[2 * i + 1] * parts[2 * i + 1]
    _real_lines(power, 0, lines[:kept])
    for i in range(kept, len(lines)):
        lines[i] = 0


@kernel
def _envelope_amplitudes(spectrum: Spectrum, count: int) -> Float32s:
    amplitudes = np.empty((len(spectrum), count), np.float32)
    lines = np.empty(count, np.complex64)
    for row in range(len(spectrum)):
        _envelope_lines(spectrum[row], lines)
        for i in range(count):
            real, imaginary = np.float64(lines[i].real), np.float64(lines[i].imag)
            amplitudes[row, i] = 2 * np.sqrt(real * real + imaginary * imaginary)
        amplitudes[row, 0] /= 2
    return amplitudes


@kernel
def _band_envelopes(spectrum: Spectrum, bands: NDArray[np.int64], count: int) -> Spectrum:
    envelopes = np.empty((len(bands), count), np.complex64)
    for band in range(len(bands)):
        lines = envelopes[band]
        _envelope_lines(spectrum[bands[band, 0] : bands[band, 1]], lines)
        scale = np.float32(1 / lines[0].real if lines[0].real > 0 else 0)
        lines[0] = 0
        for i in range(count):
            lines[i] *= scale
    return envelopes


@kernel
def _inverse(spectra: Spectrum, samples: int) -> Float32s:
    signals = np.empty((len(spectra), samples), np.float32)
    c2r(spectra, signals, np.ones(1, np.int64), False, np.float32(1), 1)  # type: ignore[arg-type]
    return signals


@kernel
def _add_power_spectra(
    total: Float32s, weights: Float32s, envelopes: Float32s, segment: int, step: float
) -> None:
    rows, points = envelopes.shape
    count = 1 + int(2 * (points - segment) / segment + 0.5)
    size = 2 * good_size(segment, True)  # padded, so that a line between two bins loses little
    window = np.empty(segment, np.float32)
    for i in range(segment):
        window[i] = (1 - np.cos(2 * np.pi * (i + 0.5) / segment)) / segment
    frames = np.zeros((rows, size), np.float32)
    spectra = np.empty((rows, size // 2 + 1), np.complex64)
    power = np.zeros((rows, size // 2 + 1), np.float32)
    shares = np.empty(rows, np.float32)
    axis = np.ones(1, np.int64)
    for k in range(count):
        start = k * (points - segment) // max(count - 1, 1)
        for row in range(rows):
            source, frame = envelopes[row, start:], frames[row]
            mean = np.float32(0)
            for i in range(segment):
                mean += source[i] * window[i]
            energy = np.float32(0)
            for i in range(segment):
                frame[i] = (source[i] - mean) * window[i]
                energy += frame[i] * frame[i]
            shares[row] = 1 / energy if energy > 1e-20 else 0
            weights[row, 0] += shares[row]
            weights[row, 1] += energy
            weights[row, 2] += 1
        r2c(frames, spectra, axis, True, np.float32(1), 1)  # type: ignore[arg-type]
        for row in range(rows):
            parts, sums, share = spectra[row].view(np.float32), power[row], shares[row]
            for i in range(len(sums)):
                real, imaginary = parts[2 * i], parts[2 * i + 1]
                sums[i] += share * (real * real + imaginary * imaginary)
    for row in range(rows):
        for column in range(total.shape[1]):
            place = min(column * step * size, size // 2 - 1)
            below = int(place)
            rise = power[row, below + 1] - power[row, below]
            total[row, column] += power[row, below] + (place - below) * rise
