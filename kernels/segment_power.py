"""The summed power spectrum of a signal's segments, by an FFT made for that one job.

A general FFT spends much of its time on what Welch's method does not need. Here two real segments
ride in one complex transform and are never separated, since |Z[k]|² + |Z[n-k]|² is twice the sum
of their powers; and the output stays scrambled until all segments have been added up.

Lane l holds samples l, l + WIDE, l + 2·WIDE... Each lane is transformed in place by decimation in
frequency, and a last transform across the lanes joins them. The first pass reads the signal and
the last one adds up the power, so the data is copied as seldom as can be.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.butterflies import (
    POINT,
    Point,
    as_points,
    dft,
    factorise,
    get,
    plan_passes,
    put_turned,
    rearranged,
    run_passes,
)
from gearwarden.kernels.jit import borrowing_kernel, inline_kernel
from gearwarden.kernels.lanes import WIDE, load_wide, repeat, total
from gearwarden.kernels.signals import Floats, aligned
from gearwarden.kernels.unrolled import QUAD, Index, Memory, Vector, exchanged, unrolled

_BLOCKS = 4  # the radix of the first pass, whose blocks then fit the first-level cache
_LEAF = 8  # the radix of the last
# Across the lanes, each step takes a span of them and a radix.
_LANE_STEPS = [(span, radix) for span, radix in ((WIDE, WIDE // QUAD), (QUAD, QUAD)) if radix > 1]
_PAIRS_PER_FLUSH = 128  # bounds the rounding error of float32 sums


class Plan(NamedTuple):
    taper: Floats
    first_turns: Floats
    radices: NDArray[np.int64]  # of the passes between the first and the last
    turns: Floats
    leaf_turns: Floats
    sources: NDArray[np.uint32]  # the vectors of power, by the frequency in their first lane
    targets: NDArray[np.uint32]  # the frequencies in every fourth of those


def suits(segment: int) -> bool:
    return segment >= _BLOCKS * _LEAF * WIDE and segment & (segment - 1) == 0


def make_plan(taper: NDArray[np.float64], dtype: np.dtype[Any]) -> Plan:
    points = len(taper) // WIDE
    radices = factorise(points // (_BLOCKS * _LEAF))
    first = plan_passes(points, [_BLOCKS], dtype)
    between = plan_passes(points // _BLOCKS, radices, dtype)
    frequencies = np.argsort(plan_passes(points, [_BLOCKS, *radices, _LEAF], dtype).places)
    angles = -2 * np.pi * np.outer(frequencies, np.arange(WIDE)) / len(taper)
    held = _after_lane_steps(frequencies)
    order = np.argsort(held[:, 0])
    return Plan(
        aligned(taper, dtype),
        first.turns,
        between.radices,
        between.turns,
        as_points(np.exp(1j * angles), dtype),
        (WIDE * order).astype(np.uint32),
        held[order[::QUAD]].ravel().astype(np.uint32),
    )


def _after_lane_steps(frequencies: NDArray[np.int64]) -> NDArray[np.int64]:
    """The frequency in each lane of each point, as `_across_lanes` leaves them."""
    held, apart = np.repeat(frequencies, WIDE), len(frequencies)
    for span, radix in _LANE_STEPS:
        units = held.reshape(-1, radix, WIDE // span, radix, span // radix).swapaxes(1, 3)
        held, apart = (units + apart * np.arange(radix).reshape(-1, 1, 1, 1)).ravel(), apart * radix
    return held.reshape(-1, WIDE)


def add_power(x: Floats, hop: int, count: int, scale: float, plan: Plan, out: Floats) -> None:
    """Add to `out` the one-sided power of `count` centred, tapered segments, times `scale`."""
    spare = np.empty(3 * len(plan.taper) + 16, x.dtype)
    # Arrays pass into a kernel much faster one by one than in a tuple.
    _add_power(x, hop, count, scale, *plan, spare, out)


@borrowing_kernel
def _add_power(
    x: Floats,
    hop: int,
    count: int,
    scale: float,
    taper: Floats,
    first_turns: Floats,
    radices: NDArray[np.int64],
    turns: Floats,
    leaf_turns: Floats,
    sources: NDArray[np.uint32],
    targets: NDArray[np.uint32],
    spare: Floats,
    out: Floats,
) -> None:
    segment = len(taper)
    size = 2 * segment // _BLOCKS
    skip = -np.int64(spare.ctypes.data) % 64 // spare.itemsize  # to a cache line
    work, power = spare[skip:], spare[skip + 2 * segment :]
    for channel in range(len(x)):
        signal, sums = x[channel], out[channel]
        for batch in range(0, count, 2 * _PAIRS_PER_FLUSH):
            for k in range(segment):
                power[k] = 0
            for number in range(batch, min(count, batch + 2 * _PAIRS_PER_FLUSH), 2):
                # An odd segment out is paired with itself. Its powers are then their own mirror
                # image, so of two blocks that mirror each other, one is enough.
                alone = number + 1 == count
                first, second = number * hop, (number + 1 - alone) * hop
                mean = _mean(signal, first, segment)
                means = mean, mean if alone else _mean(signal, second, segment)
                _first_pass(work, signal, first, second, *means, taper, segment, first_turns)
                for block in range(_BLOCKS // 2 + 1 if alone else _BLOCKS):
                    weight = 0.5 if alone and 2 * block % _BLOCKS == 0 else 1.0
                    start = block * size
                    run_passes(work, start, size // POINT, radices, turns)
                    _last_pass(work, start, start + size, leaf_turns, weight, power)
            _unscramble(power, sources, targets, segment, work)
            _add_mirrored(sums, work, segment, scale)
            sums[0] += work[0] * scale
            sums[segment // 2] -= work[segment // 2] * scale  # it is its own mirror image


@inline_kernel
def _mean(signal: Floats, start: int, length: int) -> float:
    """Less the first sample: that is exact under a large offset, and leaves small sums."""
    base, mean = signal[start], 0.0
    for block in range(start, start + length, 2048):
        a = b = c = d = repeat(0, load_wide(signal, block))
        for at in range(block, min(start + length, block + 2048), 4 * WIDE):
            a += load_wide(signal, at) - base
            b += load_wide(signal, at + WIDE) - base
            c += load_wide(signal, at + 2 * WIDE) - base
            d += load_wide(signal, at + 3 * WIDE) - base
        mean += total((a + b) + (c + d))
    return mean / length


@unrolled
def _first_pass(
    work: Memory,
    signal: Memory,
    first: Index,
    second: Index,
    mean: Vector,
    second_mean: Vector,
    taper: Memory,
    segment: Index,
    turns: Memory,
) -> None:
    """Of two centred, tapered segments as the real and imaginary parts."""
    base, second_base, step = signal.repeated(first), signal.repeated(second), segment // _BLOCKS
    for at in step.below(WIDE):
        points = [
            Point(
                signal[first + place] - base - mean,
                signal[second + place] - second_base - second_mean,
            ).scaled(taper[place])
            for place in (at + step * k for k in range(_BLOCKS))
        ]
        put_turned(work, at * 2, step * 2, dft(points), turns, at // WIDE * (2 * _BLOCKS - 2))


@unrolled
def _last_pass(
    work: Memory, start: Index, stop: Index, turns: Memory, weight: Vector, power: Memory
) -> None:
    """Finish the transform a few points at a time, and add their power."""
    for at in start.up_to(stop, _LEAF * POINT):
        points = dft([get(work, at + k * POINT) for k in range(_LEAF)])
        points = [point * get(turns, at + k * POINT) for k, point in enumerate(points)]
        for k, point in enumerate(_across_lanes(points)):
            power[at // 2 + k * WIDE] += point.power() * weight


def _across_lanes(points: list[Point]) -> list[Point]:
    """Transform each point across its lanes, by exchanging lanes with the other points."""
    for span, radix in _LANE_STEPS:
        angles = -2 * np.pi / span * (np.arange(WIDE) % (span // radix))
        groups, points = [points[at : at + radix] for at in range(0, len(points), radix)], []
        for group in groups:
            for k, point in enumerate(dft(rearranged(partial(exchanged, span=span), group))):
                cos, sin = np.cos(k * angles).tolist(), np.sin(k * angles).tolist()
                points.append(point.turned(cos, sin) if any(sin) else point)
    return points


@unrolled
def _unscramble(power: Memory, sources: Memory, targets: Memory, count: Index, out: Memory) -> None:
    """Four vectors at a time, whose lanes hold neighbouring frequencies."""
    for at in (count // WIDE).below(QUAD):
        rows = exchanged([power[sources.index(at + k)] for k in range(QUAD)], QUAD)
        for lane in range(WIDE):
            row, first = rows[lane % QUAD], lane - lane % QUAD
            out[targets.index(at // QUAD * WIDE + lane)] = row.pick(row, range(first, first + QUAD))


@unrolled
def _add_mirrored(sums: Memory, power: Memory, count: Index, scale: Vector) -> None:
    """From frequency 1 to Nyquist, the power there and at the mirror image."""
    for at in (count // 2).below(WIDE):
        mirror = power[count - at - WIDE]
        sums[at + 1] += (power[at + 1] + mirror.pick(mirror, range(WIDE)[::-1])) * scale
