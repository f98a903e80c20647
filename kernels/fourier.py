"""The Fourier transform of long float32 signals, in four steps (Bailey, 1990).

The signal is read as a table. Its columns are transformed, each value is turned, and then its
rows are transformed. Both go WIDE at a time through butterflies.py, and so many columns or rows
stay in the cache however long the signal is.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.butterflies import (
    POINT,
    Passes,
    Point,
    as_points,
    factorise,
    get,
    get_repeated,
    plan_passes,
    put,
    rearranged,
    run_passes,
)
from gearwarden.kernels.jit import borrowing_kernel
from gearwarden.kernels.lanes import WIDE
from gearwarden.kernels.signals import Floats, aligned
from gearwarden.kernels.unrolled import Index, Memory, Vector, transposed, unrolled, zipped

Spectrum = NDArray[np.complex64]

ALWAYS_PLANNED = 432  # from here on, every product of 2, 3 and 5 has a plan
_RUN = 256  # bins that share a table of turning factors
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
    """None unless `length` is a product of two numbers from WIDE up, and of 2, 3 and 5 alone."""
    root = math.isqrt(length)
    heights = [h for h in range(max(WIDE, root // 3), root + 1) if length % h == 0]
    if not heights or math.prod(factorise(length)) < length:
        return None
    height = min(heights, key=lambda h: _cost(h, length // h) + _cost(length // h, h))
    width = length // height
    firsts = np.minimum(np.arange(0, width, WIDE), width - WIDE)
    angles = -2j * np.pi / length * np.arange(height)
    return Plan(
        plan_passes(height, factorise(height), _SINGLE),
        plan_passes(width, factorise(width), _SINGLE),
        aligned(np.exp(np.outer(firsts, angles)).ravel().view(float), _SINGLE),
        as_points(np.exp(np.outer(angles, np.arange(WIDE))), _SINGLE),
        as_points(-1j * np.exp(-1j * np.pi / length * np.arange(_RUN).reshape(-1, WIDE)), _SINGLE),
        16 + (height + width * math.ceil(height / WIDE)) * POINT,
    )


def _cost(points: int, count: int) -> int:
    """Of `count` transforms: copying in and out is like two more passes."""
    return points * (len(factorise(points)) + 2) * math.ceil(count / WIDE)


def real_bins(x: Floats, low: int, high: int) -> Spectrum:
    """Bins `low` up to `high`, at most to Nyquist, of each row's transform over its length.

    NumPy takes the lengths that have no plan, and float64, whose bins are then complex128.
    """
    rows, samples = x.shape
    plan = None if samples % 2 or x.dtype != _SINGLE else plan_for(samples // 2)
    if plan is None:
        with np.errstate(all="ignore"):  # as in a kernel, infinity quietly spoils its row
            return np.ascontiguousarray(np.fft.rfft(x, norm="forward")[:, low:high])
    # The kernel works WIDE bins at a time, and runs over each end of these.
    bins = np.empty(rows * (high - low) + WIDE, np.complex64)
    pairs = np.empty(samples + 2 * POINT, np.float32)
    scratch = np.empty(plan.scratch_size, np.float32)
    _real_bins(x, low, high, plan, scratch, pairs, bins.view(np.float32))
    return bins[:-WIDE].reshape(rows, high - low)


@borrowing_kernel
def fft(source: Floats, target: Floats, plan: Plan, scratch: Floats) -> None:
    """Both hold real and imaginary parts in turn, and they may be the same array."""
    down, across = plan.down, plan.across
    height, width = len(down.places), len(across.places)
    column = int(-np.int64(scratch.ctypes.data) % 64 // 4)  # on a cache line
    rows = column + height * POINT
    # Where WIDE does not divide a side, its last group overlaps the one before.
    for group in range((width + WIDE - 1) // WIDE):
        first = min(group * WIDE, width - WIDE)
        _read_columns(scratch, column, rows, source, first, width)
        run_passes(scratch, column, height, down.radices, down.turns)
        for row in range(0, height, WIDE):
            k, at = min(row, height - WIDE), rows + 2 * row * width + first * POINT
            turns = plan.lane_turns, plan.group_turns, group * height
            _turn_into_rows(scratch, column, down.places, k, at, *turns)
    for row in range(0, height, WIDE):
        at = rows + 2 * row * width
        run_passes(scratch, at, width, across.radices, across.turns)
        _write_rows(scratch, at, across.places, width, target, min(row, height - WIDE), height)


def _read(array: Memory, at: Index, order: int = 1) -> Point:
    """Complex numbers as NumPy stores them. With an `order` of -1, the last comes first."""
    low, high = array[at], array[at + WIDE]
    return Point(*(low.pick(high, range(part, POINT, 2)[::order]) for part in (0, 1)))


def _write(array: Memory, at: Index, point: Point) -> None:
    array[at], array[at + WIDE] = zipped(point.real, point.imag)


@unrolled
def _read_columns(
    scratch: Memory, start: Index, stop: Index, source: Memory, first: Index, width: Index
) -> None:
    for at in start.up_to(stop, POINT):
        put(scratch, at, _read(source, ((at - start) // POINT * width + first) * 2))


@unrolled
def _turn_into_rows(
    scratch: Memory,
    column: Index,
    places: Memory,
    first: Index,
    target: Index,
    lane_turns: Memory,
    group_turns: Memory,
    group: Index,
) -> None:
    """A square of the columns' frequencies, from `first` on."""
    points = [
        get(scratch, column + places.index(k) * POINT)
        * (get(lane_turns, k * POINT) * get_repeated(group_turns, (group + k) * 2))
        for k in (first + k for k in range(WIDE))
    ]
    for k, point in enumerate(rearranged(transposed, points)):
        put(scratch, target + k * POINT, point)


@unrolled
def _write_rows(
    scratch: Memory,
    start: Index,
    places: Memory,
    width: Index,
    target: Memory,
    first: Index,
    height: Index,
) -> None:
    for k in width.below():
        _write(target, (k * height + first) * 2, get(scratch, start + places.index(k) * POINT))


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
        pairs[POINT + samples], pairs[POINT + samples + 1] = pairs[POINT], pairs[POINT + 1]
        far = scale * complex(math.cos(angle * low), math.sin(angle * low))
        out = bins[2 * row * (high - low) :]
        for start in range(low, high, _RUN):
            run = start, min(high, start + _RUN), start - low
            _untangle(pairs, samples, *run, plan.pair_turns, far.real, far.imag, scale, out)
            far *= stride


@unrolled
def _untangle(
    pairs: Memory,
    samples: Index,
    start: Index,
    stop: Index,
    place: Index,
    turns: Memory,
    cos: Vector,
    sin: Vector,
    scale: Vector,
    bins: Memory,
) -> None:
    """Each bin from the transform of the pairs, there and at its mirror image."""
    for k in start.up_to(stop, WIDE):
        own, mirror = _read(pairs, k * 2 + POINT), _read(pairs, samples - k * 2 + 2, -1)
        mirror = Point(mirror.real, -mirror.imag)
        odd = (own - mirror) * get(turns, (k - start) * 2).turned(cos, sin)
        _write(bins, (place + k - start) * 2, (own + mirror).scaled(scale) + odd)
