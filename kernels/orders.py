"""Order tracking: a signal taken at even steps of shaft angle, and its synchronous average."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel, kernel
from gearwarden.kernels.lanes import WIDE, whole_vectors
from gearwarden.kernels.signals import Float32s, Float64s, Floats, aligned
from gearwarden.kernels.unrolled import Index, Memory, totals, unrolled

Places = NDArray[np.int64]  # in a signal, counted in phases of a sample

# A windowed sinc, flat within 0.1% up to 0.36 of the sample rate. A spline dulls the high bands,
# in which bearings ring, by an amount that varies and so passes for a modulation.
_TAPS = 16
_PHASES = 512
_KAISER_BETA = 7.0


def resample_by_angle(x: Floats, turns: Float64s, per_turn: float) -> Float32s:
    """Each row at `per_turn` even steps a turn, from the angle of its first sample on.

    `turns` is the shaft's angle at even steps from the first sample to the last, and must not fall.
    """
    if x.ndim != 2 or turns.ndim != 1 or not 2 <= len(turns) <= x.shape[1]:
        raise ValueError("give a signal (channels, samples) and at most one angle a sample")
    steps = (turns[-1] - turns[0]) * per_turn
    if not 0 < steps <= 64 * x.shape[1]:
        raise ValueError("the angle must rise, by at most 64 steps a sample")
    count = int(steps + 1e-6) + 1
    places, stride = np.zeros(whole_vectors(count), np.int64), (x.shape[1] - 1) / (len(turns) - 1)
    turns = np.ascontiguousarray(turns, np.float64)
    _find_places(turns, 1 / per_turn, stride * _PHASES, places[:count])
    values = np.empty(len(x) * count + WIDE, np.float32)
    for row, signal in enumerate(x):
        _interpolate(_padded(signal), _sinc_table(), places, values[row * count :])
    return values[:-WIDE].reshape(len(x), count)


def synchronous_averages(x: Float32s, per_turn: float, points: int) -> Float32s:
    """The mean turn of each row, over its even turns and over its odd ones: (rows, 2, points).

    `x` is sampled evenly in angle, `per_turn` times a turn. Only whole turns count. The first and
    last weigh less, which keeps out the tones of other shafts.
    """
    if x.ndim != 2 or not 1 <= per_turn <= x.shape[1] / 2 or points < 1:
        raise ValueError("give a signal (channels, samples) of two turns or more, and its points")
    turns = int(x.shape[1] / per_turn)
    taper = np.sin(np.pi * (np.arange(turns, dtype=np.float32) + 0.5) / turns)
    halves = [taper[half::2] / taper[half::2].sum() for half in (0, 1)]
    places = np.zeros(whole_vectors(turns * points), np.int64)
    starts, offsets = (per_turn * _PHASES * np.arange(count) for count in (turns, points))
    grid = places[: turns * points].reshape(turns, points)
    np.add(starts[:, None] + 0.5, offsets / points, out=grid, casting="unsafe")
    values = np.empty(len(places), np.float32)
    each_turn = values[: turns * points].reshape(turns, points)
    averages = np.empty((len(x), 2, points), np.float32)
    for row, signal in enumerate(x):
        _interpolate(_padded(signal), _sinc_table(), places, values)
        for half, weights in enumerate(halves):
            np.einsum("t,tp->p", weights, each_turn[half::2], out=averages[row, half])
    return averages


@cache
def _sinc_table() -> Float32s:
    offsets = np.arange(_TAPS) - (_TAPS // 2 - 1) - np.arange(_PHASES)[:, None] / _PHASES
    table = np.sinc(offsets) * np.i0(_KAISER_BETA * np.sqrt(1 - (2 * offsets / _TAPS) ** 2))
    return aligned(table / table.sum(axis=1, keepdims=True), np.dtype(np.float32))


def _padded(signal: Floats) -> Float32s:
    """With its end values repeated, so that no tap falls outside."""
    padded, start = np.empty(len(signal) + _TAPS, np.float32), _TAPS // 2 - 1
    end = start + len(signal)
    padded[:start], padded[start:end], padded[end:] = signal[0], signal, signal[-1]
    return padded


@borrowing_kernel
def _find_places(turns: Float64s, step: float, stride: float, places: Places) -> None:
    knot, one, last = np.uint64(0), np.uint64(1), np.uint64(len(turns) - 2)
    for k in range(len(places)):
        angle = turns[0] + k * step
        while knot < last and turns[knot + one] < angle:
            knot += one
        share = (angle - turns[knot]) / (turns[knot + one] - turns[knot])
        share = min(share, 1.0) if share > 0 else 0.0  # even where an angle is NaN
        places[k] = int(stride * (np.int64(knot) + share) + 0.5)


@borrowing_kernel
def _interpolate(padded: Float32s, table: Float32s, places: Places, values: Float32s) -> None:
    _sum_taps(padded, table, places, len(places), values)


@unrolled
def _sum_taps(padded: Memory, table: Memory, places: Memory, count: Index, values: Memory) -> None:
    for first in count.below(WIDE):
        sums = []
        for place in (places.index(first + k) for k in range(WIDE)):
            i, j = place // _PHASES, place % _PHASES * _TAPS
            head, *others = (padded[i + tap] * table[j + tap] for tap in range(0, _TAPS, WIDE))
            sums.append(sum(others, head))
        values[first] = totals(sums)


@kernel
def rising_edges(x: Floats, low: float, high: float) -> Float64s:
    """Where `x` crosses the middle on each way from below `low` to above `high`, in samples."""
    edges = np.empty(len(x) // 2 + 1)
    middle = (low + high) / 2
    count, armed, crossing = 0, False, 0.0
    for i in range(1, len(x)):
        armed = armed or x[i - 1] < low
        if armed and x[i] >= middle:
            if x[i - 1] < middle:
                crossing = i - (x[i] - middle) / (x[i] - x[i - 1])
            if x[i] > high:
                edges[count] = crossing
                count, armed = count + 1, False
    return edges[:count].copy()
