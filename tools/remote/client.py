"""A workstation's line to its gateways. Every method blocks, and may be called from any thread."""

import getpass
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from gearwarden.agent.protocol.commands import (
    ORDER_VERSION,
    AnyAction,
    Command,
    Deed,
    Inquire,
    Ping,
    Query,
    ReadState,
    Reply,
    SignedOrder,
    control_topic,
    kind_of,
    new_token,
)
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.messages import GATEWAY, State, Status, status_topic
from gearwarden.agent.protocol.mqtt import MqttSettings, connect_now, make_client
from gearwarden.agent.protocol.signing import sign
from gearwarden.models.errors import InputError

BROKER_SECONDS = 30.0
REPLY_SECONDS = 90.0  # a capture waits for up to a minute of signal
STATUS_SECONDS = 3.0
REPEAT_SECONDS = 10.0  # a command or its reply is lost if the device's link breaks meanwhile

T = TypeVar("T")


class RemoteError(InputError):
    """The broker or a device refused, or did not answer."""

    heading = "FAILED"


class NoAnswer(RemoteError):
    """Worth trying again."""


class FateUnknown(RemoteError):
    """The order may have been carried out, or may yet be."""

    heading = "NOT KNOWN"


class Remote:
    """`with Remote(settings, key) as remote:`. Without a key it can only listen."""

    def __init__(
        self, settings: MqttSettings, key: Ed25519PrivateKey | None, operator: str | None = None
    ) -> None:
        self._key, self._operator = key, operator
        # Some brokers need an id, and none has to take one of over 23 characters.
        self._client = client = make_client(settings, f"gw-op-{new_token()}")
        client.reconnect_delay_set(1, 5)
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
        if status.order_version < ORDER_VERSION:
            raise RemoteError(f"{device} runs an older gearwarden; upgrade it to give it orders")
        return status

    def order(
        self,
        device: str,
        machine: str,
        deed: Deed,
        *,
        id: str | None = None,
        by: str | None = None,
        note: str = "",
        setup: str | None = None,
        timeout: float = REPLY_SECONDS,
        patience: float | None = None,
        on_news: Callable[[OrderRecord], object] | None = None,
    ) -> OrderRecord:
        """Have a device act now, and return the order's fate as far as it is known.

        It lapses unless it is begun within `timeout`. Once begun, it is followed until `patience`
        (by default the same) passes with no news. An `id` is never obeyed twice.
        """
        heading = self.heading(device, machine, by, id)
        draft = Command(**heading, boot="", action=deed, note=note, setup=setup)
        record = OrderRecord(
            id=draft.id, kind=kind_of(deed), fate="waiting", by=draft.by, note=note
        )
        end, sent = time.monotonic() + timeout, False
        try:
            with self.watch(control_topic(device, "reply", record.id)) as heard:
                signed, mark = self._sign_with_deadline(draft, end)
                record, sent = replace(record, mark=mark), True
                with suppress(NoAnswer):
                    self.publish([(control_topic(device, "command"), signed)])
                while not record.settled and (left := end - time.monotonic()) > 0:
                    reply = receive(heard, Reply, min(REPEAT_SECONDS, left))
                    news = (reply and reply.order) or self._chase(draft, record, reply, end)
                    if (news := cleaned(replace(news, mark=mark))) != record:
                        record, end = news, time.monotonic() + (patience or timeout)
                        if on_news:
                            on_news(record)
        except RemoteError as error:
            if not sent and isinstance(error, NoAnswer):
                return record.became("lapsed", f"It was not sent: {error}.")
            if not sent:
                return record.became("refused", str(error))
        if not (record.settled or record.time):
            record = record.became("waiting", f"{device} has not answered")
        return record if record.settled else self.inquire(device, machine, record)

    def inquire(self, device: str, machine: str, record: OrderRecord) -> OrderRecord:
        """The device's own word on a command. Without an answer, `record` as it is."""
        inquiry = Inquire(record.id, record.kind, record.by, record.mark)
        with suppress(RemoteError):
            news = self.query(device, machine, inquiry, timeout=REPEAT_SECONDS).order
            return cleaned(replace(news, mark=record.mark)) if news else record
        return record

    def command(
        self,
        device: str,
        machine: str,
        action: AnyAction,
        *,
        id: str | None = None,
        by: str | None = None,
        note: str = "",
        setup: str | None = None,
        timeout: float = REPLY_SECONDS,
    ) -> Reply:
        """As `order` or `query`, but anything short of "done" raises RemoteError."""
        if not isinstance(action, Deed):
            return self.query(device, machine, action, by=by, timeout=timeout)
        record = self.order(
            device, machine, action, id=id, by=by, note=note, setup=setup, timeout=timeout
        )
        require_done(device, record)
        files = [{"name": record.file, "size": record.file_size}] if record.file else []
        try:
            reply = msgspec.convert({"ok": True, "files": files}, Reply)
        except msgspec.ValidationError as error:
            raise RemoteError(f"{device} names a file that it cannot have") from error
        return replace(reply, message=record.message, order=record)

    def query(
        self,
        device: str,
        machine: str,
        query: Query,
        *,
        by: str | None = None,
        timeout: float = REPLY_SECONDS,
        status: Status | None = None,
    ) -> Reply:
        """Asked again while there is no answer. A `status` of a moment ago saves fetching it."""
        end = time.monotonic() + timeout
        status, token = status or self._online(device, machine), new_token()
        with self.watch(control_topic(device, "reply", token)) as heard:
            while True:
                heading = self.heading(device, machine, by, token)
                command = Command(**heading, boot=status.boot, action=query)
                self.publish([(control_topic(device, "command"), self.sign(command))])
                reply = receive(heard, Reply, min(REPEAT_SECONDS, end - time.monotonic()))
                if reply and reply.ok:
                    return reply
                earlier, status = status, self._online(device, machine)
                if reply and status.boot == earlier.boot:
                    raise RemoteError(f"{device} refused: {printable(reply.message)}")
                if time.monotonic() >= end:
                    raise NoAnswer(f"{device} did not answer within {timeout:.0f} s")

    def state(self, device: str, machine: str) -> State:
        """At this moment, where the retained one may be minutes old."""
        state = self.query(device, machine, ReadState()).state
        if state is None:
            raise RemoteError(f"{device} has no state for {machine!r} yet")
        return state

    def _sign_with_deadline(self, draft: Command, end: float) -> tuple[bytes, str]:
        """Also the mark of the device's log. `end` is on this computer's monotonic clock."""
        device, machine = draft.device, draft.machine
        self.sign(draft)  # what no device would take is refused before any is asked
        pong = self.query(device, machine, Ping(), timeout=end - time.monotonic())
        # The answer took time to come, so the deadline falls no later than `end`.
        deadline = pong.uptime_seconds + end - time.monotonic()
        serial = self.heading(device, machine, draft.by)["serial"]
        return self.sign(
            replace(draft, serial=serial, boot=pong.boot, deadline=deadline)
        ), pong.mark

    def _chase(
        self, draft: Command, record: OrderRecord, reply: Reply | None, end: float
    ) -> OrderRecord:
        """With no news of a command, send it again, or ask after it if the device has it."""
        device, machine = draft.device, draft.machine
        if record.time:
            return self.inquire(device, machine, record)
        if reply and (news := self.inquire(device, machine, record)).settled:
            # It was turned away unread, for instance because the agent had just restarted.
            return news.became("refused", reply.message) if news.fate == "lapsed" else news
        if time.monotonic() < end:
            with suppress(NoAnswer):
                signed, _ = self._sign_with_deadline(draft, end)
                self.publish([(control_topic(device, "command"), signed)])
        return record

    def _online(self, device: str, machine: str) -> Status:
        status = self.target(device, machine)
        if not status.online:
            raise NoAnswer(f"{device} is offline")
        return status

    def heading(
        self, device: str, machine: str, by: str | None, id: str | None = None
    ) -> dict[str, Any]:
        """The fields that every order has."""
        return {
            "id": id or new_token(),
            "serial": time.time_ns() // 1000,
            "device": device,
            "machine": machine,
            "by": by or self._operator or getpass.getuser(),
        }

    def sign(self, order: SignedOrder) -> bytes:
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


def require_done(device: str, order: OrderRecord) -> OrderRecord:
    match order.fate:
        case "done":
            return order
        case "waiting" if order.time:
            raise FateUnknown(f"{device} is still at it: {order.message}")
        case "waiting":
            raise FateUnknown(
                f"{order.message}, so it is not known whether this was done. It can no longer "
                "begin. `gearwarden watch` or the console shows its fate once the device is back"
            )
        case "lapsed":
            raise NoAnswer(f"the order has lapsed, and will not be carried out. {order.message}")
    raise RemoteError(f"{device} refused: {order.message}" if order.time else order.message)


def cleaned(order: OrderRecord) -> OrderRecord:
    return replace(order, message=printable(order.message), by=printable(order.by))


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
