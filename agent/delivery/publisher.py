"""Hands the broker a few messages at a time, and believes only its acknowledgements."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from gearwarden.agent.delivery.database import Database
from gearwarden.agent.delivery.echoes import Echoes
from gearwarden.agent.delivery.outbox import Letter, Outbox
from gearwarden.agent.protocol.messages import MAX_PAYLOAD_BYTES, machine_topic
from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.models.events import Event

MOST_IN_FLIGHT = 10
PACKET_OVERHEAD_BYTES = 16
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 2.0, 600.0
# Some brokers answer a message that they dislike by hanging up.
BREAKS_BEFORE_BLAME = 3


class Flight(NamedTuple):
    topic: str
    letter: Letter | None  # None for a retained message
    sent: float


class Publisher:
    """For the agent's main thread."""

    def __init__(
        self,
        settings: MqttSettings,
        outbox: Outbox,
        database: Database,
        will: Callable[[], bytes],
        on_connect: Callable[[], None],
    ) -> None:
        self.will = will
        self.refusals: dict[str, str] = {}  # the broker's reason, for each topic that it refuses
        self._settings, self.outbox, self._database = settings, outbox, database
        self._on_connect = on_connect
        self.was_answered = False  # on the latest connection
        self.echoes: Echoes | None = None
        if settings.protocol == "3.1.1":
            self.echoes = Echoes(database, self._accepted, self._swallowed)
        self._on_removed: dict[str, Callable[[], None]] = {}
        self._client: Client | None = None
        self._flights: dict[int, Flight] = {}
        self._retained: dict[str, bytes] = {}  # only the latest matters, so these skip the outbox
        self._unsent: dict[str, None] = {}
        self._retained_breaks: dict[str, int] = {}
        self._suspects: list[Letter] = []
        self._singly = 0  # after a break, so many go one at a time, to show which is to blame
        self._most_in_flight, self._most_bytes = MOST_IN_FLIGHT, MAX_PAYLOAD_BYTES
        self._next_turn = self._retry_at = 0.0
        self._retry_seconds = FIRST_RETRY_SECONDS

    @property
    def busy(self) -> bool:
        """Whether anything is in flight, or about to be."""
        unproven = self.echoes and self.echoes.busy
        waiting = self._flights or self._unsent or self.outbox.waiting() or unproven
        return bool(self._client and waiting)

    def retain(self, topic: str, payload: bytes) -> None:
        self._retained[topic] = payload
        self._unsent.pop(topic, None)  # they go in the order of their last change
        self._unsent[topic] = None

    def remove_retained(self, topic: str, on_removed: Callable[[], None]) -> None:
        self._on_removed[topic] = on_removed
        self.retain(topic, b"")

    def heard_event(self, sequence: int) -> None:
        flying = (flight.letter.sequence for flight in self._flights.values() if flight.letter)
        if self.echoes:
            self.echoes.heard_event(sequence, in_flight=sequence in flying)

    def heard_status(self) -> None:
        for sequence, payload in self.echoes.heard_status() if self.echoes else ():
            event = msgspec.json.decode(payload, type=Event)
            if not self.outbox.holds_event(sequence):
                topic = machine_topic(event.device or "", event.machine, "event")
                self.outbox.add(sequence, "event", topic, payload, event.alarm)

    def connected(self, client: Client, limits: Any) -> None:
        self._client, self.was_answered = client, False
        if self.echoes:
            self.echoes.connected()
        self._most_in_flight = min(MOST_IN_FLIGHT, getattr(limits, "ReceiveMaximum", 65_535))
        self._most_bytes = min(MAX_PAYLOAD_BYTES, getattr(limits, "MaximumPacketSize", 1 << 28))
        self._unsent = dict.fromkeys(self._retained)
        self.outbox.rewind()
        self._on_connect()
        for letter in self._suspects:
            self._refused(letter.topic, letter, "it hangs up on this message")
        for topic, breaks in self._retained_breaks.items():
            if breaks >= BREAKS_BEFORE_BLAME:
                self._unsent.pop(topic, None)
                self._refused(topic, None, "it hangs up on this message")

    def disconnected(self, client: Client) -> None:
        if client is not self._client:
            return
        if self._flights:
            self._singly = len(self._flights) + len(self._retained) + MOST_IN_FLIGHT
        if len(self._flights) == 1:
            (first,) = self._flights.values()
            if letter := first.letter:
                letter.breaks += 1
                if letter.breaks >= BREAKS_BEFORE_BLAME and letter not in self._suspects:
                    self._suspects.append(letter)
            else:
                self._retained_breaks[first.topic] = self._retained_breaks.get(first.topic, 0) + 1
        self._client = None
        self._flights.clear()

    def answered(self, client: Client, mid: int, code: ReasonCode) -> None:
        if client is not self._client or mid not in self._flights:
            return
        topic, letter, _ = self._flights.pop(mid)
        self._singly = max(0, self._singly - 1)
        self.was_answered = True
        if code.is_failure:
            self._refused(topic, letter, str(code))
        elif letter and letter.kind == "event" and self.echoes:
            self.echoes.acknowledged(letter, time.monotonic())
        elif letter:
            self._accepted(letter)
        else:
            self.refusals.pop(topic, None)
            self._retained_breaks.pop(topic, None)
            if on_removed := self._on_removed.pop(topic, None):
                on_removed()
                if not (self._retained[topic] or topic in self._unsent):
                    del self._retained[topic]

    def send(self) -> float | None:
        """Send what may go now. Returns the seconds until drain_rate allows more, if more waits."""
        if not self._client:
            return None
        now = time.monotonic()
        if self.echoes:
            self.echoes.tick(now)
        self._retry_if_due(now)
        oldest = next(iter(self._flights.values()), None)
        if oldest and now - oldest.sent > 2 * self._settings.keepalive:
            self._client.disconnect()  # it answers pings but not this; start afresh
        while len(self._flights) < (1 if self._singly else self._most_in_flight):
            if letter := self.outbox.take(urgent_only=True):
                self._send_letter(letter, now)
            elif self._unsent:
                topic = next(iter(self._unsent))
                del self._unsent[topic]
                self._publish(topic, self._retained[topic], None, now)
            elif now < self._next_turn:
                return self._next_turn - now if self.outbox.waiting() else None
            elif letter := self.outbox.take():
                # A short burst is allowed, so that a late wake-up does not slow the drain.
                self._next_turn = max(self._next_turn, now - 0.1) + 1 / self._settings.drain_rate
                self._send_letter(letter, now)
            else:
                break
        return None

    def _retry_if_due(self, now: float) -> None:
        if not (self.refusals or self.outbox.refused):
            self._retry_seconds = FIRST_RETRY_SECONDS
            self._retry_at = now + FIRST_RETRY_SECONDS
        elif now >= self._retry_at:
            self.outbox.retry()
            self._unsent.update(dict.fromkeys(self.refusals.keys() & self._retained.keys()))
            self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)
            self._retry_at = now + self._retry_seconds

    def _send_letter(self, letter: Letter, now: float) -> None:
        payload = self._database.payload(letter.sequence)
        if payload is not None:
            self._publish(letter.topic, payload.encode(), letter, now)
        elif self._database.failure:
            self.outbox.refuse(letter)
        else:
            self.outbox.drop(letter)

    def _publish(self, topic: str, payload: bytes, letter: Letter | None, now: float) -> None:
        assert self._client
        if len(payload) + len(topic.encode()) + PACKET_OVERHEAD_BYTES > self._most_bytes:
            self._refused(topic, letter, f"it takes no message over {self._most_bytes:,} bytes")
            return
        sent = self._client.publish(topic, payload, qos=1, retain=letter is None)
        self._flights[sent.mid] = Flight(topic, letter, now)

    def _accepted(self, letter: Letter) -> None:
        self.refusals.pop(letter.topic, None)
        self.outbox.accept(letter)
        if letter in self._suspects:
            self._suspects.remove(letter)

    def _swallowed(self, letter: Letter) -> None:
        self._refused(letter.topic, letter, "it acknowledges them, but passes nothing on")

    def _refused(self, topic: str, letter: Letter | None, reason: str) -> None:
        self.refusals[topic] = reason
        if letter:
            self.outbox.refuse(letter)
