"""Brings tags that are read on their own clocks to common rows."""

import math
from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.tools.recordings.time_steps import TELEMETRY_GAP_STEPS


class Tag(NamedTuple):
    times: Float64s  # rising
    values: Float64s

    def step(self, quantile: float) -> float:
        steps = np.diff(self.times)
        return float(np.quantile(steps, quantile, method="lower")) if len(steps) else math.inf


def in_order(times: Float64s, values: Float64s) -> Tag:
    """A reading that was exported twice counts once. Several under one coarse stamp all count."""
    rows = np.flatnonzero(np.isfinite(times))
    rows = rows[::-1] if len(rows) and times[rows[0]] > times[rows[-1]] else rows
    rows = rows[np.argsort(times[rows], kind="stable")]
    times, values = times[rows], values[rows]
    stamps, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    differs = (np.diff(times) == 0) & (np.abs(np.diff(values)) > 0)
    if not differs.any():
        return Tag(stamps, values[firsts + counts - 1])
    steps = np.diff(stamps)
    tick = steps.min() if len(steps) else 1.0
    place = (np.arange(len(times)) - firsts.repeat(counts)) / counts.repeat(counts)
    return Tag(times + tick * place, values)


def common_times(tags: list[Tag]) -> Float64s:
    """The times of the tag read most often, and those of the others while it is silent."""
    first, *others = sorted(tags, key=lambda tag: -len(tag.times))
    times = first.times
    for tag in others if len(times) else ():
        reach = min(first.step(0.5), tag.step(0.5))
        after = np.searchsorted(times, tag.times)
        neighbours = times[np.clip([after - 1, after], 0, len(times) - 1)]
        is_apart = np.abs(neighbours - tag.times).min(axis=0) >= reach
        times = np.union1d(times, tag.times[is_apart])
    return times


def held(tag: Tag, times: Float64s) -> Float64s:
    """A reading stands until the tag's next one, or until that is long overdue."""
    if not len(tag.times):
        return np.full(len(times), np.nan)
    step = Tag(times, times).step(0.5)
    # The tags of one scan are stamped a little apart.
    latest = np.searchsorted(tag.times, times + step / 2).clip(1) - 1
    age = times - tag.times[latest]
    is_current = (age > -step) & (age <= TELEMETRY_GAP_STEPS * tag.step(0.9))
    return np.where(is_current, tag.values[latest], np.nan)
