"""Any number of readings, reduced in fixed memory to what a chart can show.

Running and resting are never averaged together, and no extreme is lost.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s, Floats, Int64s

MAX_POINTS = 1100
MAX_SERIES = 2100
MAX_STATES = 80
# Round spans for a point, in seconds. Each holds a whole number of the one before.
_WIDTHS = (0.25, 0.5, 1, 2, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21600, 43200)
_DAY = 86400

_Key = TypeVar("_Key")


class Quantity(NamedTuple):
    """A key of Reading.values or Reading.scores, or a figure about the readings themselves."""

    group: Literal["value", "score", "overall"]
    name: str


HEALTH = Quantity("overall", "health")
ABNORMAL = Quantity("overall", "abnormal_share")
RUNNING = Quantity("overall", "running_share")
JUDGED = Quantity("overall", "judged_share")
WINDOWS = Quantity("overall", "windows")
SPEED = Quantity("value", "rpm")


def state_label(state: str, regime: int | None) -> str:
    return f"regime {regime}" if state == "running" and regime is not None else state


class Batch(NamedTuple):
    """Readings, or a gateway's summaries of them, in order of time.

    The tables are (quantities, readings), and NaN where there is no value.
    """

    times: Float64s
    states: Sequence[str]
    running: Floats  # the share of each in which the machine ran
    mean: Float32s
    lowest: Float32s
    highest: Float32s


class _Points(NamedTuple):
    """The last axis of each is the points. Any run of them can be merged by _MERGES."""

    first: Float64s
    last: Float64s
    time_sum: Float64s
    readings: Float64s
    running: Floats
    states: Floats  # how many readings had each state; those at rest count for very little
    weight: Floats
    total: Floats
    lowest: Floats
    highest: Floats
    resting_lowest: Floats
    resting_highest: Floats


_MERGES = (np.fmin, np.fmax, *[np.add] * 6, *[np.fmin, np.fmax] * 2)


class Trends:
    """A point stands for the readings in `width` seconds, which grows as needed from 0."""

    def __init__(self) -> None:
        self.count = 0
        self.width = 0.0
        self.quantities: dict[Quantity, int] = {}  # the row of each in a table
        self._states: dict[str, int] = {}
        self._wider = _widths()
        self._points = _Points(*[np.zeros(0)] * 5, *[np.zeros((0, 0))] * 7)

    @property
    def times(self) -> Float64s:
        points = self._points
        return (points.time_sum / points.readings).clip(points.first, points.last)

    @property
    def pauses(self) -> Float64s:
        """From each point's last reading to the next point's first."""
        return self._points.first[1:] - self._points.last[:-1]

    @property
    def running(self) -> Float64s:
        return np.asarray(self._points.running / self._points.readings)

    @property
    def states(self) -> list[str]:
        """Of each point: the commonest while it ran, or else the commonest."""
        labels = list(self._states)
        return [labels[i] for i in self._points.states.argmax(axis=0)] if labels else []

    def mean(self, quantity: Quantity) -> Floats:
        """While running. NaN where there was none, as in the next."""
        total, weight = (self._row(t, quantity) for t in (self._points.total, self._points.weight))
        return np.asarray(total / np.where(weight, weight, np.nan))

    def extremes(self, quantity: Quantity, resting: bool = False) -> tuple[Floats, Floats]:
        points = self._points
        low = points.resting_lowest if resting else points.lowest
        high = points.resting_highest if resting else points.highest
        return self._row(low, quantity), self._row(high, quantity)

    def place(self, quantities: Iterable[Quantity]) -> list[int | None]:
        """The row of each in a Batch's tables; None past MAX_SERIES."""
        return [_place(self.quantities, quantity, MAX_SERIES) for quantity in quantities]

    def blank(self, readings: int) -> Float32s:
        """A table for a Batch, once every quantity has its place."""
        return np.full((len(self.quantities), readings), np.nan, np.float32)

    def add(self, batch: Batch) -> None:
        if not len(batch.times):
            return
        self.count += len(batch.times)
        firsts = np.concatenate((self._points.first, batch.times))
        while len(self._starts(firsts)) > MAX_POINTS:
            self.width = next(self._wider)
        new = self._merged(self._single_points(batch))
        joined = map(_joined, self._points, new, _MERGES)
        self._points = self._merged(_Points._make(joined))

    def _row(self, table: Floats, quantity: Quantity) -> Floats:
        row = self.quantities.get(quantity)
        return np.full(table.shape[1], np.nan) if row is None else table[row]

    def _starts(self, times: Float64s) -> Int64s:
        if not self.width:
            return np.arange(len(times))
        return np.flatnonzero(np.diff(times // self.width, prepend=-np.inf))

    def _merged(self, points: _Points) -> _Points:
        starts = self._starts(points.first)
        pairs = zip(_MERGES, points, strict=True)
        return _Points(*(merge.reduceat(table, starts, axis=-1) for merge, table in pairs))

    def _single_points(self, batch: Batch) -> _Points:
        times, share = batch.times, batch.running.astype(np.float32)
        rows = {
            state: _place(self._states, state, MAX_STATES) or 0
            for state in dict.fromkeys(batch.states)
        }
        states = np.zeros((len(self._states), len(times)), np.float32)
        states[list(map(rows.__getitem__, batch.states)), np.arange(len(times))] = share + 1e-12
        known = np.isfinite(batch.mean)
        # Multiplying by NaN leaves a reading out.
        ran, rested = (np.where(which, 1, np.float32(np.nan)) for which in (share > 0, share == 0))
        return _Points(
            times,
            times,
            times,
            np.ones(len(times)),
            share,
            states,
            known * share,
            np.where(known, batch.mean, 0) * share,
            batch.lowest * ran,
            batch.highest * ran,
            batch.lowest * rested,
            batch.highest * rested,
        )


def _widths() -> Iterator[float]:
    yield from _WIDTHS
    yield from (_DAY * 2.0**doublings for doublings in count())


def _place(places: dict[_Key, int], key: _Key, most: int) -> int | None:
    if len(places) < most:
        places.setdefault(key, len(places))
    return places.get(key)


def _joined(old: Floats, new: Floats, merge: np.ufunc) -> Floats:
    """`new` may have rows that `old` lacks."""
    if new.ndim == 2:
        more = ((0, len(new) - len(old)), (0, 0))
        old = np.pad(old, more, constant_values=0 if merge is np.add else np.nan)
    return np.concatenate((old, new), axis=-1)
