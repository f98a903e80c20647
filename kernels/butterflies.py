"""Eight Fourier transforms at once, one in each lane, in place by decimation in frequency.

A point is eight real parts and then eight imaginary ones: one cache line of float32.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel, inline_kernel
from gearwarden.kernels.lanes import (
    LANES,
    NARROW,
    Lanes,
    load,
    load_narrow,
    repeat,
    store,
    transpose,
)
from gearwarden.kernels.signals import Floats, aligned

Complex = tuple[Lanes, Lanes]

POINT = 2 * LANES
RADICES = (4, 5, 3, 2)

_SIN_THIRD = math.sin(math.tau / 3)
_COS_FIFTH, _SIN_FIFTH = math.cos(math.tau / 5), math.sin(math.tau / 5)
_COS_TWO_FIFTHS, _SIN_TWO_FIFTHS = math.cos(2 * math.tau / 5), math.sin(2 * math.tau / 5)


class Passes(NamedTuple):
    radices: NDArray[np.int64]
    turns: Floats  # for each pass in turn, (cos, sin) of its twiddle factors
    places: NDArray[np.int64]  # the point at which each frequency comes to lie


def factorise(points: int) -> list[int]:
    """As many of RADICES as divide `points`."""
    radices = []
    for radix in RADICES:
        while points % radix == 0:
            radices.append(radix)
            points //= radix
    return radices


def plan_passes(points: int, radices: list[int], dtype: np.dtype[Any]) -> Passes:
    """Where the radices multiply to less than `points`, blocks are left to be transformed."""
    turns, frequencies, span = [np.empty(0, complex)], np.zeros(1, int), points
    for radix in radices:
        steps = np.outer(np.arange(span // radix), np.arange(1, radix))
        turns.append(np.exp(-2j * np.pi * steps.ravel() / span))
        frequencies = np.add.outer(frequencies, np.arange(radix) * (points // span)).ravel()
        span //= radix
    table = aligned(np.concatenate(turns).view(float), dtype)
    return Passes(np.array(radices, np.int64), table, np.argsort(frequencies))


def as_points(values: NDArray[np.complex128], dtype: np.dtype[Any]) -> Floats:
    """A table from complex numbers whose last axis is the lanes."""
    return aligned(np.stack([values.real, values.imag], axis=-2).ravel(), dtype)


@borrowing_kernel
def run_passes(
    work: Floats, start: int, points: int, radices: NDArray[np.int64], turns: Floats
) -> None:
    """Transform the points that begin at `work[start]`. The frequencies end up scrambled."""
    stop, count, used = start + points * POINT, points, 0
    for radix in radices:
        count //= radix  # of butterflies in a block
        step, at, number = count * POINT, start, 0
        while at < stop:
            # The first butterfly of a block turns nothing, and the last pass has only those.
            turn = used + 2 * (radix - 1) * number if number else -1
            # One register's worth of lanes at a time, or the processor would run out of registers.
            for part in range(0, LANES, NARROW):
                if radix == 4:
                    _butterfly4(work, at + part, step, turns, turn)
                elif radix == 5:
                    _butterfly5(work, at + part, step, turns, turn)
                elif radix == 3:
                    _butterfly3(work, at + part, step, turns, turn)
                else:
                    _butterfly2(work, at + part, step, turns, turn)
            at, number = at + POINT, number + 1
            if number == count:
                at, number = at + (radix - 1) * step, 0
        used += 2 * (radix - 1) * count


@inline_kernel
def _butterfly2(work: Floats, at: int, step: int, turns: Floats, turn: int) -> None:
    a, b = dft2(_part(work, at), _part(work, at + step))
    if turn >= 0:
        b = turned(b, turns, turn)
    put(work, at, a)
    put(work, at + step, b)


@inline_kernel
def _butterfly3(work: Floats, at: int, step: int, turns: Floats, turn: int) -> None:
    a = _part(work, at)
    both, apart = dft2(_part(work, at + step), _part(work, at + 2 * step))
    b, c = dft2_turned(_plus(a, both, -0.5), _scaled(apart, _SIN_THIRD))
    if turn >= 0:
        b, c = turned(b, turns, turn), turned(c, turns, turn + 2)
    put(work, at, _plus(a, both, 1.0))
    put(work, at + step, b)
    put(work, at + 2 * step, c)


@inline_kernel
def _butterfly4(work: Floats, at: int, step: int, turns: Floats, turn: int) -> None:
    a, b = _part(work, at), _part(work, at + step)
    a, b, c, d = dft4(a, b, _part(work, at + 2 * step), _part(work, at + 3 * step))
    if turn >= 0:
        b, c = turned(b, turns, turn), turned(c, turns, turn + 2)
        d = turned(d, turns, turn + 4)
    put(work, at, a)
    put(work, at + step, b)
    put(work, at + 2 * step, c)
    put(work, at + 3 * step, d)


@inline_kernel
def _butterfly5(work: Floats, at: int, step: int, turns: Floats, turn: int) -> None:
    a = _part(work, at)
    outer, outer_apart = dft2(_part(work, at + step), _part(work, at + 4 * step))
    inner, inner_apart = dft2(_part(work, at + 2 * step), _part(work, at + 3 * step))
    put(work, at, _plus(_plus(a, outer, 1.0), inner, 1.0))
    b, e = dft2_turned(
        _plus(_plus(a, outer, _COS_FIFTH), inner, _COS_TWO_FIFTHS),
        _plus(_scaled(outer_apart, _SIN_FIFTH), inner_apart, _SIN_TWO_FIFTHS),
    )
    c, d = dft2_turned(
        _plus(_plus(a, outer, _COS_TWO_FIFTHS), inner, _COS_FIFTH),
        _plus(_scaled(outer_apart, _SIN_TWO_FIFTHS), inner_apart, -_SIN_FIFTH),
    )
    if turn >= 0:
        b, c = turned(b, turns, turn), turned(c, turns, turn + 2)
        d, e = turned(d, turns, turn + 4), turned(e, turns, turn + 6)
    put(work, at + step, b)
    put(work, at + 2 * step, c)
    put(work, at + 3 * step, d)
    put(work, at + 4 * step, e)


@inline_kernel
def _part(array: Floats, at: int) -> Complex:
    return load_narrow(array, at), load_narrow(array, at + LANES)


@inline_kernel
def get(array: Floats, at: int) -> Complex:
    return load(array, at), load(array, at + LANES)


@inline_kernel
def put(array: Floats, at: int, value: Complex) -> None:
    store(array, at, value[0])
    store(array, at + LANES, value[1])


@inline_kernel
def transposed(points: tuple[Complex, ...]) -> tuple[Complex, ...]:
    """Eight points, with points and lanes exchanged."""
    a, b, c, d, e, f, g, h = points
    re = transpose((a[0], b[0], c[0], d[0], e[0], f[0], g[0], h[0]))
    im = transpose((a[1], b[1], c[1], d[1], e[1], f[1], g[1], h[1]))
    return (
        (re[0], im[0]),
        (re[1], im[1]),
        (re[2], im[2]),
        (re[3], im[3]),
        (re[4], im[4]),
        (re[5], im[5]),
        (re[6], im[6]),
        (re[7], im[7]),
    )


@inline_kernel
def product(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inline_kernel
def turned(value: Complex, turns: Floats, at: int) -> Complex:
    """Every lane times the one complex number at `turns[at]`."""
    cos, sin = turns[np.uint64(at)], turns[np.uint64(at + 1)]
    return product(value, (repeat(cos, value[0]), repeat(sin, value[0])))


@inline_kernel
def _scaled(a: Complex, factor: float) -> Complex:
    return a[0] * factor, a[1] * factor


@inline_kernel
def _plus(a: Complex, b: Complex, factor: float) -> Complex:
    return a[0] + b[0] * factor, a[1] + b[1] * factor


@inline_kernel
def dft2(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inline_kernel
def dft2_turned(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """`dft2` of a and -i·b."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@inline_kernel
def dft4(a: Complex, b: Complex, c: Complex, d: Complex) -> tuple[Complex, ...]:
    even_sum, even_difference = dft2(a, c)
    odd_sum, odd_difference = dft2(b, d)
    x0, x2 = dft2(even_sum, odd_sum)
    x1, x3 = dft2_turned(even_difference, odd_difference)
    return x0, x1, x2, x3
