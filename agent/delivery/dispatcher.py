"""Numbers each message, and passes it to the database, the broker and the other outputs."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypedDict, TypeVar

import msgspec
from msgspec.structs import replace

from gearwarden.agent.delivery.database import Database
from gearwarden.agent.delivery.outputs import News, Output
from gearwarden.agent.delivery.publisher import Publisher
from gearwarden.agent.host import clock
from gearwarden.agent.protocol.base import Report
from gearwarden.agent.protocol.commands import new_token
from gearwarden.agent.protocol.messages import machine_topic
from gearwarden.models.events import Event

log = logging.getLogger(__name__)

# Sequence numbers are reserved in blocks, so that a trend costs the card no write.
SEQUENCE_BLOCK = 1_000_000

Numbered = TypeVar("Numbered", bound=Report | Event)


class _Heading(TypedDict):
    device: str
    time: str
    clock_synced: bool
    store: str
    sequence: int


# For a report that is made on another thread, and numbered here.
UNNUMBERED = _Heading(device="", time="", clock_synced=False, store="", sequence=0)


class Dispatcher:
    """For the main thread."""

    def __init__(self, device: str, database: Database, outputs: Sequence[Output] = ()) -> None:
        self.boot = new_token()
        self.device, self.database = device, database
        self.publisher: Publisher | None = None
        self.on_event: Callable[[Event], None] = lambda _: None
        self._outputs = outputs
        self._untold: list[Event] = []
        store, reserved = database.recall("store"), database.recall("reserved") or ""
        self._sequence = int(reserved) if reserved.isdecimal() else 0
        self.store = store if store and self._sequence and not database.damage else new_token()
        self._reserve()
        if database.failure:  # the last run may have used these numbers and failed to say so too
            self.store = new_token()
            self._reserve()

    def number(self, message: Numbered) -> Numbered:
        if self._sequence >= self._reserved:
            self._reserve()
        self._sequence += 1
        message = replace(
            message,
            device=self.device,
            time=message.time or clock.now(),
            clock_synced=clock.clock_synced(),
            store=self.store,
            sequence=self._sequence,
        )
        if getattr(message, "id", None) == "":
            return replace(message, id=f"{self.boot}-{self._sequence}")
        return message

    def add_event(self, event: Event) -> Event:
        """Nobody hears of it until `commit`."""
        event = self.number(event)
        self.database.add_event(self._sequence, self.queue(event, "event", event.alarm))
        self._untold.append(event)
        return event

    def commit(self) -> None:
        """Store the new events together with the state that they lead to, and only then tell."""
        self.database.flush()
        events, self._untold = self._untold, []
        if self.publisher:
            self.publisher.send()
        for event in events:
            with suppress(OSError):  # nobody need be reading
                print(msgspec.json.encode(event).decode(), flush=True)
            self.on_event(event)
            self.notify(event)

    def queue(self, message: Event | Report, kind: str, alarm: str = "") -> str:
        """Put a numbered message in the outbox. Returns it as JSON."""
        payload = msgspec.json.encode(message).decode()
        if self.publisher:
            topic = machine_topic(self.device, message.machine, kind)
            self.publisher.outbox.add(message.sequence or 0, kind, topic, payload, alarm)
        return payload

    def retain(self, topic: str, payload: bytes) -> None:
        if self.publisher:
            self.publisher.retain(topic, payload)

    def notify(self, message: News) -> None:
        for output in self._outputs:
            try:
                output.notify(message)
            except Exception:
                log.exception("%s failed", type(output).__name__)

    def _reserve(self) -> None:
        self._reserved = self._sequence + SEQUENCE_BLOCK
        self.database.remember("store", self.store)
        self.database.remember("reserved", str(self._reserved))
        self.database.flush()
