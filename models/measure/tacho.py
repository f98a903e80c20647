"""A shaft's angle, from tacho pulses or from an rpm channel."""

import numpy as np

from gearwarden.kernels.orders import rising_edges
from gearwarden.models.arrays import Float64s, Floats

# Successive pulse intervals of a turning shaft differ by less; those of noise, by about half.
IRREGULAR = 0.2


def tacho_pulses(x: Floats) -> Float64s:
    """The rising edges, in samples. There are none where the channel holds only noise."""
    low, high = float(x.min()), float(x.max())
    span = high - low
    edges = rising_edges(np.ascontiguousarray(x), low + 0.3 * span, high - 0.3 * span)
    intervals = np.diff(edges)
    if len(intervals) > 1 and np.median(np.abs(np.diff(np.log(intervals)))) > IRREGULAR:
        return edges[:0]
    return edges


def turns_from_pulses(pulses: Float64s, pulses_per_rev: int, samples: int) -> Float64s | None:
    """The shaft's angle at each sample, or None without two pulses.

    A missed or doubled pulse is put right from the intervals around it.
    """
    if len(pulses) < 2:
        return None
    intervals = np.diff(pulses)
    neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(intervals, 3, "reflect"), 7)
    steps = intervals / np.median(neighbours, axis=1)
    flawless = np.abs(steps - 1).max() <= 0.3
    numbers = np.arange(len(pulses), dtype=np.float64) if flawless else _count_pulses(steps)
    counts, first = np.unique(numbers, return_index=True)
    pulses = pulses[first]
    # Uneven marks and the timing of edges add error, so one mark a turn is better than all.
    whole = counts % pulses_per_rev == 0
    if whole.sum() > 2:
        counts, pulses = counts[whole], pulses[whole]
    if len(pulses) < 2:
        return None
    return extend_line(np.arange(samples, dtype=np.float64), pulses, counts / pulses_per_rev)


def _count_pulses(steps: Float64s) -> Float64s:
    """The number of each pulse; a stray one repeats the number before it."""
    counts, since = [0], 0.0
    for step in steps.tolist():
        since += step
        whole = round(since)
        fits = whole > 0 and abs(since - whole) <= 0.3 * whole
        counts.append(counts[-1] + whole * fits)
        since *= not fits
    return np.array(counts, np.float64)


def turns_from_rpm(rpm: Floats, rate: float) -> Float64s:
    """The shaft's angle at each sample of a speed channel, whichever way it turns."""
    return np.cumsum(np.abs(rpm), dtype=np.float64) / (60 * rate)


def extend_line(at: Float64s, places: Floats, values: Floats) -> Float64s:
    """Straight lines through the points, the first and last carried on to the ends of `at`."""
    first, last = min(at[0], places[0]) - 1, max(at[-1], places[-1]) + 1
    before = values[0] + (first - places[0]) * (values[1] - values[0]) / (places[1] - places[0])
    after = values[-1] + (last - places[-1]) * (values[-1] - values[-2]) / (places[-1] - places[-2])
    return np.interp(at, np.r_[first, places, last], np.r_[before, values, after])
