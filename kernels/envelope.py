"""Squared envelopes of frequency bands, and their spectra.

A band is cut from one transform of the signal and turned back at its own low rate, so that a
narrow band costs little (Ho and Randall, 2000).
"""

import math
from bisect import bisect_left, bisect_right
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.fourier import ALWAYS_PLANNED, Plan, Spectrum, fft, plan_for, real_bins
from gearwarden.kernels.jit import borrowing_kernel
from gearwarden.kernels.signals import Float32s, Floats

# Even, and with no prime factor over 5; complete up to 2**32.
_FAST_LENGTHS: list[int] = sorted(
    length
    for odd in (3**threes * 5**fives for threes in range(20) for fives in range(14))
    for twos in range(1, 33)
    if (length := odd << twos) <= 1 << 32
)


def fast_length(least: float) -> int:
    """The shortest even length from `least` up whose transform is fast."""
    return _FAST_LENGTHS[bisect_left(_FAST_LENGTHS, least)]


def fast_length_within(most: float) -> int:
    """The longest even length up to `most` whose transform is fast; at least 2."""
    return _FAST_LENGTHS[max(1, bisect_right(_FAST_LENGTHS, most)) - 1]


def transform(x: Floats) -> Spectrum:
    """The one-sided Fourier transform of each row less its mean, divided by the row's length."""
    x = _as_rows(x)
    spectra = real_bins(x, 0, x.shape[1] // 2 + 1)
    spectra[:, 0] = 0
    return spectra


def envelope_spectrum(x: Floats, low: int, high: int, lines: int) -> Float32s:
    """Amplitudes of the first `lines` lines of each row's squared envelope; line 0 is its mean.

    The band is from bin `low` up to bin `high` of the row's transform. Lines are one bin apart.
    """
    x = _as_rows(x)
    _check_bands(np.array([[low, high]]), x.shape[1] // 2 + 1, lines)
    bins = real_bins(x, low, high)
    if low == 0:
        bins[:, 0] = 0
    edges = (high - low) * np.arange(len(x) + 1)
    amplitudes = np.abs(_envelope_lines(bins.ravel(), edges[:-1], edges[1:], lines))
    amplitudes[:, 1:] *= 2
    return amplitudes


def band_envelopes(spectrum: Spectrum, bands: NDArray[np.int64], lines: int) -> Spectrum:
    """The first Fourier coefficients of each band's squared envelope, over its mean, less one.

    `spectrum` is one row of `transform`, and each row of `bands` a range of its bins.
    """
    _check_bands(bands, len(spectrum), lines)
    spectrum = np.ascontiguousarray(spectrum, np.complex64)
    lows, highs = np.ascontiguousarray(bands.T)
    sizes = [_padded_size(width, lines) for width in (highs - lows).tolist()]
    envelopes = np.empty((len(bands), lines), np.complex64)
    for size in set(sizes):
        alike = np.equal(sizes, size)
        envelopes[alike] = _envelope_lines(spectrum, lows[alike], highs[alike], lines)
    means = envelopes[:, :1].real
    parts = envelopes.view(np.float32)
    parts *= np.divide(1, means, out=np.zeros_like(means), where=means > 0)
    envelopes[:, 0] = 0
    return envelopes


def low_passed(spectra: Spectrum, samples: int) -> Float32s:
    """The signal of each row of `transform`, at the lower rate that gives this many samples."""
    if spectra.ndim != 2 or not 0 < samples // 2 < spectra.shape[1]:
        raise ValueError(f"the spectra hold too few bins for {samples} samples")
    # Hartley's transform is its own inverse, so the forward FFT serves (Bracewell, 1984).
    signals = np.empty((len(spectra), samples), np.float32)
    _to_hartley(np.ascontiguousarray(spectra, np.complex64).view(np.float32), 1, signals)
    _to_hartley(real_bins(signals, 0, samples // 2 + 1).view(np.float32), samples, signals)
    return signals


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
    spare = envelopes.shape[1] - segment
    count = 1 + int(2 * spare / segment + 0.5)
    size = fast_length(2 * segment)  # padded, so that a line between two bins loses little
    window = _hann(segment)
    frames = np.zeros((len(envelopes), size), np.float32)
    powers = np.zeros((len(envelopes), size // 2 + 1), np.float32)
    shares = np.empty(len(envelopes), np.float32)
    for k in range(count):
        _cut_frames(envelopes, k * spare // max(count - 1, 1), window, frames, weights, shares)
        _add_powers(real_bins(frames, 0, size // 2 + 1).view(np.float32), shares, powers)
    _add_interpolated(powers, step * size, size * size, total)


def _as_rows(x: Floats) -> Float32s:
    if x.ndim != 2 or x.shape[1] < 2:
        raise ValueError("the signal must have the shape (channels, samples)")
    return np.ascontiguousarray(x, np.float32)


def _check_bands(bands: NDArray[np.int64], bins: int, lines: int) -> None:
    if lines < 1 or bands.min() < 0 or bands.max() > bins or (bands[:, 0] >= bands[:, 1]).any():
        raise ValueError(f"a band must be a range within the {bins} bins, with a line or more")


@lru_cache(maxsize=64)
def _padded_size(width: int, lines: int) -> int:
    """With this many points, no line that a band so wide can hold is an alias."""
    return fast_length(max(width + min(lines, width), 2 * ALWAYS_PLANNED))


def _envelope_lines(
    spectrum: Spectrum, lows: NDArray[np.int64], highs: NDArray[np.int64], lines: int
) -> Spectrum:
    """The Fourier coefficients of the squared envelopes of bands of about one width."""
    width = int((highs - lows).max())
    size = _padded_size(width, lines)
    plan = plan_for(size)
    assert plan
    squares = np.empty((len(lows), size), np.float32)
    analytic, scratch = np.empty(2 * size, np.float32), np.empty(plan.scratch_size, np.float32)
    _squared_envelopes(spectrum.view(np.float32), lows, highs, plan, scratch, analytic, squares)
    found = real_bins(squares, 0, min(lines, width))
    return np.pad(found, ((0, 0), (0, lines - width))) if lines > width else found


@borrowing_kernel
def _squared_envelopes(
    parts: Float32s,
    lows: NDArray[np.int64],
    highs: NDArray[np.int64],
    plan: Plan,
    scratch: Float32s,
    analytic: Float32s,
    squares: Float32s,
) -> None:
    for row in range(len(squares)):
        band, out = parts[2 * lows[row] : 2 * highs[row]], squares[row]
        # The conjugate's forward transform has the same size as the inverse transform.
        for i in range(len(band) // 2):
            analytic[2 * i], analytic[2 * i + 1] = band[2 * i], -band[2 * i + 1]
        padding = analytic[len(band) :]
        for i in range(len(padding)):
            padding[i] = 0
        fft(analytic, analytic, plan, scratch)
        for i in range(len(out)):
            real, imaginary = analytic[2 * i], analytic[2 * i + 1]
            out[i] = np.float32(4) * (real * real + imaginary * imaginary)


@borrowing_kernel
def _to_hartley(spectra: Float32s, scale: int, out: Float32s) -> None:
    """Real less imaginary part, of the two-sided spectrum that each one-sided row stands for."""
    samples, gain = out.shape[1], np.float32(scale)
    for row in range(len(out)):
        parts, values = spectra[row], out[row]
        last = np.uint64(samples)
        for k in range(np.uint64(1), np.uint64((samples + 1) // 2)):
            real, imaginary = parts[k + k] * gain, parts[k + k + np.uint64(1)] * gain
            values[k], values[last - k] = real - imaginary, real + imaginary
        values[0] = parts[0] * gain
        if samples % 2 == 0:
            values[samples // 2] = parts[samples] * gain


@lru_cache(maxsize=4)
def _hann(segment: int) -> Float32s:
    """Its sum is 1."""
    return np.asarray(
        (1 - np.cos(math.tau * (np.arange(segment) + 0.5) / segment)) / segment, np.float32
    )


@borrowing_kernel
def _cut_frames(
    envelopes: Float32s,
    start: int,
    window: Float32s,
    frames: Float32s,
    weights: Float32s,
    shares: Float32s,
) -> None:
    for row in range(len(frames)):
        source, frame = envelopes[row, start:], frames[row]
        mean = energy = np.float32(0)
        for i in range(len(window)):
            mean += source[i] * window[i]
        for i in range(len(window)):
            frame[i] = (source[i] - mean) * window[i]
            energy += frame[i] * frame[i]
        shares[row] = 1 / energy if energy > 1e-20 else 0
        weights[row, 0] += shares[row]
        weights[row, 1] += energy
        weights[row, 2] += 1


@borrowing_kernel
def _add_powers(spectra: Float32s, shares: Float32s, powers: Float32s) -> None:
    for row in range(len(powers)):
        parts, sums, share = spectra[row], powers[row], shares[row]
        for i in range(len(sums)):
            real, imaginary = parts[2 * i], parts[2 * i + 1]
            sums[i] += share * (real * real + imaginary * imaginary)


@borrowing_kernel
def _add_interpolated(powers: Float32s, step: float, scale: float, total: Float32s) -> None:
    for row in range(len(total)):
        power, sums = powers[row], total[row]
        for column in range(len(sums)):
            place = min(column * step, len(power) - 2.0)
            below = np.uint64(np.int64(place))
            rise = power[below + np.uint64(1)] - power[below]
            sums[column] += scale * (power[below] + (place - np.floor(place)) * rise)
