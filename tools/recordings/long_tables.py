"""Historians and operator panels export a row for each reading: a tag, a time and a value."""

import math
import re
import sys
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.recording_settings import RecordingSettings
from gearwarden.tools.recordings import cells
from gearwarden.tools.recordings.axes import time_columns
from gearwarden.tools.recordings.contents import (
    BLOCK_VALUES,
    MAX_COLUMNS,
    Column,
    Contents,
    DamagedRecording,
    SettingNeeded,
    note,
)
from gearwarden.tools.recordings.labels import clean_unit, folded, split_label
from gearwarden.tools.recordings.rows import Row
from gearwarden.tools.recordings.tag_clocks import Tag, common_times, held, in_order

MAX_READINGS = 30_000_000

_TAG = re.compile(
    r"(tag|var|variable|point|datapoint|item|signal|channel|sensor|metric|measurement|parameter|"
    r"field|entity|node|topic|attribute|key|series|pen|messstelle|kanal|asset|device|machine)"
    r"(name|id|path|index)?|name|path|id"
)
_VALUE = re.compile(
    r"(var|tag|real|float|num|numeric|double|process|mess|measured)?(value|val|wert|reading|valeur)"
)
_QUALITY = re.compile(r".*(quality|qualität|validity).*|status(code)?|valid|questionable|q")
_UNIT = re.compile(r"(eng|engineering)?units?|uom|eu|einheit|unitofmeasure(ment)?")
_BAD = re.compile(r"bad|uncertain|invalid|questionable|stale|error|fail|schlecht|comm|no ?data")
_STATES = {"on": 1.0, "off": 0.0}
_LOOKED_AT = 200_000


class _Roles(NamedTuple):
    """Positions of columns."""

    tags: list[int]
    times: tuple[int, ...]
    value: int
    quality: int | None
    unit: int | None


@dataclass
class _Readings:
    unit: str | None
    times: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    qualities: list[str] = field(default_factory=list)


