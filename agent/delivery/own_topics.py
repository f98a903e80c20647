"""What a gateway learns from hearing its own topics, where the broker's rules allow that."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from paho.mqtt.client import Client

from gearwarden.agent.delivery.reporter import DUPLICATE_NAME, Reporter
from gearwarden.agent.protocol.messages import (
    ROOT,
    State,
    Status,
    machine_topic,
    parse_topic,
    status_topic,
)
from gearwarden.models.events import Condition, Event

REMEMBERED_BOOTS = 20
DUPLICATE_SECONDS = 900.0
# Some brokers answer a forbidden subscription by hanging up.
BREAKS_BEFORE_GOING_WITHOUT = 3


class OwnTopics:
    """`connected` is for the network thread, and `received` for the main thread."""

    def __init__(
        self, reporter: Reporter, fresh: list[str], on_last_state: Callable[[State], None]
    ) -> None:
        """`on_last_state` gets the first State that is heard of each `fresh` machine."""
        self._reporter, self._on_last_state = reporter, on_last_state
        self._dispatcher = dispatcher = reporter.dispatcher
        self._unchecked = {machine_topic(dispatcher.device, name, "state") for name in fresh}
        self._client: Client | None = None
        self._heard_itself = False
        self._tries = 0
        earlier = (dispatcher.database.recall("boots") or "").split()
        self._boots = [*earlier[-REMEMBERED_BOOTS:], dispatcher.boot]
        dispatcher.database.remember("boots", " ".join(self._boots))
        dispatcher.database.flush()

    def connected(self, client: Client) -> None:
        publisher, device = self._dispatcher.publisher, self._dispatcher.device
        assert publisher
        self._client = client
        self._tries = 1 if publisher.was_answered else self._tries + 1
        if self._tries % (BREAKS_BEFORE_GOING_WITHOUT + 1) == 0:
            return
        events = [f"{ROOT}/{device}/+/event"] if publisher.echoes else []
        for topic in [status_topic(device), *events, *list(self._unchecked)]:
            client.subscribe(topic, 1)

    def received(self, topic: str, payload: bytes) -> None:
        address, publisher = parse_topic(topic), self._dispatcher.publisher
        assert publisher
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            match address and address.kind:
                case "status":
                    self._heard_status(msgspec.json.decode(payload, type=Status))
                case "event":
                    event = msgspec.json.decode(payload, type=Event)
                    publisher.heard_event(event.sequence or 0)
                case "state" if address and topic in self._unchecked and self._client:
                    self._unchecked.remove(topic)
                    self._client.unsubscribe(topic)
                    state = msgspec.json.decode(payload, type=State)
                    self._on_last_state(replace(state, machine=address.machine))

    def _heard_status(self, status: Status) -> None:
        if status.boot == self._dispatcher.boot:
            self._heard_itself = True
            if status.online and self._dispatcher.publisher and self._client:
                self._dispatcher.publisher.heard_status()
                # A namesake has our client id, so it can only show by ending this connection.
                self._client.unsubscribe(status_topic(self._dispatcher.device))
        elif self._heard_itself and status.boot not in self._boots:
            # Before ours, it could be the last word of a gateway that this one replaces.
            words = (
                f"Another gateway also reports as {self._dispatcher.device}, so each hides the "
                "other's state. Give each its own `device` in its agent file."
            )
            notices = self._reporter.notices
            notices.give(DUPLICATE_NAME, Condition("warning", words), DUPLICATE_SECONDS)
