"""A workstation's line to its gateways. Every method blocks, and may be called from any thread."""

import getpass
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from gearwarden.agent.protocol.commands import (
    AnyAction,
    Command,
    Order,
    Reply,
    control_topic,
    new_token,
)
from gearwarden.agent.protocol.messages import GATEWAY, Status, status_topic
from gearwarden.agent.protocol.mqtt import MqttSettings, connect_now, make_client
from gearwarden.agent.protocol.signing import sign
from gearwarden.models.errors import InputError

BROKER_SECONDS = 30.0
REPLY_SECONDS = 90.0  # a capture waits for up to a minute of signal
STATUS_SECONDS = 3.0

T = TypeVar("T")


class RemoteError(InputError):
    """The broker or a device refused, or did not answer."""


class NoAnswer(RemoteError):
    """Worth trying again."""


class Remote:
    """`with Remote(settings, key) as remote:`. Without a key it can only listen."""

    def __init__(
        self, settings: MqttSettings, key: Ed25519PrivateKey | None, operator: str | None = None
    ) -> None:
        self._key, self._operator = key, operator
        self._client = client = make_client(settings)
        self._changed = threading.Condition()
        self._verdict: ReasonCode | None = None
        self._acks: dict[int, ReasonCode] = {}
        self._watchers: dict[str, list[SimpleQueue[bytes]]] = {}
        self._subscribing = threading.Lock()
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_publish = lambda _client, _data, mid, code, _more: self._on_ack(mid, code)
        client.on_subscribe = lambda _client, _data, mid, codes, _more: self._on_ack(mid, codes[0])
        client.on_disconnect = lambda _client, _data, _flags, code, _more: self._on_verdict(code)

    def __enter__(self) -> Self:
        connect_now(self._client)
        self._client.loop_start()
        with self._changed:
            self._changed.wait_for(lambda: self._verdict is not None, BROKER_SECONDS)
        if self._verdict is None or self._verdict.is_failure:
            verdict = self._verdict or "no answer"
            self.close()
            where = f"{self._client.host}:{self._client.port}"
            raise RemoteError(f"the broker at {where} did not accept the connection: {verdict}")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def status(self, device: str) -> Status:
        status = self.latest(status_topic(device), Status)
        if status is None:
            raise RemoteError(
                f"{device} has not reported to this broker; `gearwarden status` lists the devices"
            )
        return status

    def target(self, device: str, machine: str) -> Status:
        """The status of a device that has this machine and takes orders."""
        status = self.status(device)
        if machine not in (*status.machines, GATEWAY):
            known = ", ".join(map(repr, status.machines))
            raise RemoteError(f"{device} has no machine {machine!r}, only {known}")
        if not status.remote:
            raise RemoteError(f"{device}: remote changes are off: it has no trusted_keys")
        return status

    def command(
        self,
        device: str,
        machine: str,
        action: AnyAction,
        *,
        by: str | None = None,
        note: str = "",
        timeout: float = REPLY_SECONDS,
        status: Status | None = None,
    ) -> Reply:
        """Have a device act now. A `status` fetched a moment ago saves fetching it again."""
        status = status or self.target(device, machine)
        if not status.online:
            raise NoAnswer(f"{device} is offline")
        heading = self.heading(device, machine, by)
        command = Command(**heading, boot=status.boot, action=action, note=note)
        with self.watch(control_topic(device, "reply", command.id)) as heard:
            self.publish([(control_topic(device, "command"), self.sign(command))])
            reply = receive(heard, Reply, timeout)
        if reply is None:
            raise NoAnswer(f"{device} did not answer within {timeout:.0f} s")
        if not reply.ok:
            raise RemoteError(f"{device} refused: {printable(reply.message)}")
        return msgspec.structs.replace(reply, message=printable(reply.message))

    def heading(self, device: str, machine: str, by: str | None) -> dict[str, Any]:
        """The fields that every order has."""
        return {
            "id": new_token(),
            "serial": time.time_ns() // 1000,
            "device": device,
            "machine": machine,
            "by": by or self._operator or getpass.getuser(),
        }

    def sign(self, order: Order) -> bytes:
        if self._key is None:
            raise RemoteError("this needs a signing key")
        try:
            msgspec.json.decode(msgspec.json.encode(order), type=type(order))
        except msgspec.ValidationError as error:
            raise RemoteError(f"no device would take this order: {error}") from error
        return sign(order, self._key)

    def publish(self, messages: Iterable[tuple[str, bytes]], retain: bool = False) -> None:
        """Returns once the broker has accepted every one."""
        sent = [
            (topic, self._client.publish(topic, payload, qos=1, retain=retain).mid)
            for topic, payload in messages
        ]
        for topic, mid in sent:
            self._await_ack(mid, topic)

    def latest(self, topic: str, shape: type[T]) -> T | None:
        """What is retained there, or arrives in a moment from a device that is just connecting."""
        with self.watch(topic) as heard:
            if message := receive(heard, shape, STATUS_SECONDS):
                return message
            self._subscribe(topic)  # a slow link must not pass for an empty topic
            return receive(heard, shape, 0)

    def retained(self, topic: str) -> bytes | None:
        with self.watch(topic) as heard:
            # Retained messages follow one acknowledgement and come before the next.
            self._subscribe(topic)
            return None if heard.empty() else heard.get()

    @contextmanager
    def watch(self, topic: str) -> Iterator[SimpleQueue[bytes]]:
        """The payloads on one topic, starting with any that is retained."""
        heard: SimpleQueue[bytes] = SimpleQueue()
        with self._subscribing:
            self._watchers[topic] = [*self._watchers.get(topic, []), heard]
        try:
            self._subscribe(topic)
            yield heard
        finally:
            with self._subscribing:
                self._watchers[topic] = [q for q in self._watchers[topic] if q is not heard]
                if not self._watchers[topic]:
                    del self._watchers[topic]
                    self._client.unsubscribe(topic)

    def _subscribe(self, topic: str) -> None:
        _, mid = self._client.subscribe(topic, qos=1)
        if mid is None:
            raise NoAnswer("the connection to the broker is down")
        self._await_ack(mid, topic)

    def _await_ack(self, mid: int, topic: str) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: mid in self._acks, BROKER_SECONDS):
                raise NoAnswer(f"the broker did not answer within {BROKER_SECONDS:.0f} s")
            code = self._acks.pop(mid)
        if code.is_failure:
            raise RemoteError(f"the broker refused {topic}: {code}")

    def _on_connect(
        self, client: Client, _data: Any, _flags: Any, code: ReasonCode, _: Any
    ) -> None:
        for topic in list(self._watchers):
            client.subscribe(topic, qos=1)
        self._on_verdict(code)

    def _on_verdict(self, code: ReasonCode) -> None:
        with self._changed:
            if self._verdict is None:
                self._verdict = code
            self._changed.notify_all()

    def _on_ack(self, mid: int, code: ReasonCode) -> None:
        with self._changed:
            self._acks[mid] = code
            self._changed.notify_all()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        for heard in self._watchers.get(message.topic, []):
            heard.put(bytes(message.payload))


def receive(heard: SimpleQueue[bytes], shape: type[T], timeout: float) -> T | None:
    """The next message of this shape, passing over any that is malformed."""
    end = time.monotonic() + timeout
    while True:
        try:
            payload = heard.get(timeout=max(0.0, end - time.monotonic()))
            return msgspec.json.decode(payload, type=shape)
        except Empty:
            return None
        except (ValueError, RecursionError):
            continue


def printable(text: str) -> str:
    """A device's words, with nothing in them that a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in text)
