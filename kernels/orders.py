"""Order tracking: a signal taken at even steps of shaft angle, and its synchronous average."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel, inline_kernel, kernel
from gearwarden.kernels.lanes import LANES, Lanes, load, store, transpose
from gearwarden.kernels.signals import Float32s, Float64s, Floats, aligned

Indices = NDArray[np.uint32]

# A windowed sinc, flat within 0.1% up to 0.36 of the sample rate. A spline dulls the high bands,
# in which bearings ring, by an amount that varies and so passes for a modulation.
_TAPS = 2 * LANES
_PHASE_BITS = 9
_PHASES = 1 << _PHASE_BITS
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
    x, turns = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(turns, np.float64)
    count = int(steps + 1e-6) + 1
    room = max(count, LANES)
    starts, values = np.zeros((2, room), np.uint32), np.empty((len(x), room), np.float32)
    padded = np.empty(x.shape[1] + _TAPS, np.float32)
    _resample(x, turns, 1 / per_turn, count, _sinc_table(), starts, padded, values)
    return values[:, :count]


def synchronous_averages(x: Float32s, per_turn: float, points: int) -> Float32s:
    """The mean turn of each row, over its even turns and over its odd ones: (rows, 2, points).

    `x` is sampled evenly in angle, `per_turn` times a turn. Only whole turns count. The first and
    last weigh less, which keeps out the tones of other shafts.
    """
    if x.ndim != 2 or not 1 <= per_turn <= x.shape[1] / 2:
        raise ValueError("give a signal (channels, samples) of two turns or more")
    if points < 1 or points % LANES:
        raise ValueError(f"the points of a turn must be a multiple of {LANES}")
    x, turns = np.ascontiguousarray(x, np.float32), int(x.shape[1] / per_turn)
    weights = np.sin(np.pi * (np.arange(turns) + 0.5) / turns)
    for half in (weights[::2], weights[1::2]):
        half /= half.sum()
    averages = np.zeros((len(x), 2, points), np.float32)
    starts = np.empty((2, points), np.uint32)
    padded = np.empty(x.shape[1] + _TAPS + 1, np.float32)
    _synchronous_averages(x, per_turn, weights, _sinc_table(), starts, padded, averages)
    return averages


@cache
def _sinc_table() -> Float32s:
    offsets = np.arange(_TAPS) - (_TAPS // 2 - 1) - np.arange(_PHASES)[:, None] / _PHASES
    table = np.sinc(offsets) * np.i0(_KAISER_BETA * np.sqrt(1 - (2 * offsets / _TAPS) ** 2))
    return aligned(table / table.sum(axis=1, keepdims=True), np.dtype(np.float32))


@inline_kernel
def _tap_starts(place: float, starts: Indices, k: int) -> None:
    """Where the taps for `place` begin in a padded signal, and in the table."""
    fine = np.int64(place * _PHASES + 0.5)
    starts[0, k] = fine >> _PHASE_BITS
    starts[1, k] = (fine & (_PHASES - 1)) * _TAPS


@inline_kernel
def _pad(x: Float32s, padded: Float32s) -> None:
    """Copy `x` with its end values repeated, so that no tap falls outside."""
    for i in range(_TAPS):
        padded[i] = x[0]
        padded[len(padded) - 1 - i] = x[len(x) - 1]
    middle = padded[_TAPS // 2 - 1 :]
    for i in range(len(x)):
        middle[i] = x[i]


@inline_kernel
def _products(padded: Float32s, table: Float32s, starts: Indices, k: int) -> Lanes:
    i, j = np.int64(starts[0, np.uint64(k)]), np.int64(starts[1, np.uint64(k)])
    return load(padded, i) * load(table, j) + load(padded, i + LANES) * load(table, j + LANES)


@inline_kernel
def _values(padded: Float32s, table: Float32s, starts: Indices, k: int) -> Lanes:
    """Eight interpolated values. One transposition costs less than eight sums across lanes."""
    a, b, c, d, e, f, g, h = transpose(
        (
            _products(padded, table, starts, k),
            _products(padded, table, starts, k + 1),
            _products(padded, table, starts, k + 2),
            _products(padded, table, starts, k + 3),
            _products(padded, table, starts, k + 4),
            _products(padded, table, starts, k + 5),
            _products(padded, table, starts, k + 6),
            _products(padded, table, starts, k + 7),
        )
    )
    return ((a + b) + (c + d)) + ((e + f) + (g + h))


@borrowing_kernel
def _resample(
    x: Float32s,
    turns: Float64s,
    step: float,
    count: int,
    table: Float32s,
    starts: Indices,
    padded: Float32s,
    values: Float32s,
) -> None:
    room, stride = values.shape[1], (x.shape[1] - 1) / (len(turns) - 1)
    i = np.uint64(0)
    one, last = np.uint64(1), np.uint64(len(turns) - 2)
    for k in range(count):
        angle = turns[0] + k * step
        while i < last and turns[i + one] < angle:
            i += one
        share = (angle - turns[i]) / (turns[i + one] - turns[i])
        _tap_starts(stride * (np.int64(i) + (min(share, 1.0) if share > 0 else 0.0)), starts, k)
    for row in range(len(x)):
        _pad(x[row], padded)
        for k in range(0, room, LANES):
            at = min(k, room - LANES)
            store(values, row * room + at, _values(padded, table, starts, at))


@borrowing_kernel
def _synchronous_averages(
    x: Float32s,
    per_turn: float,
    weights: Float64s,
    table: Float32s,
    starts: Indices,
    padded: Float32s,
    averages: Float32s,
) -> None:
    points = averages.shape[2]
    for row in range(len(x)):
        _pad(x[row], padded)
        for turn in range(len(weights)):
            for k in range(points):
                _tap_starts((turn + k / points) * per_turn, starts, k)
            average, weight = averages[row, turn % 2], weights[turn]
            for k in range(0, points, LANES):
                store(average, k, load(average, k) + _values(padded, table, starts, k) * weight)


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
