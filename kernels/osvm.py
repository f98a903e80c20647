"""The RBF kernel sum of a one-class SVM, with support vectors side by side in the lanes."""

import math

import numpy as np

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.lanes import (
    LANES,
    Lanes,
    greatest,
    load,
    repeat,
    store,
    times_power_of_two,
    total,
    where_less,
)
from gearwarden.kernels.signals import Float32s, Float64s, aligned

_TILE = 8 * LANES
_ABSENT = -1e37  # the exponent of the vectors that pad the last tile
_ROUNDER = 1.5 * 2**23  # float32 holds no fraction at this size
_FAR = 1e30  # a squared length beside which the support vectors no longer matter


def pack(vectors: Float64s, weights: Float64s, gamma: float) -> Float32s:
    """(tiles, 1 + width, 64): constants, then slopes, of each vector's exponent in base 2.

    w·exp(-γ|x - v|²) = exp(-γ|x|²) · exp(ln w - γ|v|² + 2γ v·x), and the last is linear in x.
    """
    count, width = vectors.shape
    terms = np.zeros((-(-count // _TILE) * _TILE, 1 + width))
    terms[:count, 0] = np.log(weights) - gamma * np.square(vectors).sum(axis=1)
    terms[count:, 0] = _ABSENT
    terms[:count, 1:] = 2 * gamma * vectors
    tiles = terms.reshape(-1, _TILE, 1 + width).transpose(0, 2, 1)
    return aligned(tiles / math.log(2), np.dtype(np.float32))


@kernel
def rbf_distances(rows: Float64s, tiles: Float32s, gamma: float, out: Float64s) -> None:
    """-ln Σ w·exp(-γ|row - v|²) of each row. The largest term is taken out, so none underflows."""
    width = tiles.shape[1] - 1
    if rows.shape[1] != width or len(out) != len(rows):
        raise ValueError("the rows are not as wide as those that the scorer was trained on")
    padded = len(tiles) * _TILE
    exponents = np.empty(padded + width, np.float32)  # and after them, the row in float32
    for row in range(len(rows)):
        length = 0.0
        for column in range(width):
            length += rows[row, column] ** 2
            exponents[padded + column] = rows[row, column]
        if not length < _FAR:
            out[row] = gamma * length
            continue
        highest = repeat(_ABSENT, tiles)
        at = 0
        for first in range(0, padded, _TILE):
            a, b, c, d = _four(tiles, at)
            e, f, g, h = _four(tiles, at + 4 * LANES)
            at += _TILE
            for column in range(width):
                value = repeat(exponents[np.uint64(padded + column)], tiles)
                p, q, r, s = _four(tiles, at)
                a, b, c, d = a + p * value, b + q * value, c + r * value, d + s * value
                p, q, r, s = _four(tiles, at + 4 * LANES)
                e, f, g, h = e + p * value, f + q * value, g + r * value, h + s * value
                at += _TILE
            place = first
            for exponent in (a, b, c, d, e, f, g, h):
                store(exponents, place, exponent)
                highest = where_less(exponent, highest, highest, exponent)
                place += LANES
        top = greatest(highest)
        sums = repeat(0, tiles)
        for at in range(0, padded, LANES):
            sums += _power_of_two(load(exponents, at) - top)
        out[row] = gamma * length - top * math.log(2) - math.log(total(sums))


@inline_kernel
def _four(array: Float32s, at: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a, b = load(array, at), load(array, at + LANES)
    return a, b, load(array, at + 2 * LANES), load(array, at + 3 * LANES)


@inline_kernel
def _power_of_two(exponent: Lanes) -> Lanes:
    """2**exponent for exponents up to 0, within 2e-7 of its size or 1e-30."""
    exponent = where_less(exponent, -100, -100, exponent)
    whole = (exponent + _ROUNDER) - _ROUNDER
    part = exponent - whole
    # A minimax fit from -1/2 to 1/2.
    high = 0.0555071328 + part * (0.00967554174 + part * 0.0013276472)
    series = 1.00000007 + part * (0.693146967 + part * (0.240221197 + part * high))
    return times_power_of_two(series, whole)
