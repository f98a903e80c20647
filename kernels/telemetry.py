"""One row of slow values at a time. NaN is a missing value."""

import math

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import kernel

Float64s = NDArray[np.float64]
Int64s = NDArray[np.int64]

# No real reading is this many half-widths from its band; the bound keeps sums finite.
_FARTHEST = 1e9
# A turning motor draws more than this share of its current; controls and heaters alone may not.
_STANDBY_SHARE = 0.2


@kernel
def nearest_regime(
    row: Float64s, channels: Int64s, ranges: Float64s, previous: int
) -> tuple[int, bool, bool]:
    """The regime that the row is closest to, whether it lies inside, and whether above them all.

    `ranges` is (regimes, 2, len(channels)): each regime's lowest and highest values.
    """
    best, least, inside = previous, math.inf, True
    for regime in range(len(ranges)):
        distance, present, within = 0.0, False, True
        for j in range(len(channels)):
            value = row[channels[j]]
            if math.isfinite(value):
                low, high = ranges[regime, 0, j], ranges[regime, 1, j]
                span = ranges[:, 1, j].max() - ranges[:, 0, j].min()
                distance += ((2 * value - low - high) / span) ** 2
                present = True
                within &= low <= value <= high
        better = distance < least if within == inside else within
        if present and (better or least == math.inf):
            best, least, inside = regime, distance, within
    above = False
    for j in range(len(channels)):
        above |= row[channels[j]] > ranges[:, 1, j].max()
    return best, inside, above


@kernel
def follow_drive(
    row: Float64s, drives: Int64s, usual: Float64s, exponents: Float64s, edges: Float64s
) -> None:
    """Widen `edges` (2, channels) by the affinity laws, as far as a drive is outside `usual`."""
    slower, faster, turning = 1.0, 1.0, False
    for j in range(len(drives)):
        value = abs(row[drives[j]])
        if math.isfinite(value) and usual[0, j] > 0:
            turning |= value > _STANDBY_SHARE * usual[0, j]
            slower = min(slower, value / usual[0, j])
            faster = max(faster, min(value / usual[1, j], _FARTHEST))
    standby = slower < 1 and not turning
    for j in range(len(row)):
        if exponents[j] > 0 and edges[0, j] > 0:
            edges[0, j] = -math.inf if standby else edges[0, j] * slower ** exponents[j]
        if exponents[j] > 0 and edges[1, j] > 0:
            edges[1, j] *= faster ** exponents[j]


@kernel
def find_ramps(row: Float64s, history: Float64s, least: Float64s, ramping: Int64s) -> None:
    """Add a row to `history`, and flag each channel that moved one way in both of its halves.

    Each half must move by `least`, unless that is 0, which exempts the channel.
    A step moves in only one of them, and so is no ramp.
    A half from before the first value may have been a ramp, and counts as one.
    """
    last = len(history) - 1
    for j in range(len(row)):
        if math.isfinite(row[j]):
            for i in range(last):
                history[i, j] = history[i + 1, j]
            history[last, j] = row[j]
        early = history[last // 2, j] - history[0, j]
        late = history[last, j] - history[last // 2, j]
        no_rise = early <= least[j] or late <= least[j]
        no_fall = early >= -least[j] or late >= -least[j]
        ramping[j] = least[j] > 0 and math.isfinite(history[last, j]) and not (no_rise and no_fall)


@kernel
def envelope_step(
    row: Float64s,
    band: Float64s,
    edges: Float64s,
    recent: Float64s,
    seen: Int64s,
    out: Float64s,
) -> tuple[int, int]:
    """Add a row to each channel's last values; return the farthest channel and the worst one.

    `band` and `edges` are (2, channels), low and high. `recent` is (2, channels, window) and holds
    positions in the band, where ±1 is its border, and votes of ±1 for lying beyond an edge.
    `out` (2, channels) gets their means. The worst channel is the farthest of those that most of
    the window votes for, or -1. A channel with a missing value keeps what it had.
    """
    window = recent.shape[2]
    farthest, worst = 0, -1
    for j in range(len(row)):
        value = row[j]
        if math.isfinite(value):
            slot = seen[j] % window
            seen[j] += 1
            position = (2 * value - band[0, j] - band[1, j]) / (band[1, j] - band[0, j])
            recent[0, j, slot] = min(max(position, -_FARTHEST), _FARTHEST)
            recent[1, j, slot] = int(value > edges[1, j]) - int(value < edges[0, j])
        positions, votes = 0.0, 0.0
        for slot in range(window):
            positions += recent[0, j, slot]
            votes += recent[1, j, slot]
        out[0, j], out[1, j] = positions / window, votes / window
        if abs(out[0, j]) > abs(out[0, farthest]):
            farthest = j
        if 2 * abs(votes) > window and (worst < 0 or abs(out[0, j]) > abs(out[0, worst])):
            worst = j
    return farthest, worst


@kernel
def mixture_posteriors(
    row: Float64s, means: Float64s, whitening: Float64s, offsets: Float64s
) -> Float64s:
    """Each Gaussian component's share of the row.

    Its log density is offset - |(row - mean) @ whitening|² / 2, up to a shared constant.
    """
    shares = np.empty(len(means))
    for component in range(len(means)):
        distance = 0.0
        for j in range(len(row)):
            whitened = 0.0
            for i in range(len(row)):
                whitened += (row[i] - means[component, i]) * whitening[component, i, j]
            distance += whitened * whitened
        shares[component] = offsets[component] - distance / 2
    highest, total = shares.max(), 0.0
    for component in range(len(shares)):
        shares[component] = math.exp(shares[component] - highest)
        total += shares[component]
    for component in range(len(shares)):
        shares[component] /= total
    return shares


@kernel
def kde_quantile(values: Float64s, share: float) -> float:
    """A quantile of the Gaussian kernel density estimate with Scott's bandwidth, by bisection."""
    count = len(values)
    mean, squares = values.sum() / count, 0.0
    for value in values:
        squares += (value - mean) ** 2
    bandwidth = math.sqrt(squares / (count - 1)) * count**-0.2
    if not bandwidth > 0:
        return float(mean)
    low, high = values.min() - 6 * bandwidth, values.max() + 6 * bandwidth
    for _ in range(40):
        middle, below = (low + high) / 2, 0.0
        for value in values:
            below += math.erfc((value - middle) / (bandwidth * math.sqrt(2.0))) / 2
        if below < share * count:
            low = middle
        else:
            high = middle
    return float(high)
