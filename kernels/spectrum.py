"""Welch's power spectral density, and the power in bands and at lines of it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels import any_length_power, segment_power
from gearwarden.kernels.jit import borrowing_kernel
from gearwarden.kernels.signals import Float64s, Floats, as_channels


def welch(x: Floats, rate: float, segment: int, overlap: int | None = None) -> Floats:
    """One-sided density of (channels, samples), in unit²/Hz and the precision of `x`.

    The mean over segments of |FFT(hann · (segment - its mean))|² / (rate · Σ hann²), as
    `scipy.signal.welch` gives by default. Segments overlap by half unless told otherwise.
    Powers of two are the fastest lengths.
    """
    x = as_channels(x)
    channels, samples = x.shape
    hop = segment - (segment // 2 if overlap is None else overlap)
    if not 1 <= segment <= samples:
        raise ValueError(f"a segment of {segment} samples does not fit a signal of {samples}")
    if not 1 <= hop <= segment:
        raise ValueError(f"the overlap must be from 0 to {segment - 1}, not {overlap}")
    if not rate > 0:
        raise ValueError(f"the sample rate must be positive, not {rate}")
    count = (samples - segment) // hop + 1
    psd = np.zeros((channels, segment // 2 + 1), x.dtype)
    add_power, plan = _method(segment, x.dtype)
    add_power(x, hop, count, 1 / (rate * count), plan, psd)
    return psd


def band_powers(psd: Floats, edges: NDArray[np.int64], bin_hz: float) -> Float64s:
    """Mean square of each channel in bins `edges[i]` up to, but not including, `edges[i + 1]`.

    Bins outside the spectrum count as empty.
    """
    psd = as_channels(psd)
    out = np.empty((len(psd), len(edges) - 1))
    _band_powers(psd, np.ascontiguousarray(edges, np.int64), float(bin_hz), out)
    return out


def line_powers(
    psd: Floats, bin_hz: float, lines_hz: Float64s, half_width_hz: Float64s
) -> Float64s:
    """Mean square of each channel within `half_width_hz` of each line.

    A bin counts by the share of it that lies inside, so the result moves smoothly with speed.
    The Hann window spreads a tone over two bins to either side. What lies outside the spectrum
    counts as empty.
    """
    psd = as_channels(psd)
    lines = np.ascontiguousarray(lines_hz, np.float64)
    widths = np.ascontiguousarray(half_width_hz, np.float64)
    if lines.shape != widths.shape:
        raise ValueError("each line needs one half-width")
    out = np.empty((len(psd), len(lines)))
    _line_powers(psd, float(bin_hz), lines, widths, out)
    return out


@lru_cache(maxsize=16)
def _method(segment: int, dtype: np.dtype[Any]) -> tuple[Callable[..., None], Any]:
    """The kernel for this length, and its tables."""
    taper = np.hanning(segment + 1)[:-1] if segment > 1 else np.ones(1)
    taper /= np.sqrt(np.square(taper).sum())
    if segment_power.suits(segment):
        return segment_power.add_power, segment_power.make_plan(taper, dtype)
    return any_length_power.add_power, taper.astype(dtype)


@borrowing_kernel
def _band_powers(psd: Floats, edges: NDArray[np.int64], bin_hz: float, out: Float64s) -> None:
    for channel in range(len(psd)):
        for band in range(len(edges) - 1):
            power = 0.0
            stop = max(min(edges[band + 1], psd.shape[1]), 0)
            for k in range(np.uint64(max(edges[band], 0)), np.uint64(stop)):
                power += psd[channel, k]
            out[channel, band] = power * bin_hz


@borrowing_kernel
def _line_powers(
    psd: Floats, bin_hz: float, lines_hz: Float64s, half_width_hz: Float64s, out: Float64s
) -> None:
    bins = float(psd.shape[1])
    for line in range(len(lines_hz)):
        # On this scale bin k reaches from k to k + 1.
        low = (lines_hz[line] - half_width_hz[line]) / bin_hz + 0.5
        high = (lines_hz[line] + half_width_hz[line]) / bin_hz + 0.5
        for channel in range(len(psd)):
            power = np.nan
            if low <= high:
                power = 0.0
                for k in range(
                    int(min(max(low, 0.0), bins)), int(np.ceil(max(min(high, bins), 0.0)))
                ):
                    power += psd[channel, k] * (min(high, k + 1.0) - max(low, float(k)))
            out[channel, line] = power * bin_hz
