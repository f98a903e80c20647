"""The supply's line in a motor's currents and voltages: its frequency and its phasors."""

import math

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel
from gearwarden.kernels.signals import Float64s, Floats
from gearwarden.kernels.spectrum import welch

Complexes = NDArray[np.complex128]


def block_means(
    x: NDArray[np.float32], rows: NDArray[np.int64], offsets: Float64s, factor: int
) -> Float64s:
    """These rows of (channels, samples), plus `offsets`, at 1 / `factor` of the rate.

    What would fold onto a low frequency lies near a null of the mean's response.
    """
    if factor < 1 or len(offsets) != len(rows) or not 0 <= rows.min() <= rows.max() < len(x):
        raise ValueError("the rows, their offsets or the factor do not fit the signal")
    out = np.empty((len(rows), x.shape[1] // factor))
    _block_means(np.ascontiguousarray(x, np.float32), rows, offsets, factor, out)
    return out


def strongest_line(x: Float64s) -> float:
    """In cycles a sample, over all of (channels, samples) that are finite; 0 if there is none.

    The tone's place between two bins of a Hann window follows from their ratio (Grandke, 1983).
    """
    length = x.shape[1]
    if length > 1024:
        length = 1 << (length.bit_length() - 1)  # the fastest
    psd = welch(x[:, -length:].astype(np.float32, "C"), 1.0, length)
    return float(_strongest_line(psd) / length)


def phasors(x: Float64s, cycles: float, length: int, hop: int) -> tuple[Complexes, Float64s]:
    """The RMS phasor at `cycles` a sample, and the variance, in Hann frames of (channels, samples).

    Both are shaped (channels, frames). Each channel's mean is left out. Angles count from the
    first sample, so a steady tone at that very frequency gives the same phasor in every frame.
    """
    if not (hop >= 1 and 2 <= length <= x.shape[1]):
        raise ValueError(f"frames of {length} samples, {hop} apart, do not fit {x.shape[1]}")
    shape = len(x), (x.shape[1] - length) // hop + 1
    out, variances = np.empty(shape, np.complex128), np.empty(shape)
    _phasors(np.ascontiguousarray(x), cycles, hop, np.empty((3, length)), out, variances)
    return out, variances


@borrowing_kernel
def _block_means(
    x: NDArray[np.float32], rows: NDArray[np.int64], offsets: Float64s, factor: int, out: Float64s
) -> None:
    for i in range(len(rows)):
        row, means = x[rows[i]], out[i]
        for j in range(len(means)):
            total, start = np.float32(0), np.uint64(j * factor)
            for k in range(factor):
                total += row[start + np.uint64(k)]
            means[j] = total / factor + offsets[i]


@borrowing_kernel
def _strongest_line(psd: Floats) -> float:
    best, row, peak = 0.0, 0, 0
    for i in range(psd.shape[0]):
        for k in range(2, psd.shape[1] - 1):
            if best < psd[i, k] < math.inf:
                best, row, peak = psd[i, k], i, k
    if not peak:
        return 0.0
    side = 1 if psd[row, peak + 1] > psd[row, peak - 1] else -1
    ratio = math.sqrt(psd[row, peak + side] / best)
    return peak + side * (2 * ratio - 1) / (ratio + 1)


@borrowing_kernel
def _phasors(
    x: Float64s, cycles: float, hop: int, taps: Float64s, out: Complexes, variances: Float64s
) -> None:
    length = taps.shape[1]
    weights, cosines, sines = taps[0], taps[1], taps[2]
    # Turning a phasor step by step is far cheaper than a sine for each tap.
    window_step, tone_step = _turn(1 / length), _turn(-cycles)
    window, tone = _turn(0.5 / length), 1 + 0j
    for k in range(length):
        weights[k] = (1 - window.real) / length
        cosines[k], sines[k] = weights[k] * tone.real, weights[k] * tone.imag
        window *= window_step
        tone *= tone_step
    for i in range(x.shape[0]):
        offset = 0.0
        for k in range(x.shape[1]):
            offset += x[i, k] / x.shape[1]
        origin, origin_step = math.sqrt(2) + 0j, _turn(-cycles * hop)
        for j in range(out.shape[1]):
            frame = x[i, j * hop : j * hop + length]
            mean = square = real = imag = 0.0
            for k in range(length):
                value = frame[k] - offset
                mean += weights[k] * value
                square += weights[k] * value * value
                real += cosines[k] * value
                imag += sines[k] * value
            out[i, j] = complex(real, imag) * origin
            variances[i, j] = square - mean * mean
            origin *= origin_step


@borrowing_kernel
def _turn(cycles: float) -> complex:
    return complex(math.cos(2 * math.pi * cycles), math.sin(2 * math.pi * cycles))
