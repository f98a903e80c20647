"""One subscription to the fleet's messages, handed over in batches."""

import logging
import queue
import secrets
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from paho.mqtt.client import Client, MQTTMessage

from gearwarden.agent.protocol.messages import ROOT, fleet_filter
from gearwarden.agent.protocol.mqtt import MqttSettings, connect_now, make_client
from gearwarden.models.errors import InputError

log = logging.getLogger(__name__)

BATCH = 100
SESSION_SECONDS = 14 * 86400
MOST_WAITING_BYTES = 50_000_000
# Within what hosted brokers allow.
TOPICS_AT_ONCE, TOPICS_A_PACKET = 40, 8
ANSWER_SECONDS = 60
READ_AHEAD_SECONDS, LULL_SECONDS = 0.2, 0.002
QUIET_SECONDS = 0.3  # some brokers send retained messages after their answers
UNANSWERED = "it hung up without answering, and may want mqtts:// or a client certificate"


class Delivery(Struct, gc=False):
    """What we need of paho's message, which is made of dozens of objects.

    With a backlog of those waiting, the garbage collector would stop every thread again and again.
    """

    topic: str
    payload: bytes
    retain: bool = False
    mid: int = 0
    qos: int = 0
    connection: int = 0


class Subscription:
    """With a `session` name, the broker keeps whatever we have not yet acknowledged.

    Up to `lookahead` messages are read before they are taken. One that `is_pressing` and has a
    queue before it is also given at once by `take_pressing`.
    """

    def __init__(
        self,
        settings: MqttSettings,
        kinds: Iterable[str],
        session: str = "",
        lookahead: int = 2 * BATCH,
        is_pressing: Callable[[Delivery], bool] | None = None,
    ) -> None:
        self.has_been_down = False
        self.subscribed_at: float | None = None  # monotonic
        self.connections = 0
        self.problem = "not connected yet"
        self._filters = [(fleet_filter(kind), 1) for kind in kinds]
        self._answered = threading.Event()
        self._last_echo = 0  # the id of the last packet whose unsubscription was answered
        self._closing = False
        self._lasting = bool(session)
        self._if_closed = UNANSWERED  # what it means if the connection ends now
        self._inbox: queue.Queue[Delivery] = queue.Queue(2 * lookahead)
        self._bytes_in = self._bytes_out = 0
        self._is_pressing = is_pressing
        self._pressing: deque[Delivery] = deque()
        self._hurry = threading.Event()
        self._client = client = make_client(
            settings,
            session or f"gearwarden{secrets.token_hex(6)}",  # some brokers refuse an empty id
            session_seconds=SESSION_SECONDS if session else 0,
            receive_maximum=lookahead,
            manual_ack=True,
        )
        client.reconnect_delay_set(1, 5)
        client.on_connect = self._connected
        # paho calls this while it handles the error, which it does not pass on.
        client.on_connect_fail = lambda *_: self._down(f"cannot reach it: {sys.exception()}")
        client.on_pre_connect = self._calling
        client.on_disconnect = self._disconnected
        client.on_subscribe = self._subscribed
        client.on_unsubscribe = self._unsubscribed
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
        if self._is_pressing:
            self._let_reader_catch_up()
        batch = []
        with suppress(queue.Empty):
            batch.append(self._inbox.get(timeout=timeout))
            while len(batch) < BATCH:
                batch.append(self._inbox.get_nowait())
        self._bytes_out += sum(len(message.payload) for message in batch)
        return batch

    def take_pressing(self) -> list[Delivery]:
        return [self._pressing.popleft() for _ in range(min(len(self._pressing), BATCH))]

    def fetch(self, topics: Sequence[str]) -> Iterator[list[Delivery]]:
        """What is retained on these topics, in a few subscriptions at a time."""
        for first in range(0, len(topics), TOPICS_AT_ONCE):
            some = topics[first : first + TOPICS_AT_ONCE]
            packets = [some[i : i + TOPICS_A_PACKET] for i in range(0, len(some), TOPICS_A_PACKET)]
            for packet in packets:
                self._client.subscribe([(topic, 1) for topic in packet])
            yield list(self.catch_up())
            for packet in packets:
                self._client.unsubscribe(list(packet))

    def catch_up(self) -> Iterator[Delivery]:
        """Every message, until a whole round trip to the broker brings no retained one."""
        more = True
        while more:
            more, drained, asked = False, False, time.monotonic()
            _, echo = self._client.unsubscribe(ROOT)  # changes nothing, but is answered in its turn
            while not drained:
                waited, echoed = time.monotonic() - asked, self._last_echo == echo
                batch = self.take(0.05)
                if self.problem or not (echoed or batch or waited < ANSWER_SECONDS):
                    raise self._failure()
                self.acknowledge(batch)
                yield from batch
                more |= any(message.retain for message in batch)
                drained = echoed and len(batch) < BATCH and (more or waited > QUIET_SECONDS)

    def acknowledge(self, batch: list[Delivery]) -> None:
        for message in batch:
            # On a new connection the same number may mean another message.
            if message.connection == self.connections:
                self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        self._closing = True
        self._client.disconnect()
        self._client.loop_stop()

    def _let_reader_catch_up(self) -> None:
        """A pressing message may be still unread, and storing would slow the reader to half."""
        end, read = time.monotonic() + READ_AHEAD_SECONDS, None
        while self._inbox.qsize() >= BATCH and read != self._bytes_in and time.monotonic() < end:
            read = self._bytes_in
            if self._pressing or self._hurry.wait(LULL_SECONDS):
                break
        self._hurry.clear()

    def _calling(self, *_: Any) -> None:
        self._if_closed = UNANSWERED

    def _connected(self, client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._if_closed = f"it refused the connection: {reason}"
            self._down(self._if_closed)
            return
        self._if_closed = "the connection broke"
        self.connections += 1
        if self._filters:
            client.subscribe(self._filters)
        else:
            self._up()

    def _subscribed(self, _client: Client, _data: Any, _mid: int, reasons: Any, _more: Any) -> None:
        if refused := [reason for reason in reasons if reason.is_failure]:
            self._down(f"it refused the subscription: {refused[0]}")
        else:
            self._up()

    def _unsubscribed(self, _client: Client, _data: Any, mid: int, *_: Any) -> None:
        self._last_echo = mid

    def _up(self) -> None:
        self.subscribed_at, self.problem = time.monotonic(), ""
        self._answered.set()

    def _disconnected(self, *_: Any) -> None:
        if not self._closing:
            self._down(self._if_closed)

    def _down(self, problem: str) -> None:
        if problem != self.problem and (self.connections or self._lasting):
            log.warning("the broker at %s: %s", self._address(), problem)
        self.subscribed_at, self.problem, self.has_been_down = None, problem, True
        self._answered.set()

    def _received(self, _client: Client, _data: Any, sent: MQTTMessage) -> None:
        try:
            topic = sent.topic
        except UnicodeDecodeError:  # still to be counted and acknowledged
            topic = ""
        payload = bytes(sent.payload)
        message = Delivery(topic, payload, sent.retain, sent.mid, sent.qos, self.connections)
        if self._is_pressing and self._is_pressing(message):
            if self._inbox.qsize() >= BATCH:
                self._pressing.append(message)
            self._hurry.set()
        # Waiting here stops us reading, which leaves the rest queued at the broker.
        while self._bytes_in - self._bytes_out > MOST_WAITING_BYTES and not self._closing:
            time.sleep(0.05)
        self._bytes_in += len(message.payload)
        while not self._closing:
            with suppress(queue.Full):
                return self._inbox.put(message, timeout=0.2)

    def _failure(self) -> InputError:
        return InputError(f"the broker at {self._address()}: {self.problem or 'no answer'}")

    def _address(self) -> str:
        return f"{self._client.host}:{self._client.port}"
