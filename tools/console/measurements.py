"""Trends, spectra and waveforms, into the history and out of it."""

import math
import sqlite3
import zlib
from array import array
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import compress
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gearwarden.agent.protocol.measurements import MOST_VALUES, RESTING, SpectraReport, Trend
from gearwarden.models.spectra import Spectra
from gearwarden.tools.charts.thinning import (
    ABNORMAL,
    HEALTH,
    JUDGED,
    RUNNING,
    SPEED,
    WINDOWS,
    Batch,
    Quantity,
    Trends,
    state_label,
)
from gearwarden.tools.console.alarm_history import Position

BYTES_AT_ONCE = 4_000_000

Statistic = Literal["mean", "lowest", "highest"]

# How a column's name is stored: a prefix and the quantity's name. The first release wrote only
# "score:", "peak:" and bare names, which are means.
_PREFIXES: dict[str, tuple[Literal["value", "score", "overall"], Statistic]] = {
    "value": ("value", "mean"),
    "lowest": ("value", "lowest"),
    "highest": ("value", "highest"),
    "score": ("score", "mean"),
    "peak": ("score", "highest"),
    "overall": ("overall", "mean"),
    "worst": ("overall", "lowest"),
}


class Column(NamedTuple):
    quantity: Quantity
    statistic: Statistic = "mean"


class Snapshot(NamedTuple):
    id: int
    time: float
    cause: str
    capture: str | None


def add_trend(
    db: sqlite3.Connection, machine: int, position: Position, time: float, trend: Trend
) -> None:
    """The numbers are packed, and their names kept once, so that a year loads as one array."""
    if max(map(len, (trend.values, trend.scores, trend.peak_scores))) > MOST_VALUES:
        raise ValueError(f"a trend may hold at most {MOST_VALUES} values")
    extremes = trend.extremes()
    overall = {
        HEALTH.name: trend.health,
        ABNORMAL.name: trend.abnormal_share,
        RUNNING.name: trend.running_share,
        JUDGED.name: trend.judged_share,
        WINDOWS.name: trend.windows,
    }
    by_prefix: dict[str, Mapping[str, float | None]] = {
        "overall": overall,
        "worst": {HEALTH.name: trend.lowest_health},
        "value": {SPEED.name: trend.rpm, **trend.values},
        "lowest": {name: low for name, (low, _) in extremes.items()},
        "highest": {name: high for name, (_, high) in extremes.items()},
        "score": trend.scores,
        "peak": trend.peak_scores,
    }
    numbers = {
        f"{prefix}:{name}": number
        for prefix, named in by_prefix.items()
        for name, number in named.items()
        if number is not None
    }
    (layout,) = db.execute(
        "INSERT INTO layouts VALUES (NULL, ?, ?)"
        " ON CONFLICT (names) DO UPDATE SET used = max(used, excluded.used) RETURNING id",
        (msgspec.json.encode(list(numbers)), time),
    ).fetchone()
    state = state_label(trend.state, trend.regime)
    db.execute(
        "INSERT OR IGNORE INTO trends VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (machine, time, *position, state, trend.model, layout, array("f", numbers.values())),
    )


def read_trends(
    db: sqlite3.Connection,
    machine: int,
    since: float,
    until: float = math.inf,
    wanted: Container[Quantity] | None = None,
) -> Trends:
    """Thinned for a chart. With `wanted`, of those quantities only."""
    trends = Trends()
    for batch in read_batches(db, machine, since, until, wanted, trends):
        trends.add(batch)
    return trends


