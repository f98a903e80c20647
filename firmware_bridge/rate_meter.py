"""A sensor's real sample rate, timed by this computer's clock.

A MEMS chip's oscillator or a sketch's `delay` can be several percent off its stated rate, which
moves every frequency as much: enough to miss a bearing's line.
"""

from dataclasses import dataclass, field

import numpy as np

MOST_POINTS = 80
FEWEST_POINTS = 6
MOST_DOUBT = 0.002  # the standard error of a rate that is worth using, as a share of it
MAD_TO_SIGMA = 1.48


@dataclass
class RateMeter:
    """Fits a line to samples counted against time of arrival."""

    _points: list[tuple[float, int, int]] = field(default_factory=list)
    _count: int = 0
    _stretch: int = 0

    @property
    def seconds(self) -> float:
        return self._points[-1][0] - self._points[0][0] if self._points else 0.0

    def note(self, now: float, count: int, gap: bool) -> None:
        """`count` more samples have come. What a gap lost is unknown, so none is timed across."""
        self._count += count
        self._stretch += gap
        self._points.append((now, self._count, self._stretch))

    def rate(self) -> float | None:
        """None if the samples came too unevenly to tell."""
        points = self._points[:: 1 + len(self._points) // MOST_POINTS]
        if len(points) < FEWEST_POINTS:
            return None
        times, counts, stretches = np.array(points).T
        early, late = np.nonzero((stretches[:, None] == stretches) & (counts[:, None] < counts))
        if len(early) < FEWEST_POINTS:
            return None
        # The median slope of the pairs that lie furthest apart: a few late reads cannot move it.
        apart = counts[late] - counts[early]
        far = apart >= np.median(apart)
        period = float(np.median((times[late] - times[early])[far] / apart[far]))
        if period <= 0:
            return None
        delays, spread = [], 0.0
        for stretch in np.unique(stretches[early]):
            own = stretches == stretch
            lateness = times[own] - period * counts[own]
            delays.append(lateness - np.median(lateness))
            spread += float(np.var(counts[own]) * own.sum())
        jitter = MAD_TO_SIGMA * np.median(np.abs(np.concatenate(delays)))
        return 1 / period if jitter / np.sqrt(spread) <= MOST_DOUBT * period else None
