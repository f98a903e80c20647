"""The time axis that a machine's trend charts share, and their series."""

from collections.abc import Sequence

import numpy as np

from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.events import SEVERITY_LEVEL
from gearwarden.tools.charts.chart import Clock, Mark, Series, Track, TrendChart, rounded
from gearwarden.tools.charts.thinning import Quantity, Trends

GAP_FACTOR = 5  # a pause this many times the usual one is drawn as a break
MARK_PLACES = 150  # across a chart; in each, one mark of each severity is enough
_SPANS = (("d", 86400), ("h", 3600), ("min", 60))


class Timeline:
    """`reading` names what the trends were made from, such as "window"."""

    def __init__(
        self, trends: Trends, clock: Clock, reading: str, marks: Sequence[Mark] = ()
    ) -> None:
        self.trends, self._clock, self._reading = trends, clock, reading
        pauses = trends.pauses
        usual = float(np.percentile(pauses, 90, method="lower")) if len(pauses) else 0.0
        breaks = np.flatnonzero(pauses > max(GAP_FACTOR * usual, trends.width)) + 1
        self.track = Track(
            trends.times.round(3),
            trends.width,
            trends.states,
            rounded(trends.running, 2),
            breaks.tolist(),
        )
        self._marks = _spaced(marks, self.track.times)

    def chart(self, title: str, unit: str, series: list[Series]) -> TrendChart:
        width = self.trends.width
        if not width:
            span = f"one {self._reading}"
        elif self._clock == "rows":
            span = f"{width:,g} rows"
        else:
            word, seconds = next((span for span in _SPANS if width >= span[1]), ("s", 1))
            span = f"{width / seconds:g} {word}"
        banded = any(one.lowest is not None or one.highest is not None for one in series)
        meaning = ": its mean while running, with its extremes shaded"
        return TrendChart(
            title=title,
            note=f"A point is {span}{meaning if banded else ''}.",
            unit=unit,
            clock=self._clock,
            tracks=[self.track],
            series=series,
            marks=self._marks,
        )

    def measurement(self, name: str, quantity: Quantity, overall: bool) -> Series:
        """An `overall` level shows during a stop too, where running does not reach as high."""
        lowest, highest = self.trends.extremes(quantity)
        _, resting = self.trends.extremes(quantity, resting=True)
        series = _series(name, self.trends.mean(quantity), lowest, highest)
        shows = np.isfinite(resting) & ~(resting <= highest)
        series.sparse = not overall
        if overall and shows.any():
            series.resting = rounded(np.where(shows, resting, np.nan))
        return series

    def judgement(self, name: str, quantity: Quantity, low_is_bad: bool = False) -> Series:
        """Health or a score. These count in any state: a stalled machine can be in danger."""
        side, worse = (0, np.fmin) if low_is_bad else (1, np.fmax)
        running, resting = (self.trends.extremes(quantity, r)[side] for r in (False, True))
        worst, mean = worse(running, resting), self.trends.mean(quantity)
        mean = np.where(np.isnan(mean), worst, mean)
        return _series(name, mean, *((worst, mean) if low_is_bad else (mean, worst)))


def _series(name: str, mean: Floats, lowest: Floats, highest: Floats) -> Series:
    line, *edges = (rounded(values) for values in (mean, lowest, highest))
    low, high = (None if np.array_equal(edge, line, equal_nan=True) else edge for edge in edges)
    return Series(name, line, low, high)


def _spaced(marks: Sequence[Mark], times: Float64s) -> list[Mark]:
    """An alarm that came after the last point is marked at that point."""
    if not len(times):
        return []
    first, last = float(times[0]), float(times[-1])
    step = (last - first) / MARK_PLACES or 1.0
    kept: dict[tuple[int, float], Mark] = {}
    for mark in marks:
        time = min(max(mark.time, first), last)
        place = SEVERITY_LEVEL[mark.severity], (time - first) // step
        kept.setdefault(place, Mark(time, mark.severity, mark.text))
    return [kept[place] for place in sorted(kept)]