def widened(contents: Contents, settings: RecordingSettings) -> Contents | None:
    """The same table with a column for each tag. None if it is not a long table."""
    roles = _find_roles(contents, settings)
    if roles is None:
        return None
    readings = _collect(contents, roles)
    quality = "" if roles.quality is None else folded(contents.title(roles.quality))
    bad = _bad_qualities(quality, Counter(q for one in readings.values() for q in one.qualities))
    signals = [_as_tag(one, bad) for one in readings.values()]
    is_called_value = _VALUE.fullmatch(folded(contents.columns[roles.value].name or ""))
    if not is_called_value and _follow_one_another(signals):
        return None
    columns = [contents.columns[roles.times[0]]]
    for tag, one in readings.items():
        name, unit = split_label(tag)
        # A table of one tag may be asked for by its header, too.
        label = tag if len(readings) > 1 else contents.title(roles.value)
        columns.append(Column(name, one.unit or unit, label=label, time_column=0))

    def read(positions: Sequence[int]) -> Iterator[Float64s]:
        times = common_times([signals[i - 1] for i in positions if i] or signals)
        parts = [held(signals[i - 1], times) if i else times for i in positions]
        step = max(1, BLOCK_VALUES // len(parts))
        for start in range(0, len(times), step):
            yield np.column_stack([part[start : start + step] for part in parts])

    return Contents(contents.path, f"{contents.format}, a row for each reading", columns, read)


def _find_roles(contents: Contents, settings: RecordingSettings) -> _Roles | None:
    columns = contents.columns
    names = [folded(column.name or "") for column in columns]

    def named(pattern: re.Pattern[str]) -> list[int]:
        return [i for i, name in enumerate(names) if pattern.fullmatch(name)]

    tags, qualities, units = named(_TAG), named(_QUALITY), named(_UNIT)
    texts = [i for i, c in enumerate(columns) if c.kind == "text" and i not in qualities + units]
    if not (tags or texts):
        return None
    times = time_columns(contents, settings, is_waveform=False)
    numbers = [i for i, column in enumerate(columns) if column.kind == "number"]
    others = [i for i in numbers if i not in (*times, *tags, *qualities, *units)]
    values = named(_VALUE) or others  # a lone column of numbers needs no such name
    if not times or len(values) != 1:
        return None
    # A column of numbers is the tag only beside one that is called the value.
    tags = [i for i in tags if i in texts] or (tags if named(_VALUE) else [])
    roles = _Roles(tags, times, values[0], next(iter(qualities), None), next(iter(units), None))
    if len(tags) == 1 and named(_VALUE) and names[tags[0]] != "id":
        return roles
    assert contents.cells
    rows = [row for row in islice(contents.cells(), _LOOKED_AT) if len(row) > max(times)]
    if tags:
        tags = _telling_apart(rows, tags)
        count = len({_tag(row, tags) for row in rows})
        is_long = (count > 1 or bool(named(_VALUE))) and 2 * count <= len(rows)  # ids never repeat
        return roles._replace(tags=tags) if is_long else None
    # Unlike a remark or a machine's state, a tag tells apart rows of the same moment.
    moments = len({_tag(row, times) for row in rows})
    for text in texts:
        if len({_tag(row, [*times, text]) for row in rows}) > 1.3 * moments:
            return roles._replace(tags=[text])
    return None


def _telling_apart(rows: list[Row], tags: list[int]) -> list[int]:
    """The fewest columns that name a signal: "pump1.temp" takes two, if there are two pumps."""

    def distinct(positions: list[int]) -> int:
        return len({_tag(row, positions) for row in rows})

    chosen: list[int] = []
    for position in sorted(tags, key=lambda i: -distinct([i])) if tags[1:] else tags:
        if not chosen or distinct([*chosen, position]) > distinct(chosen):
            chosen.append(position)
    return sorted(chosen)


def _tag(row: Row, positions: Sequence[int]) -> str:
    return ".".join([_text(row, position) for position in positions])


def _text(row: Row, position: int | None) -> str:
    cell = row[position] if position is not None and position < len(row) else ""
    return cell.strip() if isinstance(cell, str) else f"{cell:.15g}"


def _collect(contents: Contents, roles: _Roles) -> dict[str, _Readings]:
    assert contents.cells and contents.value
    path, number_in = contents.path, contents.value
    readings: dict[str, _Readings] = {}
    for count, row in enumerate(contents.cells(), 1):
        tag = _tag(row, roles.tags)
        if not tag or tag.startswith("$RT_"):  # a Siemens panel's notes on its own runtime
            continue
        if (one := readings.get(tag)) is None:
            one = readings[tag] = _Readings(contents.columns[roles.value].unit)
        if count > MAX_READINGS or len(readings) > MAX_COLUMNS:
            raise InputError(
                f"{path}: holds over {MAX_READINGS:,} readings or {MAX_COLUMNS:,} tags; split it"
            )
        try:
            one.times.append(sum([number_in(row[i], i) for i in roles.times]))
        except (ValueError, IndexError):
            shown = _tag(row, roles.times)[:40]
            raise DamagedRecording(f"{path}, data row {count}: {shown!r} is not a time") from None
        one.values.append(_value(contents, row, roles.value, count))
        if roles.quality is not None:
            one.qualities.append(sys.intern(_text(row, roles.quality)))
        if roles.unit is not None and (unit := clean_unit(_text(row, roles.unit))):
            if len(one.times) > 1 and one.unit not in (None, unit):
                raise DamagedRecording(
                    f"{path}, data row {count}: {tag!r} changes from {one.unit} to {unit}"
                )
            one.unit = unit
    if not readings:
        raise DamagedRecording(f"{path}: holds no readings")
    return readings


def _value(contents: Contents, row: Row, position: int, count: int) -> float:
    """Historians put words such as "I/O Timeout" where they have no value."""
    assert contents.value
    text = _text(row, position)
    try:
        return contents.value(row[position] if text else "nan", position)
    except cells.AmbiguousNumber:
        cause = f"{contents.path}, data row {count}: the comma in {text!r} reads both ways"
        raise SettingNeeded(cause, "decimal", '"," or "."') from None
    except ValueError:
        if text.lower() not in _STATES:
            note(contents.path, "values that are no numbers are read as missing")
        return _STATES.get(text.lower(), math.nan)


def _bad_qualities(title: str, seen: Counter[str]) -> set[str]:
    """Words say it. Of numbers, OPC's good ones start at 192, and elsewhere most are good."""
    if title in ("questionable", "valid", "validity"):
        yes, no = {"1", "true"}, {"0", "false"}
        return {q for q in seen if q.lower() in (yes if title == "questionable" else no)}
    codes = {quality: int(quality) for quality in seen if quality.isdecimal()}
    if any(192 <= code < 256 for code in codes.values()):
        bad = {quality for quality, code in codes.items() if code & 255 < 128}
    elif "status" in title and max(codes.values(), default=0) < 1 << 30:
        bad = set()  # perhaps the machine's status; OPC UA's bad ones are huge
    else:
        bad = set(codes) - {max(codes, key=seen.__getitem__, default="")}
    return bad | {quality for quality in seen if _BAD.match(quality.lower())}


def _as_tag(readings: _Readings, bad: set[str]) -> Tag:
    values = np.array(readings.values)
    if bad:
        values[[quality in bad for quality in readings.qualities]] = np.nan
    return in_order(np.array(readings.times), values)


def _follow_one_another(tags: list[Tag]) -> bool:
    """As batches or shifts do. Tags are read side by side."""
    spans = sorted((tag.times[0], tag.times[-1]) for tag in tags if len(tag.times))
    return all(earlier[1] < later[0] for earlier, later in pairwise(spans))
