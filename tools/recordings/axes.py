"""Finds what a file's rows run along: a time column, or frequency, which makes it a spectrum."""

import re
from dataclasses import replace

import numpy as np

from gearwarden.kernels.units import find_unit
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import Column, Contents, note, spectrum_error
from gearwarden.tools.recordings.dates import FIRST_TIME, LAST_TIME
from gearwarden.tools.recordings.labels import folded, split_suffix
from gearwarden.tools.recordings.matching import column_titles, find_column

_TIME_NAME = re.compile(
    r"(elapsed|relative|rel|absolute|abs|unix|epoch|sample|local|utc)?"
    r"(t|ts|times?|timestamps?|datetime|date|datum|zeit|zeitstempel|temps|tiempo|tempo|elapsed|"
    r"epoch|seconds|secs?|ms|millis|milliseconds|micros|microseconds)(utc|elapsed)?"
)
_TIME_WORD = re.compile(r"time|zeit|^t[_ ]", re.IGNORECASE)
_FREQUENCY_NAME = re.compile(r"f|freq.*|hz|orders?")
_DENSITY_UNIT = re.compile(r"/\s*(√|sqrt)?\(?hz", re.IGNORECASE)


def time_columns(
    contents: Contents, settings: RecordingSettings, is_waveform: bool
) -> tuple[int, ...]:
    columns, chosen = contents.columns, settings.time_column
    if chosen is False:
        return ()
    if isinstance(chosen, str) and (match := find_column(contents, chosen)):
        return (match.position,)
    has_own_rate = any(column.sample_rate for column in columns) and contents.cells is None
    if chosen is not True and not has_own_rate:
        if isinstance(chosen, str) or chosen > len(columns):
            raise InputError(
                f"{contents.path}: has no time_column {chosen!r}; "
                f"it has {column_titles(contents) or f'{len(columns)} columns'}"
            )
        return (chosen - 1,)
    date, of_day = (
        [i for i, column in enumerate(columns) if column.kind == kind][:1]
        for kind in ("date", "clock")
    )
    counted = [i for i, column in enumerate(columns) if is_time(column)][:1]
    if counted and is_waveform:  # finer than any dates beside it
        return tuple(counted)
    # A matrix may hold its time beside a stated rate; a sound file never does.
    may_hold_time = not has_own_rate or contents.names_variables
    if may_hold_time and not (date or of_day or any(c.name for c in columns)):
        return _unnamed_clock(contents, is_waveform)
    if is_waveform and not (date or of_day or has_own_rate) and _starts_with_time(contents):
        return (0,)
    if date and of_day and contents.first_block(date)[0, 0] % 86400:
        of_day = []  # the dates have their own
    if not (date or of_day or counted):
        for column in columns:
            if column.kind == "text" and is_time(replace(column, kind="number")):
                note(contents.path, f"{column.label!r} cannot be read as times, so it is not used")
    return tuple(date + of_day or counted)


def _starts_with_time(contents: Contents) -> bool:
    """A rising first column such as "X (s)", "Time since start", or an index that pandas saved."""
    first = contents.columns[0]
    unit = first.unit or split_suffix(first.name or "")[1]
    is_likely = seconds_in(unit) if unit else not first.name or _TIME_WORD.search(first.name)
    if first.kind != "number" or len(contents.columns) < 2 or not is_likely:
        return False
    steps = np.diff(contents.first_rows([0], 200)[:, 0])
    counts_rows = not unit and (steps == 1).all()
    return bool((steps >= 0).all() and steps.any() and not counts_rows)


def _unnamed_clock(contents: Contents, is_waveform: bool) -> tuple[int, ...]:
    """In a file with no header: columns at the left that count evenly, as no vibration does."""
    count = len(contents.columns)
    if count < 2 or any(column.kind != "number" for column in contents.columns[:5]):
        return ()
    left = contents.first_rows(range(min(count, 4)), 50)
    steps = np.diff(left, axis=0)
    if len(steps) < 8:
        return ()
    if (
        is_waveform
        and count > 4
        and (left[:, :3] % 1 == 0).all()
        and (left[:, :3] < (24, 60, 60)).all()
    ):
        microseconds = contents.first_block([3])
        if np.mean(steps[:, 3] > 0) > 0.9 and 1e3 < microseconds.max() <= 1e6:
            return (0, 1, 2, 3)
    is_unix_time = any(FIRST_TIME < left[0, 0] / per_second < LAST_TIME for per_second in (1, 1e3))
    if not is_waveform:  # an hour meter counts evenly too
        return (0,) if is_unix_time and (steps[:, 0] >= 0).all() else ()
    usual = np.median(steps[:, 0])
    return (0,) if usual > 0 and (np.abs(steps[:, 0] / usual - 1) < 0.3).all() else ()


def refuse_spectrum(contents: Contents) -> None:
    columns = contents.columns
    density = next((c for c in columns if _DENSITY_UNIT.search(c.unit or "")), None)
    axis = next((i for i, column in enumerate(columns) if _is_frequency(column)), None)
    if axis is None or any(is_time(c) or c.kind in ("date", "clock") for c in columns):
        return
    values = contents.first_block([axis])[:, 0]
    if density or (len(values) > 8 and np.mean(np.diff(values) > 0) > 0.98):
        raise spectrum_error(contents.path, f"it runs along {contents.title(axis)!r}")


def seconds_in(unit: str | None) -> float | None:
    found = find_unit(unit) if unit else None
    return found.scale if found and found.quantity == "time" else None


def is_time(column: Column) -> bool:
    if column.kind != "number" or not column.name:
        return False
    if column.unit and find_unit(column.unit) and not seconds_in(column.unit):
        return False  # T (°C)
    name, suffix = split_suffix(column.name)
    name = name if seconds_in(suffix) else column.name
    return bool(_TIME_NAME.fullmatch(folded(name)))


def _is_frequency(column: Column) -> bool:
    name = folded(split_suffix(column.name or "")[0])
    is_in_hertz = (column.unit or "").lower() in ("hz", "khz") and not column.sample_rate
    return column.kind == "number" and bool(is_in_hertz or _FREQUENCY_NAME.fullmatch(name))
