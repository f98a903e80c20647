"""The console's SQLite file: its layout, one writer, any number of readers, and retention."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gearwarden.agent.notify import calls
from gearwarden.models.errors import InputError
from gearwarden.tools.console import journal, measurement_tables, orders
from gearwarden.tools.console.upgrades import UPGRADES

VERSION = len(UPGRADES) + 1
DAY = 86400

_SCHEMA = """
CREATE TABLE identity (name TEXT NOT NULL);
CREATE TABLE epochs (id INTEGER PRIMARY KEY, device, store, UNIQUE (device, store));
CREATE TABLE gateways (device PRIMARY KEY, seen REAL, retired INTEGER, status BLOB);
CREATE TABLE machines (
    id INTEGER PRIMARY KEY, device, name, state BLOB, description BLOB, UNIQUE (device, name));
CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT, device, machine, alarm, epoch, sequence, time REAL,
    change, who, text, until REAL, event_id, event BLOB, episode INTEGER, announced INTEGER,
    order_id, detail, UNIQUE (device, machine, event_id));
CREATE INDEX journal_order ON journal (device, machine, alarm, epoch, sequence);
CREATE INDEX journal_episode ON journal (episode);
CREATE INDEX journal_people ON journal (time) WHERE who IS NOT NULL;
"""
_PARTS = (_SCHEMA, journal.EPISODES_SCHEMA, orders.SCHEMA, calls.SCHEMA, measurement_tables.SCHEMA)


@dataclass(frozen=True)
class Retention:
    days: float = 400
    megabytes: float = 10_000


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._lock = threading.RLock()
        try:
            self._writer = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute("PRAGMA journal_size_limit = 33554432")
            # The broker forgets a message once we acknowledge it, so a commit must be on disk.
            self._writer.execute("PRAGMA synchronous = FULL")
            self._bring_up_to_date()
            self.identity: str = self._writer.execute("SELECT name FROM identity").fetchone()[0]
        except sqlite3.Error as error:
            raise InputError(f"{path}: {error}; move it aside to start a new history") from error

    def _bring_up_to_date(self) -> None:
        """In one transaction, so that an interrupted upgrade leaves the file as it was."""
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if not 0 <= version <= VERSION:
            raise InputError(
                f"{self._path}: history of version {version}; this console reads up to {VERSION}"
            )
        if version == 0:
            self._writer.executescript(
                f"BEGIN; {''.join(_PARTS)}"
                f"INSERT INTO identity VALUES ('{secrets.token_hex(6)}');"
                f"PRAGMA user_version = {VERSION}; COMMIT"
            )
        elif version < VERSION:
            with self.write() as db:
                for upgrade in UPGRADES[version - 1 :]:
                    upgrade(db)
                db.execute(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self._path.as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as reader:
            yield reader

    def close(self) -> None:
        with self._lock:
            self._writer.close()

    def megabytes(self) -> float:
        with self.read() as db:
            pages, free, size = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return float((pages - free) * size / 1e6)

    def prune(self, retention: Retention, now: float) -> None:
        """Drop what is too old; then, while too large, old measurements before any alarm."""
        age = retention.days * DAY
        self._drop_measurements(now - age)
        self._drop_alarms(now - age)
        for drop in (self._drop_measurements, self._drop_alarms):
            kept = age
            while kept > 1 and self.megabytes() > retention.megabytes:
                kept *= 0.9
                drop(now - kept)

    def _drop_measurements(self, before: float) -> None:
        with self.read() as db:
            machines = [row[0] for row in db.execute("SELECT id FROM machines")]
        # A few machines at a time, so that a new alarm never waits long for the lock.
        for first in range(0, len(machines), 20):
            with self.write() as db:
                measurement_tables.drop_before(db, machines[first : first + 20], before)
        with self.write() as db:
            measurement_tables.drop_unused(db, before)

    def _drop_alarms(self, before: float) -> None:
        with self.write() as db:
            db.execute("DELETE FROM episodes WHERE ended < ? AND shelved_until IS NULL", (before,))
            db.execute(
                "DELETE FROM journal WHERE coalesce(episode NOT IN (SELECT id FROM episodes),"
                " time < ?)",
                (before,),
            )
            db.execute(
                "DELETE FROM orders WHERE time < ? AND id NOT IN"
                " (SELECT order_id FROM journal WHERE order_id IS NOT NULL)",
                (before,),
            )
