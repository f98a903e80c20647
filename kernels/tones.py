"""Lines in a spectrum: the floor beneath them, and families of them. Places are in bins."""

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import borrowing_kernel, inline_kernel, kernel
from gearwarden.kernels.signals import Float32s, Float64s

# Of the values in noise, 4% exceed twice their mean amplitude; lines do so by far.
_CLIP = np.float32(2)
_PASSES = 4
# Speed is read from lines of at least this amplitude over the floor.
_LINE = 2.0
_FAMILY_STEPS = 12  # in a bin, so that a fourth harmonic moves by a third of one


@kernel
def prominence(amplitudes: Float32s, block: int) -> Float32s:
    """Each value over the mean amplitude of the noise within about `block` bins of it."""
    rows, bins = amplitudes.shape
    blocks = max(1, bins // max(block, 1))
    ratios = np.empty((rows, bins), np.float32)
    gains = np.empty(blocks, np.float32)
    for row in range(rows):
        for k in range(blocks):
            floor = _clipped_mean(amplitudes[row, k * bins // blocks : (k + 1) * bins // blocks])
            gains[k] = 1 / floor if floor > 1e-30 else 0
        # From the middle of one block to the middle of the next, the gain changes evenly.
        for k in range(-1, blocks):
            start = max(0, (2 * k + 1) * bins // (2 * blocks))
            stop = min(bins, (2 * k + 3) * bins // (2 * blocks))
            gain = gains[max(k, 0)]
            slope = (gains[min(k + 1, blocks - 1)] - gain) / np.float32(max(stop - start, 1))
            source, target = amplitudes[row, start:stop], ratios[row, start:stop]
            for i in range(len(source)):
                target[i] = source[i] * (gain + slope * np.float32(np.int32(i)))
    return ratios


@inline_kernel
def _clipped_mean(values: Float32s) -> np.float32:
    limit = np.float32(np.inf)
    for _ in range(_PASSES):
        total = np.float32(0)
        for i in range(len(values)):
            total += values[i] if values[i] < limit else limit
        limit = _CLIP * total / np.float32(len(values))
    return limit / _CLIP


@kernel
def comb_scores(ratios: Float32s, orders: Float64s, speeds: Float64s) -> Float64s:
    """For each row and speed, the summed log height of the lines at `orders` times that speed."""
    rows, bins = ratios.shape
    scores = np.empty((rows, len(speeds)))
    for row in range(rows):
        for k in range(len(speeds)):
            product = 1.0
            for order in orders:
                place = order * speeds[k]
                if 0 <= place < bins - 1:
                    product *= max(_between(ratios[row], place) * (1 / _LINE), 1.0)
            scores[row, k] = np.log(product)
    return scores


@inline_kernel
def _between(values: Float32s, place: float) -> float:
    whole = int(place)
    below, above = values[np.uint64(whole)], values[np.uint64(whole + 1)]
    return float(below + (place - whole) * (above - below))


@kernel
def best_path(scores: Float64s, cost: float) -> NDArray[np.int64]:
    """The column in each row that gives the best total, less `cost` for each column moved."""
    rows, columns = scores.shape
    totals = np.zeros(columns)
    came_from = np.empty((rows, columns), np.int64)
    for row in range(rows):
        origins = came_from[row]
        for k in range(columns):
            origins[k] = k
        # With a cost that is linear in the distance, one sweep each way finds every best move.
        for k in range(1, columns):
            if totals[k - 1] - cost > totals[k]:
                totals[k], origins[k] = totals[k - 1] - cost, origins[k - 1]
        for k in range(columns - 2, -1, -1):
            if totals[k + 1] - cost > totals[k]:
                totals[k], origins[k] = totals[k + 1] - cost, origins[k + 1]
        for k in range(columns):
            totals[k] += scores[row, k]
    path = np.zeros(rows, np.int64)
    for k in range(columns):
        if totals[k] > totals[path[rows - 1]]:
            path[rows - 1] = k
    for row in range(rows - 1, 0, -1):
        path[row - 1] = came_from[row, path[row]]
    return path


@borrowing_kernel
def erase_peaks(ratios: Float32s, places: Float64s, tolerances: Float64s) -> None:
    """Level to 1, in every row, each peak whose top lies within its tolerance of a place."""
    for values in ratios:
        for k in range(len(places)):
            first = max(1, int(places[k] - tolerances[k]))
            for top in range(first, min(len(values) - 1, int(places[k] + tolerances[k]) + 2)):
                left, right = values[top] - values[top - 1], values[top] - values[top + 1]
                if values[top] <= 1 or left < 0 or right < 0:
                    continue
                if abs(top + 0.5 * (left - right) / (left + right) - places[k]) <= tolerances[k]:
                    _level(values, top)


@inline_kernel
def _level(values: Float32s, top: int) -> None:
    start = stop = top
    while start > 0 and 1 < values[start - 1] <= values[start]:
        start -= 1
    while stop < len(values) - 1 and 1 < values[stop + 1] <= values[stop]:
        stop += 1
    for i in range(start, stop + 1):
        values[i] = 1


@kernel
def best_family(ratios: Float32s, low: float, high: float, heights: Float64s) -> Float64s:
    """For each row, the fundamental from `low` to `high` whose harmonics stand highest.

    Fills `heights` (rows, harmonics) with their ratios. They count by their product, so that
    one tall line does not outweigh a family.
    """
    rows, harmonics = heights.shape
    steps = 1 + int(2 * harmonics * (high - low))
    places, best, products = np.empty(rows), np.empty(rows), np.empty(rows)
    for row in range(rows):
        places[row], best[row] = low, -1.0
    # With the rows innermost, each place is worked out once and no product waits for another.
    for k in range(steps + 1):
        place = low + (high - low) * k / steps
        for row in range(rows):
            products[row] = 1.0
        for harmonic in range(1, harmonics + 1):
            if 0 <= harmonic * place < ratios.shape[1] - 1:
                for row in range(rows):
                    products[row] *= max(_between(ratios[row], harmonic * place), 1.0)
        for row in range(rows):
            if products[row] > best[row]:
                best[row], places[row] = products[row], place
    for row in range(rows):
        for harmonic in range(1, harmonics + 1):
            place = harmonic * places[row]
            inside = 0 <= place < ratios.shape[1] - 1
            heights[row, harmonic - 1] = _between(ratios[row], place) if inside else 1.0
    return places


@kernel
def list_families(ratios: Float32s, low: float, high: float, least: float, count: int) -> Float64s:
    """Take each peak from `low` to `high` that reaches `least` as the first of `count` harmonics.

    Returns a line for each: its row, the place at which the harmonics' product is highest, and
    their ratios. Those beyond the spectrum have a ratio of 1.
    """
    rows, bins = ratios.shape
    first, last = max(1, int(low)), min(bins - 2, int(high) + 1)
    families, found = np.empty((rows * max(0, last - first + 2) // 2 + rows, 2 + count)), 0
    for row in range(rows):
        values = ratios[row]
        for top in range(first, last + 1):
            if values[top] < least or not values[top - 1] < values[top] >= values[top + 1]:
                continue
            best, place = -1.0, float(top)
            for step in range(-_FAMILY_STEPS, _FAMILY_STEPS + 1):
                trial, product = top + step / _FAMILY_STEPS, 1.0
                for harmonic in range(1, count + 1):
                    product *= _height(values, harmonic * trial)
                if product > best:
                    best, place = product, trial
            families[found, 0], families[found, 1] = row, place
            for harmonic in range(1, count + 1):
                families[found, 1 + harmonic] = _height(values, harmonic * place)
            found += 1
    return families[:found]


@inline_kernel
def _height(values: Float32s, place: float) -> float:
    return max(_between(values, place), 1.0) if 0 <= place < len(values) - 1 else 1.0