def read_batches(
    db: sqlite3.Connection,
    machine: int,
    since: float,
    until: float,
    wanted: Container[Quantity] | None,
    places: Trends,
) -> Iterator[Batch]:
    """Every stored trend of the period, each quantity in the row that `places` gives it."""
    layouts: dict[int, _Layout] = {}
    cursor = db.execute(
        "SELECT time, band, layout, numbers FROM trends"
        " WHERE machine = ? AND time BETWEEN ? AND ? ORDER BY time",
        (machine, since, until),
    )
    widest, at_once = 1000, 100
    while rows := cursor.fetchmany(at_once):
        times, states, numbers, packed = zip(*rows, strict=True)
        used = dict.fromkeys(numbers)
        for number in used:
            if number not in layouts:
                layouts[number] = _Layout(layout_columns(db, number), wanted, places)
                widest = max(widest, 4 * layouts[number].width, 12 * len(places.quantities))
        at_once = BYTES_AT_ONCE // widest
        running = np.array([state not in RESTING for state in states], np.float32)
        batch = Batch(np.array(times), states, running, *(places.blank(len(rows)) for _ in "mlh"))
        layout_of_row = np.array(numbers)
        for number in used:
            members = layout_of_row == number
            layouts[number].unpack(list(compress(packed, members.tolist())), batch, members)
        yield batch


class _Layout:
    """Where the numbers of a stored trend go in a Batch."""

    def __init__(
        self, columns: Sequence[Column], wanted: Container[Quantity] | None, places: Trends
    ) -> None:
        self.width = len(columns)
        index = {column: i for i, column in enumerate(columns)}
        self._running = index.get(Column(RUNNING))
        means = [q for q, kind in columns if kind == "mean" and (wanted is None or q in wanted)]
        placed = zip(means, places.place(means), strict=True)
        rows = {quantity: row for quantity, row in placed if row is not None}
        self._rows = np.array(list(rows.values()), np.int64)
        # Where an extreme was not sent, the mean stands in for it.
        statistics: tuple[Statistic, ...] = ("mean", "lowest", "highest")
        self._sources = [
            np.array([index.get(Column(q, kind), index[Column(q)]) for q in rows], np.int64)
            for kind in statistics
        ]

    def unpack(self, packed: list[bytes], batch: Batch, members: NDArray[np.bool_]) -> None:
        numbers = np.frombuffer(b"".join(packed), np.float32).reshape(len(packed), self.width)
        readings = np.flatnonzero(members)
        where = self._rows if members.all() else (self._rows[:, None], readings)
        tables = batch.mean, batch.lowest, batch.highest
        for table, sources in zip(tables, self._sources, strict=True):
            chosen = numbers.take(sources, axis=1)
            chosen[np.isinf(chosen)] = np.nan
            table[where] = chosen.T
        if self._running is not None:
            batch.running[members] = numbers[:, self._running].clip(0, 1)


def layout_columns(db: sqlite3.Connection, layout: int) -> list[Column]:
    (names,) = db.execute("SELECT names FROM layouts WHERE id = ?", (layout,)).fetchone()
    return [_column(name) for name in msgspec.json.decode(names, type=list[str])]


def _column(stored: str) -> Column:
    prefix, colon, name = stored.partition(":")
    if colon and prefix in _PREFIXES:
        group, statistic = _PREFIXES[prefix]
        return Column(Quantity(group, name), statistic)
    return Column(
        Quantity("overall" if stored in (HEALTH.name, ABNORMAL.name) else "value", stored)
    )


def latest_numbers(db: sqlite3.Connection, machine: int) -> dict[Quantity, float]:
    """The means of the last trend."""
    row = db.execute(
        "SELECT layout, numbers FROM trends WHERE machine = ? ORDER BY time DESC LIMIT 1",
        (machine,),
    ).fetchone()
    pairs = zip(layout_columns(db, row[0]), array("f", row[1]), strict=True) if row else ()
    return {q: number for (q, kind), number in pairs if kind == "mean" and math.isfinite(number)}


def reach(db: sqlite3.Connection, machine: int, since: float, until: float) -> tuple[float, float]:
    """The period, widened to the trends on either side, so that lines reach its ends."""
    query = "SELECT {} FROM trends WHERE machine = ? AND time {} ?"
    (before,) = db.execute(query.format("max(time)", "<="), (machine, since)).fetchone()
    (after,) = db.execute(query.format("min(time)", ">="), (machine, until)).fetchone()
    return before or since, after or until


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
