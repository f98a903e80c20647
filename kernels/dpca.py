"""Hotelling's T² and the squared prediction error (SPE) of dynamic PCA.

With x a centred row joined to the rows before it, and t = loadings @ x:
T² = Σ t²/variance and SPE = |x|² - |t|². The loadings, shaped (components, (lags + 1) · width),
are orthonormal and list the oldest row first, so that x is one stretch of memory.
"""

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import kernel

Float64s = NDArray[np.float64]

_TILE = 64  # rows that share the vector lanes
_T2, _SPE = 2, 3  # rows of the work array, after the scores of two components


def dpca_statistics(
    rows: Float64s, centre: Float64s, loadings: Float64s, variances: Float64s
) -> Float64s:
    """T² and SPE, shaped (2, rows - lags), of each row that has its full history in `rows`."""
    width = len(centre)
    components, length = loadings.shape
    if rows.shape[1] != width or length % width or len(variances) != components:
        raise ValueError("the rows, centre, loadings and variances do not fit together")
    statistics = np.zeros((2, max(0, len(rows) - length // width + 1)))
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
    width = len(centre)
    components, length = loadings.shape
    values = rows.reshape(-1)
    centres = np.empty(length)
    # Padded with zeros, since columns are taken four at a time and components two at a time.
    tile = np.zeros((length + 3, _TILE))
    weights = np.zeros((components + 1, length + 3))
    inverses = np.zeros(components + 1)
    for j in range(length):
        centres[j] = centre[j % width]
    for c in range(components):
        inverses[c] = 1.0 / variances[c]
        for j in range(length):
            weights[c, j] = loadings[c, j]
    work = np.empty((4, _TILE))
    for start in range(0, out.shape[1], _TILE):
        count = min(_TILE, out.shape[1] - start)
        for i in range(count):
            first = np.uint64((start + i) * width)  # unsigned: no test for negative indices
            for j in range(length):
                tile[j, i] = values[first + np.uint64(j)]
        for i in range(_TILE):
            work[_T2, i] = 0.0
            work[_SPE, i] = 0.0
        for j in range(length):
            offset = centres[j]
            for i in range(count):
                value = tile[j, i] - offset
                tile[j, i] = value
                work[_SPE, i] += value * value
        for c in range(0, components, 2):
            for i in range(_TILE):
                work[0, i] = 0.0
                work[1, i] = 0.0
            for j in range(0, length, 4):
                a0, a1 = weights[c, j], weights[c, j + 1]
                a2, a3 = weights[c, j + 2], weights[c, j + 3]
                b0, b1 = weights[c + 1, j], weights[c + 1, j + 1]
                b2, b3 = weights[c + 1, j + 2], weights[c + 1, j + 3]
                for i in range(count):
                    x0, x1, x2, x3 = tile[j, i], tile[j + 1, i], tile[j + 2, i], tile[j + 3, i]
                    work[0, i] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                    work[1, i] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
            for i in range(count):
                a, b = work[0, i] * work[0, i], work[1, i] * work[1, i]
                work[_T2, i] += a * inverses[c] + b * inverses[c + 1]
                work[_SPE, i] -= a + b
        for i in range(count):
            out[0, start + i] = work[_T2, i]
            out[1, start + i] = 0.0 if work[_SPE, i] < 0.0 else work[_SPE, i]
