"""The Fourier transform of long float32 signals, in four steps (Bailey, 1990).

The signal is read as a table. Its columns are transformed, each value is turned, and then its
rows are transformed. Both go eight at a time through butterflies.py, and eight columns or rows
fit the first-level cache however long the signal is.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.butterflies import (
    POINT,
    Complex,
    Passes,
    as_points,
    factorise,
    get,
    plan_passes,
    product,
    put,
    run_passes,
    transposed,
    turned,
)
from gearwarden.kernels.jit import borrowing_kernel, inline_kernel
from gearwarden.kernels.lanes import LANES, interleave, repeat, unzip, unzip_backwards
from gearwarden.kernels.signals import Floats, aligned

Spectrum = NDArray[np.complex64]

ALWAYS_PLANNED = 128  # from here on, every product of 2, 3 and 5 has a plan
_RUN = 64  # bins that share a table of turning factors
_SINGLE = np.dtype(np.float32)


class Plan(NamedTuple):
    down: Passes  # along a column
    across: Passes  # along a row
    # A value's turning factor is that of its group's first column, times that of its lane.
    group_turns: Floats
    lane_turns: Floats
    pair_turns: Floats  # for a run of bins, of a real signal taken in pairs
    scratch_size: int


@lru_cache(maxsize=32)
def plan_for(length: int) -> Plan | None:
    """None unless `length` is the product of two numbers from 8 up with no prime factor over 5."""
    root = math.isqrt(length)
    heights = [h for h in range(max(LANES, root // 3), root + 1) if length % h == 0]
    if not heights or math.prod(factorise(length)) < length:
        return None
    height = min(heights, key=lambda h: _cost(h, length // h) + _cost(length // h, h))
    width = length // height
    firsts = np.minimum(np.arange(0, width, LANES), width - LANES)
    angles = -2j * np.pi / length * np.arange(height)
    return Plan(
        plan_passes(height, factorise(height), _SINGLE),
        plan_passes(width, factorise(width), _SINGLE),
        aligned(np.exp(np.outer(firsts, angles)).ravel().view(float), _SINGLE),
        as_points(np.exp(np.outer(angles, np.arange(LANES))), _SINGLE),
        as_points(-1j * np.exp(-1j * np.pi / length * np.arange(_RUN).reshape(-1, LANES)), _SINGLE),
        (1 + height + width * math.ceil(height / LANES)) * POINT,
    )


def _cost(points: int, count: int) -> int:
    """Of `count` transforms: copying in and out is like two more passes."""
    return points * (len(factorise(points)) + 2) * math.ceil(count / LANES)


def real_bins(x: Floats, low: int, high: int) -> Spectrum:
    """Bins `low` up to `high`, at most to Nyquist, of each row's transform over its length.

    NumPy takes the lengths that have no plan, and float64, whose bins are then complex128.
    """
    rows, samples = x.shape
    plan = None if samples % 2 or x.dtype != _SINGLE else plan_for(samples // 2)
    if plan is None:
        with np.errstate(all="ignore"):  # as in a kernel, infinity quietly spoils its row
            return np.ascontiguousarray(np.fft.rfft(x, norm="forward")[:, low:high])
    # The kernel works eight bins at a time, and runs over each end of these.
    bins = np.empty(rows * (high - low) + LANES, np.complex64)
    pairs = np.empty(samples + 2 * POINT, np.float32)
    scratch = np.empty(plan.scratch_size, np.float32)
    _real_bins(x, low, high, plan, scratch, pairs, bins.view(np.float32))
    return bins[:-LANES].reshape(rows, high - low)


@borrowing_kernel
def fft(source: Floats, target: Floats, plan: Plan, scratch: Floats) -> None:
    """Both hold real and imaginary parts in turn, and they may be the same array."""
    down, across = plan.down, plan.across
    height, width = len(down.places), len(across.places)
    column = int(-np.int64(scratch.ctypes.data) % 64 // 4)  # on a cache line
    rows = column + height * POINT
    # Where eight do not divide a side, its last group overlaps the one before.
    for group in range((width + LANES - 1) // LANES):
        first = min(group * LANES, width - LANES)
        for k in range(height):
            put(scratch, column + k * POINT, unzip(*get(source, 2 * (k * width + first))))
        run_passes(scratch, column, height, down.radices, down.turns)
        turn = group * height
        for row in range(0, height, LANES):
            k = min(row, height - LANES)
            a, b, c, d, e, f, g, h = transposed(
                (
                    _between_steps(scratch, column, plan, turn, k),
                    _between_steps(scratch, column, plan, turn, k + 1),
                    _between_steps(scratch, column, plan, turn, k + 2),
                    _between_steps(scratch, column, plan, turn, k + 3),
                    _between_steps(scratch, column, plan, turn, k + 4),
                    _between_steps(scratch, column, plan, turn, k + 5),
                    _between_steps(scratch, column, plan, turn, k + 6),
                    _between_steps(scratch, column, plan, turn, k + 7),
                )
            )
            at = rows + 2 * row * width + first * POINT
            for point in (a, b, c, d, e, f, g, h):
                put(scratch, at, point)
                at += POINT
    for row in range(0, height, LANES):
        at, first = rows + 2 * row * width, min(row, height - LANES)
        run_passes(scratch, at, width, across.radices, across.turns)
        for k in range(width):
            point = get(scratch, at + across.places[k] * POINT)
            put(target, 2 * (k * height + first), interleave(*point))


@inline_kernel
def _between_steps(scratch: Floats, column: int, plan: Plan, turn: int, k: int) -> Complex:
    point = get(scratch, column + plan.down.places[np.uint64(k)] * POINT)
    return product(point, turned(get(plan.lane_turns, k * POINT), plan.group_turns, 2 * (turn + k)))


@borrowing_kernel
def _real_bins(
    x: Floats, low: int, high: int, plan: Plan, scratch: Floats, pairs: Floats, bins: Floats
) -> None:
    """Pairs of samples are transformed as complex numbers, and the bins wanted are untangled."""
    samples = x.shape[1]
    scale, angle = 0.5 / samples, -math.tau / samples
    stride = complex(math.cos(angle * _RUN), math.sin(angle * _RUN))
    for row in range(len(x)):
        fft(x[row], pairs[POINT:], plan, scratch)
        put(pairs, POINT + samples, get(pairs, POINT))
        far = scale * complex(math.cos(angle * low), math.sin(angle * low))
        for start in range(low, high, _RUN):
            base = repeat(far.real, x), repeat(far.imag, x)
            for k in range(start, min(high, start + _RUN), LANES):
                a = unzip(*get(pairs, POINT + 2 * k))
                b = unzip_backwards(*get(pairs, samples - 2 * k + 2))
                turn = product(get(plan.pair_turns, 2 * (k - start)), base)
                odd = product((a[0] - b[0], a[1] + b[1]), turn)
                value = interleave((a[0] + b[0]) * scale + odd[0], (a[1] - b[1]) * scale + odd[1])
                put(bins, 2 * (row * (high - low) + k - low), value)
            far *= stride
