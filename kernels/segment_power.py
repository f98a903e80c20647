"""The summed power spectrum of a signal's segments, by an FFT made for that one job.

A general FFT spends much of its time on what Welch's method does not need. Here two real segments
ride in one complex transform and are never separated, since |Z[k]|² + |Z[n-k]|² is twice the sum
of their powers; and the output stays scrambled until all segments have been added up.

Lane l holds samples l, l + 8, l + 16... Each lane is transformed in place by decimation in
frequency, and a last 8-point transform across the lanes joins them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.lanes import LANES, Lanes, load, repeat, store, total, transpose
from gearwarden.kernels.signals import Floats, aligned

Complex = tuple[Lanes, Lanes]

_POINT = 2 * LANES  # eight real parts, then eight imaginary ones: one cache line of float32
_LEAF = LANES * LANES
_PAIRS_PER_FLUSH = 128  # bounds the rounding error of float32 sums
_HALF_ROOT = math.sqrt(0.5)


class Plan(NamedTuple):
    taper: Floats
    turns: Floats  # for each pass in turn, (cos, sin) of its twiddle factors
    leaf_turns: Floats
    places: NDArray[np.uint32]  # where each frequency lies in the scrambled output


def suits(segment: int) -> bool:
    return segment >= _LEAF and segment & (segment - 1) == 0


def make_plan(taper: NDArray[np.float64], dtype: np.dtype[Any]) -> Plan:
    points = len(taper) // LANES
    turns = [np.empty(0, complex)]
    frequencies = np.zeros(1, int)  # of each point of a lane, after the passes so far
    span = points
    while span > LANES:
        radix = 4 if span >= 4 * LANES else 2
        steps = np.outer(np.arange(span // radix), np.arange(1, radix))
        turns.append(np.exp(-2j * np.pi * steps.ravel() / span))
        frequencies = np.add.outer(frequencies, np.arange(radix) * (points // span)).ravel()
        span //= radix
    leaves = np.add.outer(frequencies, np.arange(LANES) * (points // LANES))
    angles = -2 * np.pi * np.multiply.outer(leaves, np.arange(LANES)) / len(taper)
    scrambled = leaves[:, None, :] + points * np.arange(LANES)[:, None]
    return Plan(
        aligned(taper, dtype),
        aligned(np.concatenate(turns).view(float), dtype),
        aligned(np.stack([np.cos(angles), np.sin(angles)], axis=2).ravel(), dtype),
        np.argsort(scrambled.ravel()).astype(np.uint32),
    )


@kernel
def add_power(
    x: Floats,
    hop: int,
    count: int,
    scale: float,
    taper: Floats,
    turns: Floats,
    leaf_turns: Floats,
    places: NDArray[np.uint32],
    out: Floats,
) -> None:
    """Add to `out` the one-sided power of `count` centred, tapered segments, times `scale`."""
    segment = len(taper)
    half = segment // 2
    spare = np.empty(3 * segment + _POINT, x.dtype)
    skip = -np.int64(spare.ctypes.data) % 64 // spare.itemsize
    work, power = spare[skip : skip + 2 * segment], spare[skip + 2 * segment :]
    for channel in range(len(x)):
        signal, row = x[channel], out[channel]
        for batch in range(0, count, 2 * _PAIRS_PER_FLUSH):
            for at in range(0, segment, LANES):
                store(power, at, repeat(0, x))
            for first in range(batch, min(count, batch + 2 * _PAIRS_PER_FLUSH), 2):
                second = min(first + 1, count - 1)
                _fill(signal, first * hop, second * hop, taper, work)
                _transform_lanes(work, turns)
                # An odd segment out is paired with itself.
                _add_leaves(work, leaf_turns, 1.0 if second > first else 0.5, power)
            row[0] += power[places[0]] * scale
            row[half] += power[places[half]] * scale
            for k in range(np.uint64(1), np.uint64(half)):
                row[k] += (power[places[k]] + power[places[np.uint64(segment) - k]]) * scale


@inline_kernel
def _fill(signal: Floats, first: int, second: int, taper: Floats, work: Floats) -> None:
    """Two centred, tapered segments as the real and imaginary parts."""
    segment = len(taper)
    # Subtracting a sample first is exact under a large offset, and leaves small numbers to sum.
    base, other_base = repeat(signal[first], signal), repeat(signal[second], signal)
    mean = other_mean = 0.0
    for block in range(0, segment, 1024):
        even = odd = other_even = other_odd = repeat(0, signal)
        for at in range(block, min(segment, block + 1024), 2 * LANES):
            even += load(signal, first + at) - base
            odd += load(signal, first + at + LANES) - base
            other_even += load(signal, second + at) - other_base
            other_odd += load(signal, second + at + LANES) - other_base
        mean += total(even + odd) / segment
        other_mean += total(other_even + other_odd) / segment
    for at in range(0, segment, LANES):
        weight = load(taper, at)
        real = (load(signal, first + at) - base - mean) * weight
        _put(work, 2 * at, (real, (load(signal, second + at) - other_base - other_mean) * weight))


@inline_kernel
def _transform_lanes(work: Floats, turns: Floats) -> None:
    """Every pass but the last 8-point one."""
    span, used = len(work), 0
    while span >= 4 * LANES * _POINT:
        step = span // 4
        for block in range(0, len(work), span):
            turn = np.uint64(used)
            for at in range(block, block + step, _POINT):
                a, b = _get(work, at), _get(work, at + step)
                a, b, c, d = _dft4(a, b, _get(work, at + 2 * step), _get(work, at + 3 * step))
                _put(work, at, a)
                _put(work, at + step, _turned(b, turns, turn, 0))
                _put(work, at + 2 * step, _turned(c, turns, turn, 2))
                _put(work, at + 3 * step, _turned(d, turns, turn, 4))
                turn += np.uint64(6)
        used += 6 * step // _POINT
        span = step
    step = LANES * _POINT
    if span > step:
        for block in range(0, len(work), span):
            for point in range(LANES):
                at = block + point * _POINT
                a, b = _dft2(_get(work, at), _get(work, at + step))
                _put(work, at, a)
                _put(work, at + step, _turned(b, turns, np.uint64(used), 2 * point))


@inline_kernel
def _add_leaves(work: Floats, leaf_turns: Floats, weight: float, power: Floats) -> None:
    """Finish the transform 64 values at a time, and add their power."""
    for at in range(0, len(work), LANES * _POINT):
        points = _dft8(
            (
                _get(work, at),
                _get(work, at + _POINT),
                _get(work, at + 2 * _POINT),
                _get(work, at + 3 * _POINT),
                _get(work, at + 4 * _POINT),
                _get(work, at + 5 * _POINT),
                _get(work, at + 6 * _POINT),
                _get(work, at + 7 * _POINT),
            )
        )
        a = _product(points[0], _get(leaf_turns, at))
        b = _product(points[1], _get(leaf_turns, at + _POINT))
        c = _product(points[2], _get(leaf_turns, at + 2 * _POINT))
        d = _product(points[3], _get(leaf_turns, at + 3 * _POINT))
        e = _product(points[4], _get(leaf_turns, at + 4 * _POINT))
        f = _product(points[5], _get(leaf_turns, at + 5 * _POINT))
        g = _product(points[6], _get(leaf_turns, at + 6 * _POINT))
        h = _product(points[7], _get(leaf_turns, at + 7 * _POINT))
        re = transpose((a[0], b[0], c[0], d[0], e[0], f[0], g[0], h[0]))
        im = transpose((a[1], b[1], c[1], d[1], e[1], f[1], g[1], h[1]))
        points = _dft8(
            (
                (re[0], im[0]),
                (re[1], im[1]),
                (re[2], im[2]),
                (re[3], im[3]),
                (re[4], im[4]),
                (re[5], im[5]),
                (re[6], im[6]),
                (re[7], im[7]),
            )
        )
        place = at >> 1
        for real, imaginary in points:
            store(power, place, load(power, place) + (real * real + imaginary * imaginary) * weight)
            place += LANES


@inline_kernel
def _get(array: Floats, at: int) -> Complex:
    return load(array, at), load(array, at + LANES)


@inline_kernel
def _put(array: Floats, at: int, value: Complex) -> None:
    store(array, at, value[0])
    store(array, at + LANES, value[1])


@inline_kernel
def _product(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inline_kernel
def _turned(value: Complex, turns: Floats, start: np.uint64, offset: int) -> Complex:
    cos, sin = turns[start + np.uint64(offset)], turns[start + np.uint64(offset + 1)]
    return _product(value, (repeat(cos, turns), repeat(sin, turns)))


@inline_kernel
def _dft2(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inline_kernel
def _dft2_turned(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """`_dft2` of a and -i·b."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@inline_kernel
def _dft4(a: Complex, b: Complex, c: Complex, d: Complex) -> tuple[Complex, ...]:
    even_sum, even_difference = _dft2(a, c)
    odd_sum, odd_difference = _dft2(b, d)
    x0, x2 = _dft2(even_sum, odd_sum)
    x1, x3 = _dft2_turned(even_difference, odd_difference)
    return x0, x1, x2, x3


@inline_kernel
def _dft8(x: tuple[Complex, ...]) -> tuple[Complex, ...]:
    even, odd = _dft4(x[0], x[2], x[4], x[6]), _dft4(x[1], x[3], x[5], x[7])
    x0, x4 = _dft2(even[0], odd[0])
    x1, x5 = _dft2(even[1], _eighth_turn(odd[1]))
    x2, x6 = _dft2_turned(even[2], odd[2])
    x3, x7 = _dft2_turned(even[3], _eighth_turn(odd[3]))
    return x0, x1, x2, x3, x4, x5, x6, x7


@inline_kernel
def _eighth_turn(a: Complex) -> Complex:
    return (a[0] + a[1]) * _HALF_ROOT, (a[1] - a[0]) * _HALF_ROOT
