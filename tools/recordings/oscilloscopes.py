"""Oscilloscopes save their settings in odd places: beside the data, or in the header row."""

import re
from collections.abc import Sequence
from itertools import pairwise

from gearwarden.tools.recordings import titles
from gearwarden.tools.recordings.cells import is_number
from gearwarden.tools.recordings.contents import Column
from gearwarden.tools.recordings.rows import Row, as_texts

# The settings that stand beside the data, as lines, by the position of their names.
Beside = dict[int, list[str]]

_FIRST_ROWS = 40
_SETTING = re.compile(r"\s*(record length|sampl(e|ing) (interval|rate|period)):?\s*", re.IGNORECASE)
_IN_HEADING = re.compile(r"start|increment", re.IGNORECASE)
_ASSIGNED = re.compile(r"(t0|tinc)\s*=.*", re.IGNORECASE)
_BESIDE_WIDTH = 3  # a name, a value and a unit


def settings_beside_data(rows: Sequence[Row]) -> tuple[Sequence[Row], Beside]:
    """Tektronix gives each channel three columns of settings, then its times and its values."""
    starts = {
        position
        for row in rows[:3]
        for position, cell in enumerate(row[: -_BESIDE_WIDTH - 1])
        if _SETTING.fullmatch(str(cell))
        and not is_number(row[position + 2])
        and all(map(is_number, row[position + 3 : position + 5]))
    }
    if not starts:
        return rows, {}
    taken = {start + i for start in starts for i in range(_BESIDE_WIDTH)}
    beside = {
        start: [
            " ".join(as_texts(row[start : start + _BESIDE_WIDTH])) for row in rows[:_FIRST_ROWS]
        ]
        for start in sorted(starts)
    }
    return [["" if i in taken else cell for i, cell in enumerate(row)] for row in rows], beside


def settings_in_heading(rows: Sequence[Row]) -> tuple[Sequence[Row], list[str]]:
    """Rigol ends its header with "Start,Increment" over their values, or with "tInc = 2e-4"."""
    for index, (upper, lower) in enumerate(pairwise(rows[:_FIRST_ROWS])):
        if len(upper) > 1 and is_number(upper[0]) and is_number(upper[1]):
            break
        names, below = as_texts(upper), as_texts(lower)
        if assigned := [name for name in names[1:] if _ASSIGNED.fullmatch(name)]:
            kept = names[: names.index(assigned[0])]
            return [*rows[:index], kept, *rows[index + 1 :]], assigned
        over = [i for i, name in enumerate(names[: len(below)]) if _IN_HEADING.fullmatch(name)]
        is_data = any(map(is_number, below[: over[0]])) if over else True
        if not is_data and over[0] and all(is_number(below[i]) for i in over):
            heading = [names[: over[0]], below[: over[0]]]
            lines = [f"{names[i]} {below[i]}" for i in over]
            return [*rows[:index], *heading, *rows[index + 2 :]], lines
    return rows, []


def with_scope_columns(columns: list[Column], beside: Beside) -> list[Column]:
    """Settings, sample numbers and repeats of the time are no signals."""
    no_signal = Column(kind="text")
    if not beside:
        return [no_signal if (c.unit or "").lower() == "sequence" else c for c in columns]
    described = {}
    for start, lines in beside.items():
        if start == min(beside):
            is_spectrum = "Horizontal Units Hz" in map(str.strip, lines)
            axis = Column("frequency", "Hz") if is_spectrum else Column("time", "s")
            described[start + _BESIDE_WIDTH] = axis
        unit, rate = titles.stated_unit(lines), titles.stated_rate(lines)
        described[start + _BESIDE_WIDTH + 1] = Column(unit=unit, sample_rate=rate)
    return [described.get(position, no_signal) for position in range(len(columns))]
