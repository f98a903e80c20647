"""Sparkplug B beside the JSON topics, on a connection of its own, since each needs a will."""

import logging
import queue
import random
import threading
import time
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from gearwarden.agent.delivery.outputs import News
from gearwarden.agent.delivery.uplink import FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS, STEADY_SECONDS
from gearwarden.agent.protocol.mqtt import MqttSettings, connect_now, make_client
from gearwarden.agent.sparkplug.node import NAMESPACE, EdgeNode, Packet
from gearwarden.agent.sparkplug.payload import asks_for_rebirth
from gearwarden.agent.sparkplug.settings import SparkplugSettings
from gearwarden.models.errors import InputError

log = logging.getLogger(__name__)

MAX_WAITING = 10_000
REBIRTH_PAUSE_SECONDS = 1.0  # however often hosts ask
GOODBYE_SECONDS = 2.0


class _HostState(msgspec.Struct):
    online: bool
    timestamp: float


class _Session:
    """What one connection has heard. Its callbacks run on paho's thread."""

    def __init__(self, commands: str, host: str | None, host_time: float, wake: threading.Event):
        self._commands, self._host, self._wake = commands, host, wake
        self.host_time = host_time
        self.host_online = host is None
        self.subscribed = False
        self.birth_wanted = True
        self.ending: str | None = None

    def attach(self, client: Client) -> None:
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = lambda *_: self._end("lost the broker")

    def _end(self, reason: str) -> None:
        self.ending = self.ending or reason
        self._wake.set()

    def _on_connect(
        self, client: Client, _data: Any, _flags: Any, code: ReasonCode, _: Any
    ) -> None:
        if code.is_failure:
            self._end(f"the broker refused: {code}")
        else:
            client.subscribe([(topic, 1) for topic in (self._commands, self._host) if topic])

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, codes: list[ReasonCode], _: Any
    ) -> None:
        if any(code.is_failure for code in codes):
            self._end("the broker refused the subscription to commands or to the host's state")
        self.subscribed = True
        self._wake.set()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        if message.topic == self._commands:
            if not message.retain and asks_for_rebirth(bytes(message.payload)):
                self.birth_wanted = True
        else:
            try:
                state = msgspec.json.decode(message.payload, type=_HostState)
            except (msgspec.DecodeError, RecursionError, UnicodeError):
                return
            if state.timestamp < self.host_time:  # the will of the host's earlier session
                return
            if self.host_online and not state.online:
                self._end("the primary host went offline")
            self.host_online, self.host_time = state.online, state.timestamp
        self._wake.set()


class SparkplugOutput:
    def __init__(self, settings: SparkplugSettings, mqtt: MqttSettings, device: str) -> None:
        self._mqtt = mqtt
        self._client_id = f"gearwarden-{device}:sparkplug"
        self._host = settings.primary_host and f"{NAMESPACE}/STATE/{settings.primary_host}"
        self._host_time = 0.0
        self._node = EdgeNode(settings.group, settings.node or device, _now)
        self._bd_seq = 0
        self._waiting: queue.Queue[News] = queue.Queue(MAX_WAITING)
        self._wake = threading.Event()
        self._closing = False
        self._last_news = ""
        self._thread = threading.Thread(target=self._run, name="sparkplug", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def notify(self, message: News) -> None:
        try:
            self._waiting.put_nowait(message)
        except queue.Full:
            self._node.dropped += 1
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(2 * GOODBYE_SECONDS)

    def _run(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while not self._closing:
            began = time.monotonic()
            try:
                self._hold_session()
                if time.monotonic() - began > STEADY_SECONDS:
                    delay = FIRST_RETRY_SECONDS
            except (InputError, OSError) as error:
                self._tell(str(error))
            except Exception:
                log.exception("Sparkplug failed")
            retry = time.monotonic() + delay * random.uniform(0.5, 1)
            delay = min(2 * delay, LAST_RETRY_SECONDS)
            while not self._closing and (left := retry - time.monotonic()) > 0:
                self._sleep(left)
                self._take_waiting()

    def _hold_session(self) -> None:
        """A new client each time, since the will changes with every connection."""
        node, bd_seq = self._node, self._bd_seq
        session = _Session(node.topic("CMD"), self._host, self._host_time, self._wake)
        client = make_client(self._mqtt, self._client_id, reconnect=False)
        session.attach(client)
        client.will_set(*node.death(bd_seq), qos=1)
        connect_now(client)
        self._bd_seq = (bd_seq + 1) % 256
        client.loop_start()
        try:
            self._serve(client, session, bd_seq)
            if client.is_connected():  # on MQTT 3.1.1 a deliberate disconnection discards the will
                client.publish(*node.death(bd_seq), qos=1).wait_for_publish(GOODBYE_SECONDS)
        except RuntimeError:
            pass  # the connection broke during the goodbye, so the will says it
        finally:
            node.end_session()
            self._host_time = session.host_time
            # Sparkplug asks this of MQTT 5, so a host may hear the death twice. 3.1.1 ignores it.
            client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))
            client.loop_stop()

    def _serve(self, client: Client, session: _Session, bd_seq: int) -> None:
        next_birth = 0.0
        while not session.ending:
            closing = self._closing
            packets = self._take_waiting()
            ready = session.subscribed and session.host_online
            if ready and session.birth_wanted and time.monotonic() >= next_birth:
                session.birth_wanted = False
                next_birth = time.monotonic() + REBIRTH_PAUSE_SECONDS
                packets += self._node.birth(bd_seq)
                self._tell("online")
            elif session.subscribed and not ready:
                self._tell("waiting for the primary host")
            for packet in packets:
                client.publish(*packet)
            if closing:
                return
            self._sleep(REBIRTH_PAUSE_SECONDS if session.birth_wanted else 60)
        self._tell(session.ending)

    def _take_waiting(self) -> list[Packet]:
        packets = []
        for _ in range(self._waiting.qsize()):
            try:
                packets += self._node.take(self._waiting.get_nowait())
            except Exception:
                log.exception("Sparkplug could not use a message")
        return packets

    def _sleep(self, seconds: float) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def _tell(self, news: str) -> None:
        if news != self._last_news:
            log.info("Sparkplug: %s", news)
        self._last_news = news


def _now() -> int:
    return time.time_ns() // 1_000_000
