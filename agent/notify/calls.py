"""The queue on disk, in which each destination's calls wait their turn."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from gearwarden.models.events import Event

MAX_QUEUED = 100_000

SCHEMA = """
CREATE TABLE calls (id INTEGER PRIMARY KEY AUTOINCREMENT, destination, body BLOB);
CREATE INDEX calls_order ON calls (destination, id);
CREATE TABLE followed (device, machine, alarm, due, body BLOB, UNIQUE (device, machine, alarm));
CREATE INDEX followed_due ON followed (due);
"""

Cause = Literal[
    "raised",
    "named",  # the fault has been named since people were told
    "reworded",  # any other update, which only a program wants
    "unshelved",
    "reminder",
    "cleared",
    "past",  # it was over by the time that its raise arrived
]


class Call(Struct, frozen=True):
    event: Event
    cause: Cause
    page: str = ""  # the alarm's path in the console


class Store(Protocol):
    """A database that holds SCHEMA. `write` is one transaction."""

    def write(self) -> AbstractContextManager[sqlite3.Connection]: ...


def add(db: sqlite3.Connection, destination: str, call: Call) -> int:
    """Returns how many old calls had to make room."""
    row = (destination, msgspec.json.encode(call))
    newest = db.execute("INSERT INTO calls VALUES (NULL, ?, ?)", row).lastrowid or 0
    old = (destination, newest - MAX_QUEUED)
    return db.execute("DELETE FROM calls WHERE destination = ? AND id <= ?", old).rowcount


def oldest(db: sqlite3.Connection, destination: str, most: int) -> dict[int, Call]:
    query = "SELECT id, body FROM calls WHERE destination = ? ORDER BY id LIMIT ?"
    rows = db.execute(query, (destination, most))
    return {number: msgspec.json.decode(body, type=Call) for number, body in rows}


def remove(db: sqlite3.Connection, numbers: Sequence[int]) -> None:
    db.executemany("DELETE FROM calls WHERE id = ?", [(number,) for number in numbers])


def count(db: sqlite3.Connection, destination: str) -> int:
    query = "SELECT count(*) FROM calls WHERE destination = ?"
    return int(db.execute(query, (destination,)).fetchone()[0])
