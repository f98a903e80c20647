"""Comparing band levels, in dB and shaped (channels, columns), with a baseline's."""

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import kernel
from gearwarden.kernels.signals import Float64s, Floats


@kernel
def regime_fits(
    levels: Float64s, alive: NDArray[np.bool_], bands: int, typical: Float64s, ceiling: Float64s
) -> Float64s:
    """For each regime, the misfit of the first `bands` columns and their greatest excess.

    Damage adds vibration and seldom takes it away. So a level above the regime's counts half
    and at most 3 dB, which keeps a fault from being matched to a louder regime.
    """
    fits = np.empty((len(typical), 2))
    for regime in range(len(typical)):
        misfit, excess, count = 0.0, -np.inf, 0
        for channel in range(len(levels)):
            if alive[channel]:
                count += bands
                for band in range(bands):
                    shift = levels[channel, band] - typical[regime, channel, band]
                    misfit += min(shift / 2, 3.0) if shift > 0 else -shift
                    excess = max(excess, levels[channel, band] - ceiling[regime, channel, band])
        fits[regime, 0] = misfit / max(count, 1)
        fits[regime, 1] = excess
    return fits


@kernel
def recent_median(history: Float64s, count: int) -> Float64s:
    """The median along the first axis of `history[:count]`; of an even count, the lower one."""
    _, channels, columns = history.shape
    ordered = np.empty((count, channels, columns))
    # An insertion sort with no branch, of all columns at once.
    for i in range(count):
        for channel in range(channels):
            carried, source = ordered[i, channel], history[i, channel]
            for column in range(columns):
                carried[column] = source[column]
            for j in range(i):
                held = ordered[j, channel]
                for column in range(columns):
                    a, b = held[column], carried[column]
                    held[column], carried[column] = min(a, b), max(a, b)
    median: Float64s = ordered[(count - 1) // 2]
    return median


@kernel
def tone_shares(least: Floats, weights: Floats, present: Floats, reach: int) -> Float64s:
    """For each shift from -reach to reach, the weighted share of known tones that is present.

    A tone is present where the height passes `least`, give or take one point. One that leaves
    the range is only half missed.
    """
    found, visible = np.zeros(2 * reach + 1), np.zeros(2 * reach + 1)
    total = 0.0
    for point in range(len(weights)):
        if weights[point] > 0:
            total += weights[point]
            for other in range(max(1, point - reach), min(len(present) - 1, point + reach + 1)):
                height = max(present[other - 1], present[other], present[other + 1])
                visible[other - point + reach] += weights[point]
                found[other - point + reach] += weights[point] * (height > least[point])
    for shift in range(len(found)):
        found[shift] /= max((visible[shift] + total) / 2, 1.0)
    return found
