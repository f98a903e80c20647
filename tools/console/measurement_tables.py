"""The history's tables of trends, spectra and waveforms: their layout, upgrade and retention."""

import sqlite3
from collections.abc import Sequence

SCHEMA = """
CREATE TABLE layouts (id INTEGER PRIMARY KEY, names BLOB UNIQUE, used REAL);
CREATE TABLE trends (
    machine, time REAL, epoch, sequence, band, model, layout, numbers BLOB,
    PRIMARY KEY (machine, time, epoch, sequence), UNIQUE (machine, epoch, sequence)) WITHOUT ROWID;
CREATE TABLE spectra (
    id INTEGER PRIMARY KEY, machine, time REAL, epoch, sequence, cause, capture, body BLOB,
    UNIQUE (machine, epoch, sequence));
CREATE INDEX spectra_time ON spectra (machine, time);
CREATE TABLE captures (machine, name, time REAL, data BLOB, UNIQUE (machine, name));
"""


def upgrade_from_1(db: sqlite3.Connection) -> None:
    """Version 1 had the same tables."""


def drop_before(db: sqlite3.Connection, machines: Sequence[int], before: float) -> None:
    rows = [(machine, before) for machine in machines]
    for table in ("trends", "spectra", "captures"):
        db.executemany(f"DELETE FROM {table} WHERE machine = ? AND time < ?", rows)


def drop_unused(db: sqlite3.Connection, before: float) -> None:
    """Once every machine's old measurements have gone."""
    db.execute("DELETE FROM layouts WHERE used < ?", (before,))
