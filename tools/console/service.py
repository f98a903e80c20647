"""The part of the console that runs with no browser open: listen, store, notice silence."""

import fcntl
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from gearwarden.agent.notify.destination import Destination
from gearwarden.agent.notify.notifier import Key, Notifier
from gearwarden.agent.notify.settings import NotifySettings
from gearwarden.agent.notify.webhook import Webhook
from gearwarden.agent.protocol.alarm_state import AlarmState
from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.models.errors import InputError
from gearwarden.tools.console import alarm_history, journal, retained
from gearwarden.tools.console.alarm_history import RAN_OUT, Entry
from gearwarden.tools.console.database import Database, Retention
from gearwarden.tools.console.fleet import Fleet, Hearing, Row
from gearwarden.tools.console.ingest import Ingest
from gearwarden.tools.console.presence import Presence
from gearwarden.tools.console.subscription import BATCH, Delivery, Subscription

log = logging.getLogger(__name__)

# Two connections, so that an alarm never queues behind a backlog of trends.
URGENT, BULK = ("event", "state", "status", "orders"), ("description", "trend", "spectra")
# So many urgent messages may be read before they are stored, to find the dangers among them.
LOOKAHEAD = 20_000
FLOOD = 10  # urgent messages that were waiting at once
YIELD_SECONDS = 1.0
PRUNE_SECONDS = 600
FETCH_SECONDS = 5
# After an outage of the broker, an agent may pause for a minute before it calls again.
REJOIN_SECONDS = 90

Take = Callable[[sqlite3.Connection, Delivery, float], None]


