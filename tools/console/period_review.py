"""What a machine's trends say of a period: how much of it was watched, and what got worse."""

import sqlite3
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gearwarden.agent.config import ReportSettings
from gearwarden.models.arrays import Float64s
from gearwarden.tools.charts.quantities import trended_values
from gearwarden.tools.charts.thinning import HEALTH, JUDGED, WINDOWS, Quantity, Trends
from gearwarden.tools.console import measurements
from gearwarden.tools.console.fleet import Watched

LATE = 1.5  # a pause this many times the usual one between trends is a silence
USUAL_OF = 15  # the usual pause is the median of so many about it
COMPARED_TRENDS = 12  # at each end of the period; an hour's running by default
HEALTH_DROP = 10.0
LEVEL_RATIO = 1.5


class Coverage(NamedTuple):
    """Seconds. Time in which the machine was known to stand counts for none of them."""

    judged: float = 0.0
    not_judged: float = 0.0  # it ran, but could not be judged
    unheard: float = 0.0  # nothing is known, so it may have run

    @property
    def possibly_running(self) -> float:
        return self.judged + self.not_judged + self.unheard


class Change(NamedTuple):
    name: str
    unit: str
    before: float
    after: float


class Review(NamedTuple):
    coverage: Coverage
    health: Change | None = None  # if it fell
    level: Change | None = None  # the overall level that rose most, if any rose much


def review_period(db: sqlite3.Connection, machine: Watched, start: float, end: float) -> Review:
    """The time before a machine's first stored trend is not counted."""
    definition = machine.description.definition if machine.description else None
    levels = {
        Quantity("value", key): value
        for key, value in trended_values(definition).items()
        if value.overall and value.is_vibration
    }
    quantities = [HEALTH, JUDGED, WINDOWS, *levels]
    places = Trends()
    places.place(quantities)
    span = measurements.reach(db, machine.id, start, end)
    parts = [
        (batch.times, batch.running, np.array(batch.states) != "unseen", batch.mean)
        for batch in measurements.read_batches(db, machine.id, *span, set(quantities), places)
    ]
    if not parts:
        return Review(Coverage())
    times, running, familiar, table = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
    health, judged, windows, *level_rows = table

    # A trend of the first release does not say how much of it was judged.
    judged = np.where(np.isnan(judged), running * (familiar & np.isfinite(health)), judged)
    waveform = definition is not None and definition.kind == "waveform"
    signal = windows * (definition.window_seconds() if definition and waveform else np.nan)
    coverage = _coverage(times, running, judged.clip(0, running), signal, start, end)

    counted = (running > 0) & (start <= times) & (times <= end)
    fall = _change("Health", "", health[counted])
    rises = [
        change
        for value, row in zip(levels.values(), level_rows, strict=True)
        if (change := _change(value.name, value.unit, row[counted]))
        and change.after >= LEVEL_RATIO * change.before > 0
    ]
    return Review(
        coverage,
        fall if fall and fall.after <= fall.before - HEALTH_DROP else None,
        max(rises, key=lambda change: change.after / change.before, default=None),
    )


def _coverage(
    times: Float64s, running: Float64s, judged: Float64s, signal: Float64s, start: float, end: float
) -> Coverage:
    """Each trend speaks for the time since the one before, unless that was a silence.

    `signal` is the seconds of samples behind each, where known.
    """
    pauses = np.diff(times)
    usual = _usual(pauses) if len(pauses) else np.array([ReportSettings().trend_seconds])
    pauses = np.append(usual[0], pauses)
    usual = np.append(usual[0], usual)[: len(times)]
    spoken = np.where(pauses > LATE * usual, usual, pauses)
    # A sensor that delivers half its samples makes every period twice as long.
    spoken = np.where(LATE * signal < spoken, signal, spoken)

    def inside(lengths: Float64s) -> Float64s:
        return np.asarray(times.clip(start, end) - (times - lengths).clip(start, end))

    heard = inside(spoken)
    unheard = float((inside(pauses) - heard).sum())
    if end - times[-1] > LATE * usual[-1]:
        unheard += end - max(times[-1], start)
    return Coverage(float(heard @ judged), float(heard @ (running - judged)), unheard)


def _usual(pauses: Float64s) -> Float64s:
    """Worked out along the way, since the period of trends can be changed."""
    around = sliding_window_view(np.pad(pauses, USUAL_OF // 2, "reflect"), USUAL_OF)
    return np.asarray(np.median(around, axis=1))


def _change(name: str, unit: str, values: Float64s) -> Change | None:
    """From the first running of the period to its last."""
    known = values[np.isfinite(values)]
    if not (count := min(COMPARED_TRENDS, len(known) // 2)):
        return None
    return Change(name, unit, float(np.median(known[:count])), float(np.median(known[-count:])))
