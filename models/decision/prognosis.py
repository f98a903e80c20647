"""The time until a rising level reaches the danger limit, where a trend supports one."""

import math
import statistics
from collections import deque
from itertools import takewhile
from typing import NamedTuple

from gearwarden.models.events import Prognosis

POINTS = 32  # kept at each scale; each scale's points are means of two of the scale before
SCALES = 24  # enough for eight years of one reading a second
FEWEST_POINTS = 12
SHORTEST_SECONDS = 120.0  # a quicker change is a step of load or speed
ONSET_DB = 2.0  # a trend starts where the level last lay below this
LEAST_DB = 4.0  # healthy machines drift up to about here
LEAST_STEP_DB = 0.5  # from each third of the trend to the next
LEAST_CORRELATION = 0.75
FURTHEST = 5.0  # how many times its own length a trend is carried forward
# Damage speeds up and stalls, which no fit's own error can tell.
RATE_DOUBT = 3.0


class _Trend(NamedTuple):
    time: float
    level: float  # at that time
    slope: float
    scatter: float
    seconds: float

    def ahead(self, time_s: float, danger_db: float) -> Prognosis | None:
        gap = danger_db - self.level - self.slope * (time_s - self.time)
        if not 0 < gap <= FURTHEST * self.seconds * self.slope:
            return None
        return Prognosis(
            expected=gap / self.slope,
            earliest=gap / (self.slope * RATE_DOUBT),
            latest=(gap + 2 * self.scatter) * RATE_DOUBT / self.slope,
        )


Points = deque[tuple[float, float]]


class Prognoser:
    """Fits lines to the level in dB, since damage grows about exponentially.

    Each time scale may show a trend, and the longest is carried forward.
    """

    def __init__(self) -> None:
        self._scales: list[Points] = [deque(maxlen=POINTS) for _ in range(SCALES)]
        self._trends: dict[int, _Trend] = {}
        self._count = 0

    def update(self, time_s: float, level_db: float, danger_db: float) -> Prognosis | None:
        if not (math.isfinite(time_s) and math.isfinite(level_db)):
            return None
        if self._count and time_s < self._scales[0][-1][0]:
            self._forget()  # the clock was put back
        self._add(time_s, level_db)
        if not (self._trends and LEAST_DB <= level_db < danger_db):
            return None
        longest_first = sorted(self._trends.values(), key=lambda trend: -trend.seconds)
        return next(filter(None, (trend.ahead(time_s, danger_db) for trend in longest_first)), None)

    def _forget(self) -> None:
        for points in self._scales:
            points.clear()
        self._trends.clear()
        self._count = 0

    def _add(self, time_s: float, level_db: float) -> None:
        self._count += 1
        for scale, points in enumerate(self._scales):
            points.append((time_s, level_db))
            if level_db >= ONSET_DB and (trend := _fit(points)):
                self._trends[scale] = trend
            else:
                self._trends.pop(scale, None)
            if self._count >> scale & 1:
                return
            time_s, level_db = (points[-2][0] + time_s) / 2, (points[-2][1] + level_db) / 2


def _fit(points: Points) -> _Trend | None:
    if points[-1][0] - points[0][0] < SHORTEST_SECONDS:
        return None
    risen = list(takewhile(lambda point: point[1] >= ONSET_DB, reversed(points)))
    if len(risen) < FEWEST_POINTS or (seconds := risen[0][0] - risen[-1][0]) < SHORTEST_SECONDS:
        return None
    times, levels = zip(*risen, strict=True)
    third = len(levels) // 3
    late, middle, early = (sum(levels[k * third : (k + 1) * third]) / third for k in range(3))
    if min(late - middle, middle - early) < LEAST_STEP_DB:
        return None  # a step, or a rise that has ended
    correlation = statistics.correlation(times, levels)
    if correlation < LEAST_CORRELATION:
        return None
    slope = statistics.linear_regression(times, levels).slope
    level = statistics.fmean(levels)
    variance = statistics.fmean((each - level) ** 2 for each in levels)
    scatter = math.sqrt(variance * max(1 - correlation**2, 0))
    return _Trend(statistics.fmean(times), level, slope, scatter, seconds)
