"""Hotelling's T² and the squared prediction error (SPE) of dynamic PCA.

With x a centred row joined to the rows before it, and t = loadings @ x:
T² = Σ t²/variance and SPE = |x|² - |t|². The loadings, shaped (components, (lags + 1) · width),
are orthonormal and list the oldest row first, so that x is one stretch of memory.
"""

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.lanes import LANES, Lanes, load, load_first, repeat, store, total

Float64s = NDArray[np.float64]


def dpca_statistics(
    rows: Float64s, centre: Float64s, loadings: Float64s, variances: Float64s
) -> Float64s:
    """T² and SPE, shaped (2, rows - lags), of each row that has its full history in `rows`."""
    width = len(centre)
    components, length = loadings.shape
    if rows.shape[1] != width or length % width or len(variances) != components:
        raise ValueError("the rows, centre, loadings and variances do not fit together")
    statistics = np.empty((2, max(0, len(rows) - length // width + 1)))
    _statistics(np.ascontiguousarray(rows, np.float64), centre, loadings, variances, statistics)
    return statistics


@kernel
def dpca_step(
    history: Float64s,
    row: Float64s,
    first: bool,
    centre: Float64s,
    loadings: Float64s,
    variances: Float64s,
) -> tuple[float, float]:
    """Push a row into `history` and return T² and SPE. A first row stands in for its own past."""
    width = len(centre)
    length = len(history)
    if len(row) != width or length != loadings.shape[1] or length < width:
        raise ValueError("the row does not fit the model")
    past = length - width
    for j in range(past):
        history[j] = row[j % width] - centre[j % width] if first else history[j + width]
    for j in range(width):
        history[past + j] = row[j] - centre[j]
    t2 = 0.0
    spe = 0.0
    for j in range(length):
        spe += history[j] * history[j]
    for component in range(len(loadings)):
        score = 0.0
        for j in range(length):
            score += loadings[component, j] * history[j]
        t2 += score * score / variances[component]
        spe -= score * score
    return t2, 0.0 if spe < 0.0 else spe


@kernel
def _statistics(
    rows: Float64s, centre: Float64s, loadings: Float64s, variances: Float64s, out: Float64s
) -> None:
    """Components lie side by side in the lanes, and four rows share each load of their weights."""
    width = len(centre)
    components, length = loadings.shape
    groups = -(-components // LANES)
    padded = -(-length // LANES) * LANES
    weights = np.zeros((groups, length, LANES))
    inverses = np.zeros(groups * LANES)
    centres = np.zeros(padded)
    for component in range(components):
        inverses[component] = 1.0 / variances[component]
        for j in range(length):
            weights[component // LANES, j, component % LANES] = loadings[component, j]
    for j in range(length):
        centres[j] = centre[j % width]
    x = np.zeros((4, padded))
    last = out.shape[1] - 1
    zero = repeat(0, x)
    for first in range(0, last + 1, 4):
        # Past the end, the last row is simply done again.
        places = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        spe0 = _centre(rows, places[0] * width, centres, length, x, 0)
        spe1 = _centre(rows, places[1] * width, centres, length, x, padded)
        spe2 = _centre(rows, places[2] * width, centres, length, x, 2 * padded)
        spe3 = _centre(rows, places[3] * width, centres, length, x, 3 * padded)
        t0 = t1 = t2 = t3 = zero
        for group in range(groups):
            a = b = c = d = zero
            for j in range(length):
                weight, at = load(weights, (group * length + j) * LANES), np.uint64(j)
                a, b = a + weight * x[0, at], b + weight * x[1, at]
                c, d = c + weight * x[2, at], d + weight * x[3, at]
            a, b, c, d = a * a, b * b, c * c, d * d
            inverse = load(inverses, group * LANES)
            t0, t1, t2, t3 = t0 + a * inverse, t1 + b * inverse, t2 + c * inverse, t3 + d * inverse
            spe0, spe1, spe2, spe3 = spe0 - a, spe1 - b, spe2 - c, spe3 - d
        _keep(out, places[0], t0, spe0)
        _keep(out, places[1], t1, spe1)
        _keep(out, places[2], t2, spe2)
        _keep(out, places[3], t3, spe3)


@inline_kernel
def _centre(
    rows: Float64s, start: int, centres: Float64s, length: int, x: Float64s, place: int
) -> Lanes:
    """Write a centred stretch of `rows` into `x`; the lanes returned add up to its square."""
    squares = repeat(0, x)
    for j in range(0, length, LANES):
        values = load_first(rows, start + j, length - j, 0) - load(centres, j)
        store(x, place + j, values)
        squares += values * values
    return squares


@inline_kernel
def _keep(out: Float64s, place: int, t2: Lanes, spe: Lanes) -> None:
    residual = total(spe)
    out[0, np.uint64(place)] = total(t2)
    out[1, np.uint64(place)] = 0.0 if residual < 0.0 else residual
