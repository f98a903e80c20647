"""Any number of readings, reduced in fixed memory to what a chart can show."""

from collections.abc import Mapping, Sequence

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.events import Reading

MAX_POINTS = 1200
MAX_SERIES = 2000
SCORE = "score:"  # before a scorer's name, to keep it apart from the measurements
PEAK = "peak:"


def band_label(state: str, regime: int | None) -> str:
    return f"regime {regime}" if state == "running" and regime is not None else state


def named_numbers(
    health: float | None,
    rpm: float | None,
    values: Mapping[str, float],
    scores: Mapping[str, float],
) -> dict[str, float]:
    known = {name: x for name, x in (("health", health), ("rpm", rpm)) if x is not None}
    return {**values, **known, **{SCORE + name: score for name, score in scores.items()}}


def reading_numbers(reading: Reading) -> dict[str, float]:
    numbers = named_numbers(reading.health, reading.rpm, reading.values, reading.scores)
    return numbers | {"abnormal_share": float(reading.anomalous)}


class Trends:
    """Each point stands for `stride` readings in a row, and keeps their mean and their extremes."""

    def __init__(self) -> None:
        self.count = 0
        self.stride = 1
        self.bands: list[str] = []
        self.columns: dict[str, int] = {}
        self._times = np.zeros(MAX_POINTS)
        self._sums = self._counts = self._highs = self._lows = np.zeros((MAX_POINTS, 0))

    @property
    def times(self) -> Float64s:
        return self._times[: len(self.bands)]

    def mean(self, name: str) -> Float64s:
        place = np.s_[: len(self.bands), self.columns[name]]
        return self._sums[place] / np.where(self._counts[place], self._counts[place], np.nan)

    def highest(self, name: str) -> Float64s:
        return self._highs[: len(self.bands), self.columns[name]]

    def lowest(self, name: str) -> Float64s:
        return self._lows[: len(self.bands), self.columns[name]]

    def place(self, names: Sequence[str]) -> list[int]:
        """The column of each name. Names past MAX_SERIES share one that is never shown."""
        for name in names:
            if len(self.columns) < MAX_SERIES:
                self.columns.setdefault(name, len(self.columns))
        return [self.columns.get(name, MAX_SERIES) for name in names]

    def blank(self, rows: int) -> Float32s:
        """A table for `add`, once every name has its place."""
        return np.full((rows, len(self.columns) + 1), np.nan, np.float32)

    def add(self, times: Sequence[float], bands: Sequence[str], table: Float32s) -> None:
        if not len(table):
            return
        self._widen(table.shape[1])
        while self.count + len(table) > MAX_POINTS * self.stride:
            self._halve()
        points = (self.count + np.arange(len(table))) // self.stride
        starts = np.flatnonzero(np.diff(points, prepend=-1))
        ends = np.append(starts[1:], len(table)) - 1
        span = np.s_[points[0] : points[-1] + 1]
        known = np.isfinite(table)
        table = np.where(known, table, np.nan)
        self._sums[span] += np.add.reduceat(np.where(known, table, 0), starts, dtype=float)
        self._counts[span] += np.add.reduceat(known, starts, dtype=np.int32)
        self._highs[span] = np.fmax(self._highs[span], np.fmax.reduceat(table, starts))
        self._lows[span] = np.fmin(self._lows[span], np.fmin.reduceat(table, starts))
        self._times[span] = [times[end] for end in ends]
        self.bands[span] = [bands[end] for end in ends]
        self.count += len(table)

    def _widen(self, width: int) -> None:
        more = ((0, 0), (0, width - self._sums.shape[1]))
        self._sums, self._counts = np.pad(self._sums, more), np.pad(self._counts, more)
        self._highs = np.pad(self._highs, more, constant_values=np.nan)
        self._lows = np.pad(self._lows, more, constant_values=np.nan)

    def _halve(self) -> None:
        for table, merge, empty in (
            (self._sums, np.add, 0),
            (self._counts, np.add, 0),
            (self._highs, np.fmax, np.nan),
            (self._lows, np.fmin, np.nan),
        ):
            table[: MAX_POINTS // 2] = merge(table[::2], table[1::2])
            table[MAX_POINTS // 2 :] = empty
        last = [min(i + 1, len(self.bands) - 1) for i in range(0, len(self.bands), 2)]
        self._times[: len(last)] = self._times[last]
        self.bands = [self.bands[i] for i in last]
        self.stride *= 2
