"""Order tracking: a signal taken at even steps of shaft angle, and its synchronous average."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import inline_kernel, kernel

Floats = NDArray[np.floating[Any]]
Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]

# A windowed sinc, flat within 0.1% up to 0.36 of the sample rate. A spline dulls the high bands,
# in which bearings ring, by an amount that varies and so passes for a modulation.
_TAPS = 16
_PHASES = 512
_KAISER_BETA = 7.0


def resample_by_angle(x: Floats, turns: Doubles, per_turn: float) -> Singles:
    """Each row at `per_turn` even steps a turn, from the angle of its first sample on.

    `turns` is the shaft's angle at each sample, and must not fall.
    """
    if x.ndim != 2 or turns.shape != x.shape[1:] or len(turns) < 2:
        raise ValueError("give a signal (channels, samples) and one angle for each sample")
    steps = (turns[-1] - turns[0]) * per_turn
    if not 0 < steps <= 64 * len(turns):
        raise ValueError("the angle must rise, by at most 64 steps a sample")
    places = _places(np.ascontiguousarray(turns, np.float64), 1 / per_turn, int(steps + 1e-6) + 1)
    return _interpolate(np.ascontiguousarray(x, np.float32), places, _sinc_table())


def synchronous_averages(x: Singles, per_turn: float, points: int) -> Singles:
    """The mean turn of each row, over its even turns and over its odd ones: (rows, 2, points).

    `x` is sampled evenly in angle, `per_turn` times a turn. Only whole turns count. The first and
    last weigh less, which keeps out the tones of other shafts.
    """
    if x.ndim != 2 or not 1 <= per_turn <= x.shape[1] / 2 or points < 1:
        raise ValueError("give a signal (channels, samples) of two turns or more")
    return _synchronous_averages(x, per_turn, points, _sinc_table())


@cache
def _sinc_table() -> Singles:
    offsets = np.arange(_TAPS) - (_TAPS // 2 - 1) - np.arange(_PHASES + 1)[:, None] / _PHASES
    table = np.sinc(offsets) * np.i0(_KAISER_BETA * np.sqrt(1 - (2 * offsets / _TAPS) ** 2))
    return np.asarray(table / table.sum(axis=1, keepdims=True), np.float32)


@kernel
def _places(turns: Doubles, step: float, count: int) -> Doubles:
    places = np.empty(count)
    i = 0
    for k in range(count):
        angle = turns[0] + k * step
        while i < len(turns) - 2 and turns[i + 1] < angle:
            i += 1
        share = (angle - turns[i]) / (turns[i + 1] - turns[i])
        places[k] = i + (min(share, 1.0) if share > 0 else 0.0)
    return places


@inline_kernel
def _pad(x: Singles, padded: Singles) -> None:
    """Copy `x` with its end values repeated, so that no tap falls outside."""
    lead = _TAPS // 2 - 1
    for i in range(_TAPS):
        padded[i] = x[0]
        padded[len(padded) - 1 - i] = x[len(x) - 1]
    middle = padded[lead:]
    for i in range(len(x)):
        middle[i] = x[i]


@inline_kernel
def _value(padded: Singles, place: float, table: Singles) -> np.float32:
    # Unsigned indices spare numba the test for negative ones, which would stop vectorisation.
    whole = np.int64(place)
    first, phase = np.uint64(whole), np.uint64(np.int64((place - whole) * _PHASES + 0.5))
    total = np.float32(0)
    for tap in range(np.uint64(_TAPS)):
        total += padded[first + np.uint64(tap)] * table[phase, np.uint64(tap)]
    return total


@kernel
def _interpolate(x: Singles, places: Doubles, table: Singles) -> Singles:
    values = np.empty((len(x), len(places)), np.float32)
    padded = np.empty(x.shape[1] + _TAPS, np.float32)
    for row in range(len(x)):
        _pad(x[row], padded)
        target = values[row]
        for k in range(len(places)):
            target[k] = _value(padded, places[k], table)
    return values


@kernel
def _synchronous_averages(x: Singles, per_turn: float, points: int, table: Singles) -> Singles:
    turns = int(x.shape[1] / per_turn)
    step = per_turn / points
    sums = np.zeros(2)
    for turn in range(turns):
        sums[turn % 2] += np.sin(np.pi * (turn + 0.5) / turns)
    averages = np.zeros((len(x), 2, points), np.float32)
    padded = np.empty(x.shape[1] + _TAPS, np.float32)
    for row in range(len(x)):
        _pad(x[row], padded)
        for turn in range(turns):
            half = turn % 2
            weight = np.float32(np.sin(np.pi * (turn + 0.5) / turns) / sums[half])
            target = averages[row, half]
            for k in range(points):
                target[k] += weight * _value(padded, turn * per_turn + k * step, table)
    return averages


@kernel
def rising_edges(x: Floats, low: float, high: float) -> Doubles:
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
