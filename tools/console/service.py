"""The part of the console that runs with no browser open: listen, store, notice silence."""

import fcntl
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from gearwarden.agent.protocol.messages import GATEWAY
from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.models.errors import InputError
from gearwarden.tools.console import alarm_history
from gearwarden.tools.console.alarm_history import AlarmKey
from gearwarden.tools.console.database import Database, Retention
from gearwarden.tools.console.fleet import SILENT_ALARM, Fleet, Row
from gearwarden.tools.console.ingest import OWN_EPOCH, Ingest
from gearwarden.tools.console.subscription import BATCH, Delivery, Subscription
from gearwarden.tools.console.webhook import Webhook

log = logging.getLogger(__name__)

# Two connections, so that an alarm never queues behind a backlog of trends.
URGENT, BULK = ("event", "state", "status"), ("description", "trend", "spectra")
FLOOD = 10  # urgent messages that were waiting at once
YIELD_SECONDS = 1.0
PRUNE_SECONDS = 600
# A restart of an agent calls nobody out. Nor does one of the broker, after which agents take up
# to half a minute to return.
SILENCE_DELAY_SECONDS = 5
BROKER_DELAY_SECONDS = 45
BROKER_ALARM = AlarmKey("_console", GATEWAY, "broker_unreachable")


class Console:
    def __init__(
        self,
        folder: Path,
        broker: MqttSettings,
        retention: Retention | None = None,
        webhook: Webhook | None = None,
    ) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_file = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock_file.close()
            raise InputError(f"{folder}: another console is using this folder") from None
        self.broker, self.webhook = broker, webhook
        self.database = Database(folder / "history.sqlite")
        self.revision = 0  # rises whenever a page should change at once
        self.storage_problem = ""
        self._retention = retention or Retention()
        with self.database.write() as db:
            self.ingest = Ingest(db, webhook.enqueue if webhook else None)
        session = f"gearwarden-console-{self.database.identity}"
        self._urgent = Subscription(broker, URGENT, f"{session}-alarms")
        self._bulk = Subscription(broker, BULK, f"{session}-trends")
        self._stopping = threading.Event()
        self._storing = threading.Lock()
        self._no_flood = threading.Event()  # while alarms pour in, trends give way
        self._caught_up_with = 0  # the last connection whose backlog has been read
        self._suspects: dict[AlarmKey, float] = {}
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        jobs: list[Callable[[], None]] = [
            lambda: self._store(self._urgent),
            lambda: self._store(self._bulk),
            lambda: self._every(1, self._judge_silence),
            lambda: self._every(PRUNE_SECONDS, self._prune),
        ]
        if webhook := self.webhook:
            jobs.append(lambda: webhook.run(self.database, self._stopping))
        self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        self._urgent.start()
        self._bulk.start()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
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

    def rows(self) -> list[Row]:
        with self.database.read() as db:
            return self.fleet.rows(db, time.time(), self.listening)

    def changed(self) -> None:
        self.revision += 1

    def _store(self, listener: Subscription) -> None:
        while not self._stopping.is_set():
            batch = listener.take(0.2)
            if listener is self._bulk:
                self._no_flood.wait(YIELD_SECONDS)
            elif len(batch) >= FLOOD:
                self._no_flood.clear()
            else:
                self._no_flood.set()
            while batch and not self._stopping.is_set():
                if self._stored(batch):
                    listener.acknowledge(batch)
                    if listener is self._urgent:  # a backlog of trends must not keep pages busy
                        self.changed()
                    break
                self._stopping.wait(2)
            since = listener.subscribed_at
            settled = since is not None and time.monotonic() - since > 1
            if listener is self._urgent and settled and len(batch) < BATCH:
                self._caught_up_with = listener.connections

    def _stored(self, batch: list[Delivery]) -> bool:
        # Held past a rollback, or the other connection could build on what that took back.
        with self._storing:
            try:
                with self.database.write() as db:
                    if self.storage_problem:
                        self.ingest.fleet = Fleet(db)
                    for delivery in batch:
                        self.ingest.take(db, delivery.message, time.time())
                self.storage_problem = ""
            except sqlite3.Error as error:
                self._storage_failed(error)
                return False
        return True

    def _storage_failed(self, error: sqlite3.Error) -> None:
        log.error("cannot write the history, so messages wait at the broker: %s", error)
        self.storage_problem = str(error)

    def _every(self, seconds: float, job: Callable[[], None]) -> None:
        while True:
            try:
                job()
            except sqlite3.Error as error:
                self._storage_failed(error)
            if self._stopping.wait(seconds):
                return

    def _prune(self) -> None:
        self.database.prune(self._retention, time.time())

    def _judge_silence(self) -> None:
        now, clock = time.time(), time.monotonic()
        since = self._urgent.subscribed_at
        trouble: dict[AlarmKey, str] = {}
        judging = since is not None and self._caught_up_with == self._urgent.connections
        if since is None:
            trouble[BROKER_ALARM] = "The console cannot hear the broker, so no alarm can reach it."
        elif judging and not self.storage_problem:
            trouble = {
                AlarmKey(device, GATEWAY, SILENT_ALARM): (
                    f"Gateway {device} {why}. No alarm from its machines can arrive."
                )
                for device, gateway in list(self.fleet.gateways.items())
                if not gateway.retired and (why := gateway.silence(now))
            }
        self._suspects = {key: self._suspects.get(key, clock) for key in trouble}
        rejoined = since and self._urgent.connections > 1 and clock - since < BROKER_DELAY_SECONDS
        delay = BROKER_DELAY_SECONDS if rejoined or since is None else SILENCE_DELAY_SECONDS
        with self.database.read() as db:
            raised = {
                e.key for e in alarm_history.episodes(db, f"ended IS NULL AND epoch = {OWN_EPOCH}")
            }
        new = [
            k for k, first in self._suspects.items() if k not in raised and clock - first >= delay
        ]
        over = raised - trouble.keys() if judging and not self.storage_problem else set()
        if new or over:
            with self.database.write() as db:
                for key in new:
                    self.ingest.raise_own(db, key, trouble[key], now)
                for key in over:
                    self.ingest.clear_own(db, key, self._all_clear(key), now)
            self.changed()

    def _all_clear(self, key: AlarmKey) -> str:
        if key == BROKER_ALARM:
            return "The console hears the broker again."
        retired = self.fleet.gateways[key.device].retired
        return f"Gateway {key.device} {'was retired' if retired else 'is reporting again'}."
