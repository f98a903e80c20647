"""One subscription to the fleet's messages, handed over in batches."""

import logging
import queue
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage

from gearwarden.agent.protocol.messages import ROOT, fleet_filter
from gearwarden.agent.protocol.mqtt import MqttSettings, connect_now, make_client
from gearwarden.models.errors import InputError

log = logging.getLogger(__name__)

BATCH = 100
SESSION_SECONDS = 14 * 86400
ANSWER_SECONDS = 60
QUIET_SECONDS = 0.3  # some brokers send retained messages after their answers
UNANSWERED = "it hung up without answering, and may want mqtts:// or a client certificate"


class Delivery(NamedTuple):
    message: MQTTMessage
    connection: int


class Subscription:
    """With a `session` name, the broker keeps whatever we have not yet acknowledged."""

    def __init__(self, settings: MqttSettings, kinds: Iterable[str], session: str = "") -> None:
        self.subscribed_at: float | None = None  # monotonic
        self.connections = 0
        self.problem = "not connected yet"
        self._filters = [(fleet_filter(kind), 1) for kind in kinds]
        self._answered = threading.Event()
        self._echoed = threading.Event()
        self._closing = False
        self._lasting = bool(session)
        self._if_closed = UNANSWERED  # what it means if the connection ends now
        self._inbox: queue.Queue[Delivery] = queue.Queue(4 * BATCH)
        self._client = client = make_client(
            settings,
            session,
            session_seconds=SESSION_SECONDS if session else 0,
            receive_maximum=2 * BATCH,
            manual_ack=True,
        )
        client.reconnect_delay_set(1, 5)
        client.on_connect = self._connected
        # paho calls this while it handles the error, which it does not pass on.
        client.on_connect_fail = lambda *_: self._down(f"cannot reach it: {sys.exception()}")
        client.on_pre_connect = self._calling
        client.on_disconnect = self._disconnected
        client.on_subscribe = self._subscribed
        client.on_unsubscribe = lambda *_: self._echoed.set()
        client.on_message = self._received

    def start(self) -> None:
        """Connect in the background, and keep trying."""
        self._client.loop_start()

    def start_now(self) -> None:
        """Return once subscribed, or say why not."""
        connect_now(self._client)
        self.start()
        self._answered.wait(ANSWER_SECONDS)
        if self.subscribed_at is None:
            self.close()
            raise self._failure()

    def take(self, timeout: float) -> list[Delivery]:
        batch = []
        with suppress(queue.Empty):
            batch.append(self._inbox.get(timeout=timeout))
            while len(batch) < BATCH:
                batch.append(self._inbox.get_nowait())
        return batch

    def catch_up(self) -> Iterator[MQTTMessage]:
        """Every message, until a whole round trip to the broker brings no retained one."""
        more = True
        while more:
            more, drained, asked = False, False, time.monotonic()
            self._echoed.clear()
            self._client.unsubscribe(ROOT)  # changes nothing, but is answered in its turn
            while not drained:
                waited, echoed = time.monotonic() - asked, self._echoed.is_set()
                batch = self.take(0.05)
                if self.problem or not (echoed or batch or waited < ANSWER_SECONDS):
                    raise self._failure()
                self.acknowledge(batch)
                yield from (message for message, _ in batch)
                more |= any(message.retain for message, _ in batch)
                drained = echoed and len(batch) < BATCH and (more or waited > QUIET_SECONDS)

    def acknowledge(self, batch: list[Delivery]) -> None:
        for message, connection in batch:
            # On a new connection the same number may mean another message.
            if connection == self.connections:
                self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        self._closing = True
        self._client.disconnect()
        self._client.loop_stop()

    def _calling(self, *_: Any) -> None:
        self._if_closed = UNANSWERED

    def _connected(self, client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._if_closed = f"it refused the connection: {reason}"
            self._down(self._if_closed)
            return
        self._if_closed = "the connection broke"
        self.connections += 1
        client.subscribe(self._filters)

    def _subscribed(self, _client: Client, _data: Any, _mid: int, reasons: Any, _more: Any) -> None:
        if refused := [reason for reason in reasons if reason.is_failure]:
            self._down(f"it refused the subscription: {refused[0]}")
            return
        self.subscribed_at, self.problem = time.monotonic(), ""
        self._answered.set()

    def _disconnected(self, *_: Any) -> None:
        if not self._closing:
            self._down(self._if_closed)

    def _down(self, problem: str) -> None:
        if problem != self.problem and (self.connections or self._lasting):
            log.warning("the broker at %s: %s", self._address(), problem)
        self.subscribed_at, self.problem = None, problem
        self._answered.set()

    def _received(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        # Waiting here stops us reading, which leaves the rest queued at the broker.
        while not self._closing:
            with suppress(queue.Full):
                return self._inbox.put(Delivery(message, self.connections), timeout=0.2)

    def _failure(self) -> InputError:
        return InputError(f"the broker at {self._address()}: {self.problem or 'no answer'}")

    def _address(self) -> str:
        return f"{self._client.host}:{self._client.port}"
