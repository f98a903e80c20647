"""The gateway's SQLite file. Whatever it cannot take waits in memory until it can."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

VERSION = 1
KEPT_EVENTS = 20_000
MOST_UNSAVED_EVENTS = 2_000  # of the history; the outbox has a cap of its own
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS memory (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS events (key INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS outbox (key INTEGER PRIMARY KEY, kind TEXT, topic TEXT, alarm TEXT,
                                   value TEXT);
PRAGMA user_version = {VERSION};
"""
# Failures of the disk or of another program. Any other error means that the file is damaged.
PASSING = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}

Table = Literal["memory", "events", "outbox"]
Key = int | str
Row = tuple[Any, ...]
COLUMNS: dict[Table, int] = {"memory": 2, "events": 2, "outbox": 5}


class Database:
    """For one thread. No method raises: `failure` and `damage` say what went wrong."""

    def __init__(self, path: Path) -> None:
        self.failure: str | None = None  # why changes are not reaching the disk
        self.damage: str | None = None  # why the file was set aside; the reader resets it
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._puts: dict[Table, dict[Key, Row]] = {table: {} for table in COLUMNS}
        self._deletes: set[int] = set()
        self._events = 0
        self._memory: dict[Key, Row] = {}
        self.flush()
        self._memory = {row[0]: row for row in self._rows("memory", "*")}

    @property
    def dirty(self) -> bool:
        return bool(self._deletes or any(self._puts.values()))

    @property
    def deleted(self) -> bool:
        """Whether the file that is open is no longer in its place."""
        return self._connection is not None and not Path(self._path).exists()

    def recall(self, name: str) -> str | None:
        row = self._memory.get(name)
        return row[1] if row else None

    def remember(self, name: str, value: str) -> None:
        if value != self.recall(name):
            self._memory[name] = self._puts["memory"][name] = (name, value)

    def remembered(self, prefix: str) -> list[str]:
        """The rest of each name that starts so."""
        return [str(name)[len(prefix) :] for name in self._memory if str(name).startswith(prefix)]

    def add_event(self, sequence: int, event: str) -> None:
        unsaved = self._puts["events"]
        unsaved[sequence] = (sequence, event)
        if len(unsaved) > MOST_UNSAVED_EVENTS:
            del unsaved[next(iter(unsaved))]

    def events_since(self, sequence: int, most: int) -> list[tuple[int, str]]:
        latest = f"WHERE key >= {sequence:d} ORDER BY key DESC LIMIT {most:d}"
        return sorted(self._rows("events", "*", latest))

    def add_letter(self, sequence: int, kind: str, topic: str, alarm: str, payload: str) -> None:
        self._puts["outbox"][sequence] = (sequence, kind, topic, alarm, payload)

    def remove_letter(self, sequence: int) -> None:
        # One that is delivered before the next flush never wears the card.
        if self._puts["outbox"].pop(sequence, None) is None:
            self._deletes.add(sequence)

    def letters(self) -> list[tuple[int, str, str, str, int]]:
        """The sequence, kind, topic, alarm and size of each."""
        unsaved = self._puts["outbox"]
        saved = self._rows("outbox", "key, kind, topic, alarm, length(value)")
        return sorted(
            [
                *(row for row in saved if row[0] not in unsaved),
                *((*row[:4], len(row[4])) for row in unsaved.values()),
            ]
        )

    def payload(self, sequence: int) -> str | None:
        """None if the letter was lost with a damaged file, or cannot be read at present."""
        found = None
        if self._connection and sequence not in self._puts["outbox"]:
            try:
                query = "SELECT * FROM outbox WHERE key = ?"
                found = self._connection.execute(query, (sequence,)).fetchone()
            except sqlite3.Error as error:
                self._failed(error)
        row = found or self._puts["outbox"].get(sequence)
        return row[4] if row else None

    def flush(self) -> None:
        """Make every change so far durable, if the disk allows."""
        for _ in range(2):  # a damaged file is replaced at the first try
            try:
                self._write()
            except sqlite3.Error as error:
                if not self._failed(error):
                    return
            else:
                self.failure = None
                return

    def write_anew(self) -> None:
        """After the file was deleted: the open connection can still read all that it held."""
        self._take_back()
        self.flush()

    def close(self) -> None:
        self.flush()
        self._disconnect()

    def _write(self) -> None:
        connection = self._connection or self._connect()
        if not self.dirty:
            return
        with connection:
            connection.executemany("DELETE FROM outbox WHERE key = ?", zip(self._deletes))
            for table, rows in self._puts.items():
                places = ",".join("?" * COLUMNS[table])
                connection.executemany(f"REPLACE INTO {table} VALUES ({places})", rows.values())
            if self._puts["events"]:
                self._prune_events(connection, len(self._puts["events"]))
        self._deletes.clear()
        for rows in self._puts.values():
            rows.clear()

    def _prune_events(self, connection: sqlite3.Connection, added: int) -> None:
        kept = self._events + added
        oldest = "SELECT key FROM events ORDER BY key LIMIT ?"
        surplus = max(0, kept - KEPT_EVENTS)
        connection.execute(f"DELETE FROM events WHERE key IN ({oldest})", (surplus,))
        connection.commit()
        self._events = kept - surplus

    def _connect(self) -> sqlite3.Connection:
        try:
            return self._open("NORMAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_SHMSIZE:
                raise
            # A full disk has no room for the index that lets other programs read alongside.
            return self._open("EXCLUSIVE")

    def _open(self, locking: str) -> sqlite3.Connection:
        self._disconnect()
        self._connection = connection = sqlite3.connect(self._path, timeout=0.5)
        try:
            connection.execute(f"PRAGMA locking_mode = {locking}")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA cache_size = -256")
            connection.execute("PRAGMA wal_autocheckpoint = 250")
            connection.execute("PRAGMA journal_size_limit = 2000000")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            if version == 0:
                connection.executescript(SCHEMA)
            elif version != VERSION:
                raise sqlite3.DatabaseError(f"it is of version {version}, not {VERSION}")
            (self._events,) = connection.execute("SELECT count(*) FROM events").fetchone()
        except sqlite3.Error as error:
            if _is_passing(error):
                self._disconnect()
            raise
        return connection

    def _failed(self, error: sqlite3.Error) -> bool:
        """Whether the file was damaged, and has been set aside with what it held rescued."""
        self.failure = str(error)
        if _is_passing(error):
            return False
        self._take_back()
        try:
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    Path(f"{self._path}{suffix}").replace(f"{self._path}.damaged{suffix}")
        except OSError as refusal:
            self.failure = f"{error}, and it cannot be set aside: {refusal.strerror}"
            return False
        self.damage = str(error)
        return True

    def _take_back(self) -> None:
        """Count whatever can be read as unsaved again, and let go of the file."""
        for table, unsaved in self._puts.items():
            for row in self._rescue(table):
                if row[0] not in self._deletes or table != "outbox":
                    unsaved.setdefault(row[0], row)
        self._puts["memory"].update(self._memory)
        self._disconnect()

    def _rescue(self, table: Table) -> Iterator[Row]:
        """The rows on either side of the damage."""
        for order in ("ASC", "DESC") if self._connection else ():
            assert self._connection
            with suppress(sqlite3.Error):
                for row in self._connection.execute(f"SELECT * FROM {table} ORDER BY key {order}"):
                    if len(row) == COLUMNS[table] and all(isinstance(v, str) for v in row[1:]):
                        yield row

    def _rows(self, table: Table, columns: str, clause: str = "") -> list[Row]:
        if self._connection:
            try:
                query = f"SELECT {columns} FROM {table} {clause}"
                return self._connection.execute(query).fetchall()
            except sqlite3.Error as error:
                self._failed(error)
        return list(self._puts["memory"].values()) if table == "memory" else []

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _is_passing(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in PASSING
