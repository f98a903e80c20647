"""The summed power spectrum of segments of any length.

A few segments go one by one through the general FFT. Many short ones go side by side, a pair in
each lane, and as in segment_power.py a pair is never separated.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.butterflies import POINT, Passes, factorise, get, plan_passes, run_passes
from gearwarden.kernels.fourier import real_bins
from gearwarden.kernels.jit import borrowing_kernel
from gearwarden.kernels.lanes import WIDE, whole_vectors
from gearwarden.kernels.signals import Floats, aligned
from gearwarden.kernels.unrolled import Index, Memory, totals, transposed, unrolled

_BATCH_SAMPLES = 1 << 16  # stay in the cache from one step to the next
_MANY, _SHORT = 64, 2048  # segments, and samples in each


def add_power(x: Floats, hop: int, count: int, scale: float, taper: Floats, out: Floats) -> None:
    """Add to `out` the one-sided power of `count` centred, tapered segments, times `scale`."""
    segment = len(taper)
    passes = _passes(segment, x.dtype) if count >= _MANY and segment <= _SHORT else None
    if passes:
        powers = _side_by_side(x, hop, count, taper, passes)
    else:
        powers = _one_by_one(x, hop, count, taper)
    powers[:, 1 : (segment + 1) // 2] *= 2  # 0 Hz and Nyquist have no mirror image
    out += powers * scale


def _one_by_one(x: Floats, hop: int, count: int, taper: Floats) -> Floats:
    segment, bins = len(taper), len(taper) // 2 + 1
    batch = np.empty((min(count, max(1, _BATCH_SAMPLES // segment)), segment), x.dtype)
    powers = np.zeros((len(x), bins))
    taper = taper * segment  # real_bins divides by the length
    for signal, power in zip(x, powers, strict=True):
        for first in range(0, count, len(batch)):
            rows = batch[: count - first]
            _cut(signal[first * hop :], hop, taper, rows)
            _add_squares(real_bins(rows, 0, bins).view(x.dtype), power)
    return powers


@lru_cache(maxsize=16)
def _passes(segment: int, dtype: np.dtype[Any]) -> Passes | None:
    radices = factorise(segment)
    return plan_passes(segment, radices, dtype) if math.prod(radices) == segment else None


def _side_by_side(x: Floats, hop: int, count: int, taper: Floats, passes: Passes) -> Floats:
    rows = np.zeros((POINT, whole_vectors(len(taper))), x.dtype)
    work = aligned(rows.ravel(), x.dtype)
    powers = np.zeros((len(x), rows.shape[1]))
    for signal, power in zip(x, powers, strict=True):
        _add_pairs(signal, hop, count, taper, passes.radices, passes.turns, rows, work, power)
    bins = np.arange(len(taper) // 2 + 1)
    return np.asarray(powers[:, passes.places[bins]] + powers[:, passes.places[-bins]]) / 2


@borrowing_kernel
def _cut(signal: Floats, hop: int, taper: Floats, rows: Floats) -> None:
    for row in range(len(rows)):
        source, target = signal[row * hop :], rows[row]
        # Subtracting a sample first is exact under a large offset.
        base, offset = source[0], signal.dtype.type(0)
        for k in range(len(taper)):
            target[k] = source[k] - base
            offset += target[k]
        mean = signal.dtype.type(offset / len(taper))
        for k in range(len(taper)):
            target[k] = (target[k] - mean) * taper[k]


@borrowing_kernel
def _add_squares(spectra: Floats, power: Floats) -> None:
    for row in range(len(spectra)):
        parts = spectra[row]
        for k in range(len(power)):
            real, imaginary = parts[2 * k], parts[2 * k + 1]
            power[k] += real * real + imaginary * imaginary


@borrowing_kernel
def _add_pairs(
    signal: Floats,
    hop: int,
    count: int,
    taper: Floats,
    radices: NDArray[np.int64],
    turns: Floats,
    rows: Floats,
    work: Floats,
    power: Floats,
) -> None:
    """The power stays in the scrambled order of the transform."""
    width, sums = rows.shape[1], rows[0]
    for first in range(0, count, POINT):
        _cut(signal[first * hop :], hop, taper, rows[: count - first])
        for row in range(count - first, POINT):
            for k in range(width):
                rows[row, k] = 0
        _into_lanes(rows, width, work)
        run_passes(work, 0, len(taper), radices, turns)
        _sum_squares(work, width, sums)
        for k in range(width):
            power[k] += sums[k]


@unrolled
def _into_lanes(rows: Memory, width: Index, work: Memory) -> None:
    """The first WIDE rows become the real parts, and the others the imaginary ones."""
    for at in width.below(WIDE):
        for part in (0, WIDE):
            columns = transposed([rows[width * (part + row) + at] for row in range(WIDE)])
            for k, column in enumerate(columns):
                work[(at + k) * POINT + part] = column


@unrolled
def _sum_squares(work: Memory, points: Index, sums: Memory) -> None:
    for at in points.below(WIDE):
        each = (get(work, (at + k) * POINT) for k in range(WIDE))
        sums[at] = totals([point.power() for point in each])
