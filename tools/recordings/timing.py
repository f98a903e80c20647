"""When a file's samples were taken: its start, its rate, and its time column's unit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.axes import seconds_in
from gearwarden.tools.recordings.contents import (
    Column,
    Contents,
    DamagedRecording,
    SettingNeeded,
    note,
)
from gearwarden.tools.recordings.dates import FIRST_TIME, LAST_TIME, time_in_name
from gearwarden.tools.recordings.labels import folded, split_suffix
from gearwarden.tools.recordings.time_steps import (
    measure_rate,
    roundest,
    waveform_gaps,
    without_blanks,
)

# Read as seconds, a column of milliseconds shows a rate below this, and vibration never does.
SLOWEST_BELIEVABLE_RATE = 60.0
MOST_DOUBT = 0.02

_SCALES = (1.0, 1e-3, 1e-6, 1e-9)
# A time; a date and a time of day; hours, minutes, seconds and microseconds.
_WEIGHTS = {1: [1.0], 2: [1.0, 1.0], 4: [3600.0, 60.0, 1.0, 1e-6]}
_SPREADSHEET_EPOCH = -25569 * 86400.0


@dataclass(frozen=True)
class Clock:
    """The columns that together tell the time, and how to turn them into seconds."""

    positions: tuple[int, ...]
    scale: float | None = 1.0  # None while the unit is unknown
    offset: float = 0.0
    is_absolute: bool = False

    def seconds(self, block: Floats) -> Float64s:
        """From the last columns of a block."""
        weights = _WEIGHTS[len(self.positions)]
        raw: Float64s = np.einsum("ij,j->i", block[:, -len(weights) :], weights)
        if self.offset:  # a count of days is a few microseconds off the time that was meant
            return np.round(raw * 86400 + self.offset, 4)
        return raw * (self.scale or 1.0)


class Timing(NamedTuple):
    rate: float | None  # as the file states or shows it
    start: float | None  # Unix seconds
    clock: Clock | None = None
    origin: float = 0.0  # what the clock reads at `start`
    is_reversed: bool = False

    def unix_times(self, seconds: Float64s) -> Float64s | None:
        if self.start is None or (self.clock and not self.clock.scale):
            return None
        return seconds + (self.start - self.origin)


def find_timing(
    contents: Contents,
    positions: Sequence[int],
    clock_columns: tuple[int, ...],
    settings: RecordingSettings,
    expected: Sequence[float],
    is_waveform: bool,
) -> Timing:
    """How the chosen columns lie in time. `expected` rates settle what the file leaves open."""
    first = contents.columns[positions[0]]
    _require_sampled_together(contents, positions)
    named = time_in_name(contents.path, settings.day_first)
    start = first.start_time if first.start_time is not None else named
    if first.time_column is not None and settings.time_column is not False:
        clock_columns = (first.time_column,)
    # A channel named "T" is not the time.
    is_channel = bool(set(clock_columns) & set(positions))
    fits = all(contents.columns[i].samples == first.samples for i in clock_columns)
    found = None
    if clock_columns and fits and not is_channel:
        found = _read_clock(contents, clock_columns, settings, is_waveform)
    stated = first.sample_rate
    if stated and first.rate_doubt:
        close = (rate for rate in expected if abs(rate / stated - 1) <= first.rate_doubt)
        stated = next(close, roundest(stated, first.rate_doubt))
    if not found:
        if stated and first.rate_doubt > 1e-3 and stated not in expected:
            note(
                contents.path,
                f"its sampling interval is rounded, so {stated:,.6g} Hz may be "
                f"{first.rate_doubt:.1%} off; put the true sample_rate in the machine file",
            )
        if not stated and expected and is_waveform and settings.time_column is not False:
            _refuse_unread_rate(contents, first, expected[0])
        return Timing(stated, start)
    clock, times = found
    if not is_waveform:
        times = without_blanks(times)
        if clock.is_absolute:
            clock, start = replace(clock, scale=clock.scale or 1.0), float(times[0])
        steps = np.diff(times)
        is_reversed = bool(np.sum(steps < 0) > np.sum(steps > 0))
        return Timing(None, start, clock, float(times[0]), is_reversed)
    known = [stated, *expected] if stated else expected
    usable, rate = _waveform_rate(contents, clock, times, known)
    origin = float(times[0]) * (usable.scale or 1.0 if usable and not clock.scale else 1.0)
    return Timing(rate, origin if (usable or clock).is_absolute else start, usable, origin)


def _refuse_unread_rate(contents: Contents, column: Column, given: float) -> None:
    """The machine file's rate stands in only if the file's own words could mean the same."""
    if not column.unread_rate:
        return
    for number in re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?:[eE][+-]?\d+)?", column.unread_rate):
        readings = (given * scale for scale in _SCALES), (1 / given / scale for scale in _SCALES)
        if any(math.isclose(float(number), one, rel_tol=1e-3) for one in chain(*readings)):
            return
    raise SettingNeeded(
        f"{contents.path}: states its rate as {column.unread_rate!r}, which cannot be read; write "
        f'it as in "Sample rate: 5000 Hz". Or use the machine file\'s {given:,.6g} Hz',
        "time_column",
        "false",
    )


def _require_sampled_together(contents: Contents, positions: Sequence[int]) -> None:
    def describe(position: int) -> str:
        column = contents.columns[position]
        rate = f" at {column.sample_rate:,.6g} Hz" if column.sample_rate else ""
        return f"{contents.title(position)!r} has {column.samples or 0:,} samples{rate}"

    first = contents.columns[positions[0]]
    for position in positions[1:]:
        other = contents.columns[position]
        # A logger that is stopped may have written one channel a little further than another.
        if not (
            math.isclose(first.sample_rate or 0, other.sample_rate or 0, rel_tol=1e-5)
            and math.isclose(first.samples or 0, other.samples or 0, rel_tol=0.05)
        ):
            raise InputError(
                f"{contents.path}: {describe(positions[0])} but {describe(position)}; "
                "a machine's channels must be sampled together"
            )


def _read_clock(
    contents: Contents, positions: tuple[int, ...], settings: RecordingSettings, is_waveform: bool
) -> tuple[Clock, Float64s] | None:
    """The clock and its first readings; None if the column is empty."""
    column = contents.columns[positions[0]]
    raw = Clock(positions).seconds(contents.first_block(positions))
    known = raw[np.isfinite(raw)]
    if not len(known):
        return None
    if column.kind != "number" or len(positions) > 1:
        return Clock(positions, is_absolute=column.kind == "date" and not column.ambiguous), raw
    scale = seconds_in(_time_unit(column)) or seconds_in(settings.time_unit)
    for candidate in [scale] if scale else _SCALES:
        if FIRST_TIME <= known[0] * candidate <= LAST_TIME:
            # A free-running count of microseconds passes through this range as well.
            if scale or len(known) < 3 or np.median(np.diff(known)) < 0.1 or candidate < 1:
                return Clock(positions, candidate, is_absolute=True), raw * candidate
            return Clock(positions, None, is_absolute=True), raw
    serial = known[0] * 86400 + _SPREADSHEET_EPOCH
    counts_days = "dat" in folded(column.name or "") or _steps_in_days(known, is_waveform)
    if not scale and counts_days and FIRST_TIME <= serial <= LAST_TIME:
        clock = Clock(positions, 86400.0, _SPREADSHEET_EPOCH, is_absolute=True)
        return clock, clock.seconds(raw[:, None])
    return Clock(positions, scale), raw * (scale or 1.0)


def _steps_in_days(stamps: Float64s, is_waveform: bool) -> bool:
    """Whether the steps are whole seconds as a share of a day, such as 0.000694, a minute."""
    steps = np.abs(np.diff(stamps[:50]))
    seconds, thousandths = steps * 86400, steps * 1000
    is_whole = np.abs(seconds - seconds.round()) < 0.02
    if is_waveform:  # 1/3200 s is 27/86400 too, so only the steps that loggers offer count
        is_whole &= np.isin(seconds.round(), (1, 5, 10, 30, 60, 300, 600, 900, 1800, 3600))
    is_decimal = np.abs(thousandths - thousandths.round()) < 1e-4
    return len(steps) > 2 and bool(is_whole.all() and not is_decimal.all())


def day_order_doubt(contents: Contents, clock_columns: Sequence[int]) -> SettingNeeded | None:
    for position in clock_columns:
        if date := contents.columns[position].ambiguous:
            place = f"{contents.path}: {date!r} in {contents.title(position)!r}"
            return SettingNeeded(
                f"{place} could have the day or the month first", "day_first", "true or false"
            )
    return None


def _waveform_rate(
    contents: Contents, clock: Clock, times: Float64s, expected: Sequence[float]
) -> tuple[Clock | None, float]:
    """The rate that the stamps show. `expected` rates settle what the stamps leave open."""
    title = contents.title(clock.positions[0])
    place = f"{contents.path}: time column {title!r}"
    require_times(contents, clock, times, 0)
    if len(times) > 2 and np.mean(np.diff(times) < 0) > 0.5:
        raise InputError(f"{place} runs backwards; sort the rows oldest first")
    measured = measure_rate(times, waveform_gaps(times))
    overall = (len(times) - 1) / (times[-1] - times[0]) if times[-1] > times[0] else 0.0
    # A line through many stamps is far surer than any two of them.
    slack = max(1e-3, min(measured.doubt, max(MOST_DOUBT, measured.doubt**2))) if measured else 0.0
    for rate in expected:
        for scale in (1.0,) if clock.scale else _SCALES:
            if measured and abs(measured.rate / scale / rate - 1) <= slack:
                return _scaled(clock, scale), rate
        if measured is None or (not clock.scale and np.allclose(measured, (1, 0))):
            return None, rate  # the column stands still, or merely counts the samples
    for rate in expected:
        if measured and abs(overall / rate - 1) < MOST_DOUBT and measured.rate > 1.5 * rate:
            return None, rate  # stamped in bursts on arrival, with nothing missing overall
    if measured is None or measured.doubt > 5 * MOST_DOUBT:
        raise InputError(
            f"{place} is too coarse or uneven to give a rate; put sample_rate in the machine "
            "file, with time_column = false under [recording]"
        )
    if not clock.scale:
        near = [s for rate in expected for s in _SCALES if 1 / 9 < measured.rate / s / rate < 9]
        if not near and measured.rate < SLOWEST_BELIEVABLE_RATE:
            name = contents.columns[clock.positions[0]].name or "time"
            cause = (
                f'{place} has no unit, as "{name} (ms)" would have, '
                f"and steps by {1 / measured.rate:.4g}"
            )
            raise SettingNeeded(cause, "time_unit", '"s", "ms" or "us"')
        scale = near[0] if near and measured.rate < SLOWEST_BELIEVABLE_RATE else 1.0
        clock, measured = _scaled(clock, scale), measured._replace(rate=measured.rate / scale)
    return clock, roundest(measured.rate, min(measured.doubt, 1e-3))


def require_times(contents: Contents, clock: Clock, times: Float64s, rows_before: int) -> None:
    missing = np.flatnonzero(~np.isfinite(times))
    if len(missing) > len(times) // 2:
        raise DamagedRecording(
            f"{contents.path}: time column {contents.title(clock.positions[0])!r} is empty "
            f"at sample {rows_before + missing[0] + 1:,} and most others"
        )
    times[:] = without_blanks(times)


def _scaled(clock: Clock, scale: float) -> Clock:
    if clock.scale:
        return clock
    return replace(clock, scale=scale, is_absolute=clock.is_absolute and scale == 1)


def _time_unit(column: Column) -> str | None:
    name = column.name or ""
    return column.unit or split_suffix(name)[1] or (name if len(name) > 1 else None)
