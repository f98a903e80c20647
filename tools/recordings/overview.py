"""What a recording holds, seen with no machine file: the facts behind `gearwarden info`."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import time_steps
from gearwarden.tools.recordings.axes import time_columns
from gearwarden.tools.recordings.contents import Contents, DamagedRecording
from gearwarden.tools.recordings.series import open_series
from gearwarden.tools.recordings.timing import Timing, day_order_doubt, find_timing


class ChannelFacts(msgspec.Struct):
    name: str | None
    unit: str | None
    samples: int
    sample_rate: float | None
    column: int  # from 1, as a machine file counts
    label: str | None
    missing: int = 0
    gaps: int = 0
    minimum: float = math.nan
    maximum: float = math.nan


class Overview(msgspec.Struct):
    format: str
    start_time: float | None
    channels: list[ChannelFacts]
    remarks: list[str]
    files: int = 1


def describe_file(path: Path, settings: RecordingSettings) -> Overview:
    contents = open_series(path, settings)
    columns = contents.columns
    clock_columns = time_columns(contents, settings, is_waveform=True)
    clocks = {*clock_columns, *(column.time_column for column in columns)}
    together = defaultdict(list)
    is_named = any(column.name for i, column in enumerate(columns) if i not in clocks)
    for position, column in enumerate(columns):
        is_margin = is_named and not column.name and position == 0  # such as pandas' row numbers
        if column.kind == "number" and position not in clocks and not is_margin:
            together[column.samples, column.sample_rate, column.time_column].append(position)
    if not together:
        raise DamagedRecording(f"{path}: holds no column of numbers")
    overview = Overview(contents.format, None, [], [])
    if doubt := day_order_doubt(contents, clock_columns):
        overview.remarks.append(f"No date: {doubt}")
    if any("\ufffd" in f"{column.label}{column.unit}" for column in columns):
        overview.remarks.append("Some names or units cannot be decoded; set encoding")
    for positions in together.values():
        try:
            timing = find_timing(contents, positions, clock_columns, settings, [], True)
        except InputError as error:  # good enough for telemetry, perhaps
            timing = find_timing(contents, positions, clock_columns, settings, [], False)
            overview.remarks.append(f"No sample rate: {error}")
        if not timing.rate and (line := columns[positions[0]].unread_rate):
            overview.remarks.append(f"No sample rate: {line!r} cannot be read as one")
        overview.start_time = overview.start_time or timing.start
        overview.channels += _measure(contents, positions, timing)
    overview.channels.sort(key=lambda channel: channel.column)
    return overview


def add_file(whole: Overview, part: Overview) -> bool:
    """Count another file of a folder in. False if it has other channels or another rate."""
    if len(whole.channels) != len(part.channels):
        return False
    pairs = list(zip(whole.channels, part.channels, strict=True))
    for known, new in pairs:
        same_rate = math.isclose(known.sample_rate or 0, new.sample_rate or 0, rel_tol=0.02)
        # Some archives put the file's number into each name, as in X097_DE_time.
        names = {re.sub(r"\d{3,}", "0", one.name or "") for one in (known, new)}
        if len(names) > 1 or known.unit != new.unit or not same_rate:
            return False
    for known, new in pairs:
        known.samples += new.samples
        known.missing += new.missing
        known.gaps += new.gaps
        known.minimum = float(np.fmin(known.minimum, new.minimum))
        known.maximum = float(np.fmax(known.maximum, new.maximum))
    whole.files += 1
    return True


def _measure(contents: Contents, positions: Sequence[int], timing: Timing) -> list[ChannelFacts]:
    count, clock = len(positions), timing.clock
    is_fast = timing.rate is not None and timing.rate > 10
    find_gaps = time_steps.waveform_gaps if is_fast else time_steps.telemetry_gaps
    samples, gaps = 0, 0 if clock else len(contents.gaps)
    missing = np.zeros(count, dtype=np.int64)
    low, high = np.full(count, np.nan), np.full(count, np.nan)
    last = np.empty(0)
    for block in contents.read([*positions, *(clock.positions if clock else ())]):
        if not len(block):
            continue
        values = np.ascontiguousarray(block[:, :count].T)
        samples += len(block)
        missing += np.isnan(values).sum(axis=1)
        low = np.fmin(low, np.fmin.reduce(values, axis=1))
        high = np.fmax(high, np.fmax.reduce(values, axis=1))
        if clock:
            times = time_steps.without_blanks(np.concatenate((last, clock.seconds(block))))
            gaps += len(find_gaps(-times if timing.is_reversed else times))
            last = times[-1:]
    if not samples:
        raise DamagedRecording(f"{contents.path}: holds no samples")
    return [
        ChannelFacts(
            name=contents.columns[position].name,
            unit=contents.columns[position].unit,
            samples=samples,
            sample_rate=timing.rate,
            column=position + 1,
            label=contents.columns[position].label or None,
            missing=int(missing[i]),
            gaps=gaps,
            minimum=float(low[i]),
            maximum=float(high[i]),
        )
        for i, position in enumerate(positions)
    ]
