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

from gearwarden.kernels.butterflies import (
    POINT,
    Complex,
    Passes,
    as_points,
    dft2,
    dft2_turned,
    dft4,
    factorise,
    get,
    plan_passes,
    product,
    put,
    run_passes,
    transposed,
)
from gearwarden.kernels.jit import borrowing_kernel, inline_kernel
from gearwarden.kernels.lanes import LANES, load, repeat, store, total
from gearwarden.kernels.signals import Floats, aligned

_LEAF = LANES * LANES
_PAIRS_PER_FLUSH = 128  # bounds the rounding error of float32 sums
_HALF_ROOT = math.sqrt(0.5)


class Plan(NamedTuple):
    taper: Floats
    whole: Passes  # the first passes, which leave blocks that fit the first-level cache
    block: Passes  # the rest, but for the last 8-point one
    leaf_turns: Floats
    leaves: NDArray[np.int64]  # leaf `leaves[f]` holds frequencies f, f + len(leaves)...


def suits(segment: int) -> bool:
    return segment >= _LEAF and segment & (segment - 1) == 0


def make_plan(taper: NDArray[np.float64], dtype: np.dtype[Any]) -> Plan:
    points = len(taper) // LANES
    radices = factorise(points // LANES)
    first = min(2, max(0, len(radices) - 2))
    places = plan_passes(points, radices, dtype).places
    frequencies = np.add.outer(np.argsort(places), np.arange(LANES) * (points // LANES))
    angles = -2 * np.pi * np.multiply.outer(frequencies, np.arange(LANES)) / len(taper)
    return Plan(
        aligned(taper, dtype),
        plan_passes(points, radices[:first], dtype),
        plan_passes(points // math.prod(radices[:first]), radices[first:], dtype),
        as_points(np.exp(1j * angles), dtype),
        places,
    )


def add_power(x: Floats, hop: int, count: int, scale: float, plan: Plan, out: Floats) -> None:
    """Add to `out` the one-sided power of `count` centred, tapered segments, times `scale`."""
    spare = np.empty(3 * len(plan.taper) + POINT, x.dtype)
    whole, block = plan.whole, plan.block
    # Arrays pass into a kernel much faster one by one than in tuples.
    passes = (*whole, block.radices, block.turns)
    _add_power(x, hop, count, scale, plan.taper, *passes, plan.leaf_turns, plan.leaves, spare, out)


@borrowing_kernel
def _add_power(
    x: Floats,
    hop: int,
    count: int,
    scale: float,
    taper: Floats,
    radices: NDArray[np.int64],
    turns: Floats,
    blocks: NDArray[np.int64],
    block_radices: NDArray[np.int64],
    block_turns: Floats,
    leaf_turns: Floats,
    leaves: NDArray[np.int64],
    spare: Floats,
    out: Floats,
) -> None:
    segment = len(taper)
    size = 2 * segment // len(blocks)
    skip = int(-np.int64(spare.ctypes.data) % 64 // spare.itemsize)  # to a cache line
    work, power = spare[skip : skip + 2 * segment], spare[skip + 2 * segment :]
    for channel in range(len(x)):
        for batch in range(0, count, 2 * _PAIRS_PER_FLUSH):
            for at in range(0, segment, LANES):
                store(power, at, repeat(0, x))
            for first in range(batch, min(count, batch + 2 * _PAIRS_PER_FLUSH), 2):
                second = min(first + 1, count - 1)
                _fill(x[channel], first * hop, second * hop, taper, work)
                run_passes(spare, skip, segment // LANES, radices, turns)
                # An odd segment out is paired with itself. Its powers are then their own mirror
                # image, so of two blocks that mirror each other, one is enough.
                alone = second == first
                for number in range(len(blocks) // 2 + 1 if alone else len(blocks)):
                    weight = 0.5 if alone and 2 * number % len(blocks) == 0 else 1.0
                    start = blocks[number] * size
                    run_passes(work, start, size // POINT, block_radices, block_turns)
                    _add_leaves(work, start, start + size, leaf_turns, weight, power)
            _unscramble(power, leaves, x.dtype.type(scale), out[channel])


@inline_kernel
def _unscramble(power: Floats, leaves: NDArray[np.int64], scale: Any, out: Floats) -> None:
    """Add each frequency's power and that of its mirror image."""
    count, half = len(leaves), _LEAF // 2
    for first in range(count):
        own = leaves[first] * _LEAF
        mirror = leaves[count - first] * _LEAF + _LEAF - 1 if first else _LEAF
        for k in range(0 if first else 1, half):
            both = power[np.uint64(own + k)] + power[np.uint64(mirror - k)]
            out[np.uint64(first + k * count)] += both * scale
    out[0] += power[0] * scale
    out[half * count] += power[half] * scale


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
        put(work, 2 * at, (real, (load(signal, second + at) - other_base - other_mean) * weight))


@inline_kernel
def _add_leaves(
    work: Floats, start: int, stop: int, leaf_turns: Floats, weight: float, power: Floats
) -> None:
    """Finish the transform 64 values at a time, and add their power."""
    for at in range(start, stop, LANES * POINT):
        points = _dft8(
            (
                get(work, at),
                get(work, at + POINT),
                get(work, at + 2 * POINT),
                get(work, at + 3 * POINT),
                get(work, at + 4 * POINT),
                get(work, at + 5 * POINT),
                get(work, at + 6 * POINT),
                get(work, at + 7 * POINT),
            )
        )
        a = product(points[0], get(leaf_turns, at))
        b = product(points[1], get(leaf_turns, at + POINT))
        c = product(points[2], get(leaf_turns, at + 2 * POINT))
        d = product(points[3], get(leaf_turns, at + 3 * POINT))
        e = product(points[4], get(leaf_turns, at + 4 * POINT))
        f = product(points[5], get(leaf_turns, at + 5 * POINT))
        g = product(points[6], get(leaf_turns, at + 6 * POINT))
        h = product(points[7], get(leaf_turns, at + 7 * POINT))
        points = _dft8(transposed((a, b, c, d, e, f, g, h)))
        place = at >> 1
        for real, imaginary in points:
            store(power, place, load(power, place) + (real * real + imaginary * imaginary) * weight)
            place += LANES


@inline_kernel
def _dft8(x: tuple[Complex, ...]) -> tuple[Complex, ...]:
    even, odd = dft4(x[0], x[2], x[4], x[6]), dft4(x[1], x[3], x[5], x[7])
    x0, x4 = dft2(even[0], odd[0])
    x1, x5 = dft2(even[1], _eighth_turn(odd[1]))
    x2, x6 = dft2_turned(even[2], odd[2])
    x3, x7 = dft2_turned(even[3], _eighth_turn(odd[3]))
    return x0, x1, x2, x3, x4, x5, x6, x7


@inline_kernel
def _eighth_turn(a: Complex) -> Complex:
    return (a[0] + a[1]) * _HALF_ROOT, (a[1] - a[0]) * _HALF_ROOT
