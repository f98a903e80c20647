"""LabVIEW measurement files, through lvm_read."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import lvm_read
import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings.contents import (
    Column,
    Contents,
    DamagedRecording,
    reading,
    require_small,
    side_by_side,
    spectrum_error,
)
from gearwarden.tools.recordings.dates import parse_date
from gearwarden.tools.recordings.decoding import find_encoding, open_as_text
from gearwarden.tools.recordings.labels import clean_unit, split_label
from gearwarden.tools.recordings.time_steps import roundest

_WHAT = "a LabVIEW measurement file"
_X, _COMMENT = "X_Value", "Comment"
_MEMORY_FOR_EACH_BYTE = 5

Segment = dict[str, Any]


def open_lvm(path: Path, settings: RecordingSettings) -> Contents:
    with reading(path, _WHAT):
        require_small(path, _MEMORY_FOR_EACH_BYTE * path.stat().st_size)
        # Not lvm_read.read, which loads any pickle that lies beside the file.
        with open_as_text(path, find_encoding(path, settings)) as file:
            text = file.read().rstrip("\n ") + "\n"
        if " \n" in text:  # as an editor may leave it
            text = re.sub(r"(?m)^ +\n|(?<! ) +$", "", text)
        parsed = lvm_read.read_str(text)
        segments = [parsed[i] for i in range(parsed["Segments"]) if len(parsed[i]["data"])]
        if not segments:
            raise DamagedRecording(f"{path}: holds no samples")
        columns, series = _columns(path, segments)
    return Contents(
        path, "LVM", columns, lambda chosen: side_by_side([series[i] for i in chosen], _WHAT, path)
    )


def _columns(path: Path, segments: list[Segment]) -> tuple[list[Column], list[Float64s]]:
    first = segments[0]
    names = [name for name in first["Channel names"] if name != _COMMENT]
    if any(segment["Channel names"] != first["Channel names"] for segment in segments):
        raise DamagedRecording(f"{path}: its segments hold different channels")
    if _stated(first, "X_Dimension", 0).lower().startswith("freq"):
        raise spectrum_error(path, "it runs along frequency")
    data = np.concatenate([segment["data"][:, : len(names)] for segment in segments])
    columns: list[Column] = []
    series = []
    clock = None
    for position, label in enumerate(names):
        if label == _X:
            clock = len(columns)
            columns.append(Column("time", "s", label=label, samples=len(data)))
        else:
            # The header's fields stand over the columns, less the first X column.
            field = position - (names[0] == _X)
            interval = float(first["Delta_X"][field])
            rate = 1 / interval if interval > 0 else None
            # LabVIEW often prints the interval to six decimals, which is 1% at 20 kHz.
            doubt = 0.5e-6 / interval if rate and round(interval, 6) == interval else 1e-6
            if rate and clock is None and len(segments) > 1:
                clock = len(columns)
                columns.append(Column("time", "s", samples=len(data)))
                series.append(_times(segments, roundest(rate, doubt), doubt))
            name, unit = split_label(label)
            stated = clean_unit(_stated(first, "Y_Unit_Label", field))
            name = name if stated in (None, unit) else label
            columns.append(
                Column(
                    name,
                    stated or unit,
                    "number",
                    label,
                    len(data),
                    rate,
                    doubt,
                    _start(first),
                    clock,
                )
            )
        series.append(data[:, position])
    return columns, series


def _stated(segment: Segment, key: str, field: int) -> str:
    values = segment.get(key, [])
    return str(values[field]) if field < len(values) else ""


def _start(segment: Segment) -> float | None:
    with suppress(ValueError):
        return parse_date(f"{_stated(segment, 'Date', 0)} {_stated(segment, 'Time', 0)}", False)
    return None


def _times(segments: list[Segment], rate: float, doubt: float) -> Float64s:
    """Stamps for segments with no X column, so that a pause between two of them is a gap."""
    starts = [float(segment["X0"][0]) for segment in segments]
    if len(set(starts)) == 1:
        starts = [_start(segment) or 0.0 for segment in segments]
    parts, begin = [], 0.0
    for segment, start, following in zip(segments, starts, [*starts[1:], 0.0], strict=True):
        count = len(segment["data"])
        parts.append(begin + np.arange(count) / rate)
        follows_on = abs((following - start) * rate - count) < 1 + 2 * doubt * count
        begin += count / rate if follows_on else following - start
    return np.concatenate(parts)
