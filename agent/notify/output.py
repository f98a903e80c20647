"""Notifications straight from the agent, for a site with no console."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from gearwarden.agent.delivery.outputs import News
from gearwarden.agent.notify import calls
from gearwarden.agent.notify.notifier import Key, Notifier
from gearwarden.agent.notify.people import open_routes
from gearwarden.agent.notify.settings import NotifySettings
from gearwarden.agent.protocol.alarm_state import AlarmState, Shelf
from gearwarden.agent.protocol.messages import GATEWAY, State
from gearwarden.models.events import Condition, Event

log = logging.getLogger(__name__)

VERSION = 1
REVIEW_SECONDS = 1.0
COMPLAIN_SECONDS = 600.0  # a route that fails for this long is an alarm
CLOSE_SECONDS = 2.0


class NotifyOutput:
    def __init__(
        self,
        settings: NotifySettings,
        folder: Path,
        machines: Sequence[str],
        notice: Callable[[str, Condition], None],
    ) -> None:
        self._notifier = Notifier(open_routes(settings), settings.repeat_minutes)
        self._store = _Queue(folder / "notify.db")
        self._machines, self._notice = list(machines), notice
        self._news: SimpleQueue[Event | State | None] = SimpleQueue()
        self._states: dict[Key, AlarmState] = {}
        self._reported: set[str] = set()  # machines whose State has come
        self._stopping = threading.Event()
        self._follower = threading.Thread(target=self._follow, name="notify", daemon=True)

    def start(self) -> None:
        self._follower.start()
        for destination in self._notifier.destinations:
            given = (self._store, self._stopping)
            threading.Thread(target=destination.run, args=given, daemon=True).start()

    def notify(self, message: News) -> None:
        if isinstance(message, Event | State):
            self._news.put(message)

    def close(self) -> None:
        """What has not gone yet is on disk for the next start."""
        self._stopping.set()
        self._news.put(None)
        self._follower.join(CLOSE_SECONDS)
        for destination in self._notifier.destinations:
            destination.finish()
        self._store.close()

    def _follow(self) -> None:
        working = time.monotonic()
        while not (self._stopping.is_set() and self._news.empty()):
            message = None
            with suppress(Empty):
                message = self._news.get(timeout=REVIEW_SECONDS)
            problems = [f"{d.name}: {d.problem}" for d in self._notifier.destinations if d.problem]
            try:
                with self._store.write() as db:
                    self._take(db, message, time.time())
            except sqlite3.Error as error:
                if self._stopping.is_set():
                    return
                log.error("notifications cannot be stored: %s", error)
                self._store.go_on_in_memory()
                self._news.put(message)
            if not problems:
                working = time.monotonic()
            elif time.monotonic() - working > COMPLAIN_SECONDS:
                working = time.monotonic()
                words = f"Notifications are not getting through, and wait. {problems[0]}"
                self._notice("agent.notify", Condition("warning", words))

    def _take(self, db: sqlite3.Connection, message: Event | State | None, now: float) -> None:
        if isinstance(message, Event):
            key = (str(message.device), message.machine, message.alarm)
            self._states[key] = self._states.get(key, AlarmState()).after(message, now)
            if message.event == "shelve":
                self._notifier.hold(db, key)
            self._announce(db, message, now)
        elif isinstance(message, State):
            self._adopt(message, now)
            for alarm in message.alarms:  # one may have been raised just before a power cut
                self._announce(db, alarm.event, now)
        self._notifier.review(db, self._state_of, now)

    def _adopt(self, report: State, now: float) -> None:
        """The agent's own account of a machine's alarms, which outlasts a restart."""
        place = (report.device, report.machine)
        states = {key: state for key, state in self._states.items() if key[:2] != place}
        for alarm in report.alarms:
            state = AlarmState().raised(alarm.event.level, alarm.since)
            by = alarm.acknowledged_by
            states[*place, alarm.event.alarm] = state.acknowledged(by) if by else state
        for shelved in report.shelved:
            key, shelf = (*place, shelved.alarm), Shelf(shelved.level, now + shelved.seconds)
            states[key] = states.get(key, AlarmState()).shelved(shelf)
        self._states = states
        self._reported.add(report.machine)

    def _state_of(self, key: Key) -> AlarmState | None:
        return self._states.get(key, AlarmState() if key[1] in self._reported else None)

    def _announce(self, db: sqlite3.Connection, event: Event, now: float) -> None:
        state = self._states[str(event.device), event.machine, event.alarm]
        machines = self._machines if event.machine == GATEWAY else [event.machine]
        self._notifier.announce(db, event, state, now, "/alarms", machines)


class _Queue:
    """The queue's own file. If that fails, people must still be told, so memory stands in."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        try:
            self._db = _open(path)
        except sqlite3.Error as error:
            log.error("%s: %s; it is set aside", path, error)
            try:
                path.replace(path.with_suffix(".damaged"))
                self._db = _open(path)
            except (OSError, sqlite3.Error):
                self._db = _open(":memory:")

    def go_on_in_memory(self) -> None:
        with self._lock:
            old, self._db = self._db, _open(":memory:")
            with suppress(sqlite3.Error):
                if old.execute("PRAGMA quick_check").fetchone() == ("ok",):
                    old.backup(self._db)
            old.close()

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            yield self._db

    def close(self) -> None:
        with self._lock:
            self._db.close()


def _open(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    if db.execute("PRAGMA user_version").fetchone() == (0,):
        db.executescript(f"BEGIN; {calls.SCHEMA} PRAGMA user_version = {VERSION}; COMMIT")
    return db
