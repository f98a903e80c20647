"""Somewhere that calls go, and the loop that empties its queue."""

import logging
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

from gearwarden.agent.notify import calls
from gearwarden.agent.notify.calls import Call, Store

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 60.0
IDLE_SECONDS = 1.0
FINISH_SECONDS = 2.0


class NotDelivered(Exception):
    """Worth trying again. Its words hold no secret, so they may be logged and shown."""


class Destination(ABC):
    """Each has a thread, so that one that is down delays no other."""

    most_at_once = 1

    def __init__(self, name: str) -> None:
        self.name = name
        self.problem = ""
        self.dropped = 0
        self._more = threading.Event()
        self._sending = threading.Lock()

    @abstractmethod
    def wants(self, call: Call, machines: Sequence[str] | None) -> bool:
        """`machines` are those that the alarm concerns; None for all."""

    @abstractmethod
    def send(self, batch: Sequence[Call]) -> None:
        """Raises NotDelivered."""

    def is_due(self, batch: Sequence[Call]) -> bool:
        return True

    def enqueue(self, db: sqlite3.Connection, call: Call) -> None:
        self.dropped += calls.add(db, self.name, call)
        self._more.set()

    def run(self, store: Store, stopping: threading.Event) -> None:
        pause, retry = 0.0, FIRST_RETRY_SECONDS
        self._more.set()  # an earlier run may have left some
        while not stopping.wait(pause):
            try:
                more = self._more.wait(IDLE_SECONDS)
                with self._sending:
                    sent = more and not stopping.is_set() and self._send_oldest(store)
                pause, retry = 0.0 if sent else 0.2, FIRST_RETRY_SECONDS
            except (NotDelivered, sqlite3.Error) as error:
                if str(error) != self.problem:
                    log.warning("%s failed, and will be tried again: %s", self.name, error)
                self.problem = str(error)
                pause, retry = retry, min(2 * retry, LONGEST_RETRY_SECONDS)

    def finish(self) -> None:
        """Once stopping: let a call under way leave the queue, or the next start sends it again."""
        if self._sending.acquire(timeout=FINISH_SECONDS):
            self._sending.release()

    def _send_oldest(self, store: Store) -> bool:
        # As a writer, so that no call can be between `enqueue` and its commit.
        with store.write() as db:
            waiting = calls.oldest(db, self.name, self.most_at_once)
            if not waiting:
                self._more.clear()
        batch = list(waiting.values())
        if not (batch and self.is_due(batch)):
            return False
        self.send(batch)
        with store.write() as db:
            calls.remove(db, list(waiting))
        self.problem = ""
        return True