class Console:
    def __init__(
        self,
        folder: Path,
        broker: MqttSettings,
        retention: Retention | None = None,
        webhook: Webhook | None = None,
        notify: NotifySettings | None = None,
    ) -> None:
        self.destinations = _destinations(webhook, notify)
        repeat = notify.repeat_minutes if notify else 0
        self._notifier = Notifier(self.destinations, repeat) if self.destinations else None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_file = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock_file.close()
            raise InputError(f"{folder}: another console is using this folder") from None
        self.broker, self.webhook = broker, webhook
        self.database = Database(folder / "history.sqlite")
        self.revision = 0  # rises whenever a page should change
        self.dangers = 0  # and this, when it should change at once
        self.storage_problem = ""
        self._retention = retention or Retention()
        with self.database.write() as db:
            self.ingest = Ingest(db, self._notifier)
        session = f"gearwarden-console-{self.database.identity}"
        self._urgent = Subscription(broker, URGENT, f"{session}-alarms", LOOKAHEAD, _is_danger)
        self._bulk = Subscription(broker, BULK, f"{session}-trends")
        self._stopping = threading.Event()
        self._storing = threading.Lock()
        self._no_flood = threading.Event()  # while alarms pour in, trends give way
        self._caught_up_with = 0  # the last connection whose backlog has been read
        self._presence = Presence(self.ingest)
        self._fetched: set[tuple[int, str, str]] = set()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        for subscription in (self._urgent, self._bulk):
            subscription.start()
            self._spawn(partial(self._store, subscription))
        self.every(1, self._keep_time)
        self.every(PRUNE_SECONDS, lambda: self.database.prune(self._retention, time.time()))
        # These may be held up by another computer, so a stop does not wait for them.
        self._spawn(partial(self._repeat, FETCH_SECONDS, self._fetch_missing), awaited=False)
        for destination in self.destinations:
            self._spawn(partial(destination.run, self.database, self._stopping), awaited=False)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        for destination in self.destinations:
            destination.finish()
        self._urgent.close()
        self._bulk.close()
        self.database.close()
        self._lock_file.close()

    @property
    def fleet(self) -> Fleet:
        return self.ingest.fleet

    @property
    def broker_problem(self) -> str:
        return self._urgent.problem or self._bulk.problem

    @property
    def listening(self) -> bool:
        return not (self.broker_problem or self.storage_problem)

    def hearing(self) -> Hearing:
        since = self._urgent.subscribed_at
        just_back = since is not None and time.monotonic() - since < REJOIN_SECONDS
        return Hearing(time.time(), self.listening, just_back and self._urgent.has_been_down)

    def rows(self) -> list[Row]:
        with self.database.read() as db:
            return self.fleet.rows(db, self.hearing())

    def changed(self) -> None:
        self.revision += 1

    def every(self, seconds: float, job: Callable[[], None]) -> None:
        """Until the console stops."""
        self._spawn(partial(self._repeat, seconds, job))

    def _spawn(self, job: Callable[[], None], awaited: bool = True) -> None:
        thread = threading.Thread(target=job, daemon=True)
        thread.start()
        if awaited:
            self._threads.append(thread)

    def _repeat(self, seconds: float, job: Callable[[], None]) -> None:
        while True:
            try:
                job()
            except sqlite3.Error as error:
                log.error("cannot use the history: %s", error)
            if self._stopping.wait(seconds):
                return

    def _store(self, subscription: Subscription) -> None:
        urgent = subscription is self._urgent
        while not self._stopping.is_set():
            batch = subscription.take(0.2)
            if not urgent:
                self._no_flood.wait(YIELD_SECONDS)
            elif len(batch) >= FLOOD:
                self._no_flood.clear()
            else:
                self._no_flood.set()
            if ahead := subscription.take_pressing():
                self._stored(ahead, self.ingest.preview)
                self.dangers += 1
            while batch and not self._stopping.is_set():
                if self._stored(batch, self.ingest.take):
                    subscription.acknowledge(batch)
                    if urgent:  # a backlog of trends must not keep pages busy
                        self.changed()
                        self.dangers += any(map(_is_danger, batch))
                    break
                self._stopping.wait(2)
            since = subscription.subscribed_at
            settled = since is not None and time.monotonic() - since > 1
            if urgent and settled and len(batch) < BATCH:
                self._caught_up_with = subscription.connections

    def _stored(self, messages: Sequence[Delivery], take: Take) -> bool:
        # Held past a rollback, or the other connection could build on what that took back.
        with self._storing:
            try:
                with self.database.write() as db:
                    if self.storage_problem:
                        self.ingest.fleet = Fleet(db)
                    for message in messages:
                        take(db, message, time.time())
                self.storage_problem = ""
            except sqlite3.Error as error:
                if not self._stopping.is_set():
                    log.error("cannot write the history, so messages wait at the broker: %s", error)
                self.storage_problem = str(error)
                return False
        return True

    def _keep_time(self) -> None:
        """What follows from time alone: silence, the end of a shelving, and reminders."""
        caught_up = self._caught_up_with == self._urgent.connections
        with self.database.write() as db:
            before, hearing = db.total_changes, self.hearing()
            hearing = replace(hearing, listening=hearing.listening and caught_up)
            self._presence.judge(db, hearing, broker_lost=self._urgent.subscribed_at is None)
            for episode in alarm_history.episodes(db, "shelved_until IS NOT NULL"):
                if not episode.shelved:
                    journal.append(db, episode, Entry(episode.key, (0, 0), time.time(), RAN_OUT))
                elif self._notifier:
                    self._notifier.hold(db, (episode.device, episode.machine, episode.alarm))
            if self._notifier:
                self._notifier.review(db, partial(self._alarm_state, db), hearing.now)
            changed = db.total_changes != before
        if changed:
            self.changed()

    def _alarm_state(self, db: sqlite3.Connection, key: Key) -> AlarmState | None:
        gateway, episode = self.fleet.gateways.get(key[0]), alarm_history.latest(db, key)
        return episode.state if episode and not (gateway and gateway.retired) else None

    def _fetch_missing(self) -> None:
        connection = self._urgent.connections
        if not (self.listening and self._caught_up_with == connection and self._no_flood.is_set()):
            return
        wanted = {
            (connection, *each) for each in retained.missing_or_stale(self.fleet, time.time())
        }
        if topics := sorted(topic for _, topic, _ in wanted - self._fetched):
            try:
                with closing(Subscription(self.broker, ())) as subscription:
                    subscription.start_now()
                    for messages in subscription.fetch(topics):
                        if not self._stored(messages, self.ingest.take):
                            return
                        self.changed()
            except InputError:
                return
        self._fetched = wanted


def _is_danger(message: Delivery) -> bool:
    """A guess from its bytes. A wrong one costs only a little time."""
    return b'"severity":"danger"' in message.payload and message.topic.endswith("/event")


def _destinations(webhook: Webhook | None, notify: NotifySettings | None) -> list[Destination]:
    destinations: list[Destination] = [webhook] if webhook else []
    if notify:
        from gearwarden.agent.notify.people import open_routes

        destinations += open_routes(notify)
    return destinations
