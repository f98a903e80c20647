"""Trends, spectra and waveforms, into the history and out of it."""

import math
import sqlite3
import zlib
from array import array
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

import msgspec
import numpy as np

from gearwarden.agent.protocol.measurements import SpectraReport, Trend
from gearwarden.models.spectra import Spectra
from gearwarden.tools.charts.thinning import MAX_SERIES, PEAK, Trends, band_label, named_numbers
from gearwarden.tools.console.alarm_history import Position

NUMBERS_AT_ONCE = 1_000_000


class Snapshot(NamedTuple):
    id: int
    time: float
    cause: str
    capture: str | None


def add_trend(
    db: sqlite3.Connection, machine: int, position: Position, time: float, trend: Trend
) -> None:
    """The numbers are packed, and their names kept once, so that a year loads as one array."""
    numbers = named_numbers(trend.health, trend.rpm, trend.values, trend.scores)
    numbers |= {PEAK + name: score for name, score in trend.peak_scores.items()}
    numbers["abnormal_share"] = trend.abnormal_share
    if len(numbers) > MAX_SERIES:
        raise ValueError(f"a trend may hold at most {MAX_SERIES} numbers")
    (layout,) = db.execute(
        "INSERT INTO layouts VALUES (NULL, ?, ?)"
        " ON CONFLICT (names) DO UPDATE SET used = max(used, excluded.used) RETURNING id",
        (msgspec.json.encode(list(numbers)), time),
    ).fetchone()
    band = band_label(trend.state, trend.regime)
    db.execute(
        "INSERT OR IGNORE INTO trends VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (machine, time, *position, band, trend.model, layout, array("f", numbers.values())),
    )


def read_trends(db: sqlite3.Connection, machine: int, since: float) -> Trends:
    trends = Trends()
    columns: dict[int, list[int]] = {}
    cursor = db.execute(
        "SELECT time, band, layout, numbers FROM trends WHERE machine = ? AND time >= ?"
        " ORDER BY time",
        (machine, since),
    )
    while rows := cursor.fetchmany(NUMBERS_AT_ONCE // max(len(trends.columns), 200)):
        times, bands, layouts, packed = (list(map(itemgetter(i), rows)) for i in range(4))
        for layout in dict.fromkeys(layouts):
            if layout not in columns:
                columns[layout] = trends.place(layout_names(db, layout))
        table, layout_of_row = trends.blank(len(rows)), np.array(layouts)
        for layout in set(layouts):
            members = layout_of_row == layout
            numbers = np.frombuffer(b"".join(compress(packed, members.tolist())), np.float32)
            part = trends.blank(int(members.sum()))
            part[:, columns[layout]] = numbers.reshape(len(part), -1)
            table[members] = part
        trends.add(times, bands, table)
    return trends


def layout_names(db: sqlite3.Connection, layout: int) -> list[str]:
    (names,) = db.execute("SELECT names FROM layouts WHERE id = ?", (layout,)).fetchone()
    return msgspec.json.decode(names, type=list[str])


def latest_numbers(db: sqlite3.Connection, machine: int) -> dict[str, float]:
    row = db.execute(
        "SELECT layout, numbers FROM trends WHERE machine = ? ORDER BY time DESC LIMIT 1",
        (machine,),
    ).fetchone()
    pairs = zip(layout_names(db, row[0]), array("f", row[1]), strict=True) if row else ()
    return {name: number for name, number in pairs if math.isfinite(number)}


def stamp(db: sqlite3.Connection, machine: int) -> str:
    """Changes when there is something new to draw."""
    query = "SELECT max(time) FROM {} WHERE machine = ?"
    return str(
        [db.execute(query.format(t), (machine,)).fetchone()[0] for t in ("trends", "spectra")]
    )


def model_since(db: sqlite3.Connection, machine: int, model: str | None, since: float) -> float:
    """When another model last judged the machine: today's limits say nothing before that."""
    row = db.execute(
        "SELECT time FROM trends WHERE machine = ? AND time >= ? AND model IS NOT ?"
        " ORDER BY time DESC LIMIT 1",
        (machine, since, model),
    ).fetchone()
    return float(row[0] if row else since)


def add_spectra(
    db: sqlite3.Connection, machine: int, position: Position, time: float, report: SpectraReport
) -> None:
    body = zlib.compress(msgspec.json.encode(report.spectra), 1)
    db.execute(
        "INSERT OR IGNORE INTO spectra VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (machine, time, *position, report.cause, report.capture, body),
    )


def snapshots(db: sqlite3.Connection, clause: str, *values: object) -> list[Snapshot]:
    query = f"SELECT id, time, cause, capture FROM spectra WHERE {clause}"
    return [Snapshot(*row) for row in db.execute(query, values)]


def read_spectra(db: sqlite3.Connection, snapshot: Snapshot) -> Spectra:
    (body,) = db.execute("SELECT body FROM spectra WHERE id = ?", (snapshot.id,)).fetchone()
    return msgspec.json.decode(zlib.decompress(body), type=Spectra)


def read_capture(db: sqlite3.Connection, machine: int, name: str) -> bytes | None:
    query = "SELECT data FROM captures WHERE machine = ? AND name = ?"
    row = db.execute(query, (machine, name)).fetchone()
    return row[0] if row else None
