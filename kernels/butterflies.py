"""WIDE Fourier transforms at once, one in each lane, in place by decimation in frequency.

A point is WIDE real parts and then WIDE imaginary ones.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel
from gearwarden.kernels.lanes import WIDE
from gearwarden.kernels.signals import Floats, aligned
from gearwarden.kernels.unrolled import Index, Memory, Operand, Vector, unrolled

POINT = 2 * WIDE
RADICES = (8, 4, 5, 3, 2)


@dataclass(frozen=True)
class Point:
    """Stands in for a complex number in each lane; see unrolled.py."""

    real: Vector
    imag: Vector

    def __add__(self, other: "Point") -> "Point":
        return Point(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Point") -> "Point":
        return Point(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Point") -> "Point":
        return self.turned(other.real, other.imag)

    def scaled(self, factor: Operand) -> "Point":
        return Point(self.real * factor, self.imag * factor)

    def turned(self, cos: Operand, sin: Operand) -> "Point":
        return Point(self.real * cos - self.imag * sin, self.real * sin + self.imag * cos)

    def power(self) -> Vector:
        return self.real * self.real + self.imag * self.imag

    def over_i(self) -> "Point":
        return Point(self.imag, -self.real)


def get(array: Memory, at: Index) -> Point:
    return Point(array[at], array[at + WIDE])


def get_repeated(array: Memory, at: Index) -> Point:
    """One complex number, in every lane."""
    return Point(array.repeated(at), array.repeated(at + 1))


def put(array: Memory, at: Index, point: Point) -> None:
    array[at], array[at + WIDE] = point.real, point.imag


def rearranged(how: Callable[[list[Vector]], list[Vector]], points: Sequence[Point]) -> list[Point]:
    return list(map(Point, how([p.real for p in points]), how([p.imag for p in points])))


def dft(points: Sequence[Point]) -> list[Point]:
    """Of 2, 4, 8 or an odd number of points."""
    if len(points) % 2:
        return _odd_dft(points)
    even, odd = dft(points[::2]), dft(points[1::2])
    for k in range(len(odd)):
        eighths = 8 * k // len(points)
        if eighths % 2:
            odd[k] = (odd[k] + odd[k].over_i()).scaled(math.sqrt(0.5))
        if eighths >= 2:
            odd[k] = odd[k].over_i()
    return [*map(Point.__add__, even, odd), *map(Point.__sub__, even, odd)]


def _odd_dft(points: Sequence[Point]) -> list[Point]:
    """Point j and its mirror image share a cosine, and have opposite sines."""
    pairs = range(1, len(points) // 2 + 1)
    both, apart = [points[j] + points[-j] for j in pairs], [points[j] - points[-j] for j in pairs]
    result = [sum(both, points[0])] * len(points)
    for k in pairs:
        angles = [math.tau * j * k / len(points) for j in pairs]
        cosines = sum(map(Point.scaled, both, map(math.cos, angles)), points[0])
        first, *others = map(Point.scaled, apart, map(math.sin, angles))
        sines = sum(others, first).over_i()
        result[k], result[-k] = cosines + sines, cosines - sines
    return result


def put_turned(
    work: Memory, at: Index, step: Index, points: list[Point], turns: Memory, turn: Index
) -> None:
    """End a butterfly: every point but the first is multiplied by its twiddle factor."""
    for k, point in enumerate(points):
        put(work, at + step * k, point * get_repeated(turns, turn + 2 * (k - 1)) if k else point)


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
    if 8 in radices and 2 in radices:  # two passes of 4 cost less
        radices = [*radices[1:-1], 4, 4]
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


def _pass(radix: int) -> Callable[..., None]:
    @unrolled
    def butterflies(
        work: Memory, start: Index, stop: Index, step: Index, turns: Memory, first_turn: Index
    ) -> None:
        for block in start.up_to(stop, step * radix):
            # The first butterfly of a block turns nothing, and the last pass has only those.
            for k, point in enumerate(dft([get(work, block + step * k) for k in range(radix)])):
                put(work, block + step * k, point)
            for at in (block + POINT).up_to(block + step, POINT):
                turn = first_turn + (at - block) // POINT * (2 * radix - 2)
                points = dft([get(work, at + step * k) for k in range(radix)])
                put_turned(work, at, step, points, turns, turn)

    return butterflies


_pass2, _pass3, _pass4, _pass5, _pass8 = map(_pass, (2, 3, 4, 5, 8))


@borrowing_kernel
def run_passes(
    work: Floats, start: int, points: int, radices: NDArray[np.int64], turns: Floats
) -> None:
    """Transform the points that begin at `work[start]`. The frequencies end up scrambled."""
    stop, count, used = start + points * POINT, points, 0
    for radix in radices:
        count //= radix  # of butterflies in a block
        if radix == 8:
            _pass8(work, start, stop, count * POINT, turns, used)
        elif radix == 5:
            _pass5(work, start, stop, count * POINT, turns, used)
        elif radix == 4:
            _pass4(work, start, stop, count * POINT, turns, used)
        elif radix == 3:
            _pass3(work, start, stop, count * POINT, turns, used)
        else:
            _pass2(work, start, stop, count * POINT, turns, used)
        used += 2 * (radix - 1) * count
