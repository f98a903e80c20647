"""The connection to the broker, kept up by a thread of its own.

Each connection has a new paho client. An old one would send its unanswered messages again by
itself, in its own order, and for ever if one of them is what broke the connection.
"""

import logging
import random
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from gearwarden.agent.protocol.messages import status_topic
from gearwarden.agent.protocol.mqtt import MqttSettings, connect_now, make_client
from gearwarden.models.errors import InputError

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 60.0
UNREACHABLE_SECONDS = 15.0  # such a try costs little, and the console waits for the return
STEADY_SECONDS = 5.0  # a connection that lasted this long starts the back-off afresh


class Subscriber(Protocol):
    """Called on the network thread, so neither method may wait."""

    def connected(self, client: Client) -> None: ...

    def received(self, topic: str, payload: bytes) -> None: ...


class Sender(Protocol):
    """The three notices are called on the thread behind `post`."""

    def will(self) -> bytes: ...

    def connected(self, client: Client, limits: Any) -> None: ...

    def answered(self, client: Client, mid: int, code: ReasonCode) -> None: ...

    def disconnected(self, client: Client) -> None: ...


class Uplink:
    def __init__(
        self,
        settings: MqttSettings,
        device: str,
        post: Callable[[Callable[[], object]], None],
        sender: Sender,
        subscriber: Subscriber,
    ) -> None:
        self._settings, self._device, self._post = settings, device, post
        self._sender, self._subscriber = sender, subscriber
        self._stop = threading.Event()
        self._ended = threading.Event()
        self._last_news = ""
        self._thread = threading.Thread(target=self._keep_connected, name="uplink", daemon=True)
        make_client(settings)  # a missing certificate or password is an error now, not later

    def start(self) -> None:
        self._thread.start()

    def close(self, timeout: float) -> None:
        self._stop.set()
        self._ended.set()
        self._thread.join(timeout)

    def _keep_connected(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                if self._hold_connection() and time.monotonic() - began > STEADY_SECONDS:
                    delay = FIRST_RETRY_SECONDS
            except (InputError, OSError) as error:
                self._tell(f"{error}; messages wait in the outbox")
                if not isinstance(error.__cause__, ssl.SSLError):
                    delay = min(delay, UNREACHABLE_SECONDS)
            except Exception:
                log.exception("the connection to the broker failed")
            # At random, so that a fleet does not return all at once.
            self._stop.wait(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, LAST_RETRY_SECONDS)

    def _hold_connection(self) -> bool:
        """Until it ends. Returns whether the broker had accepted it."""
        client = make_client(self._settings, f"gearwarden-{self._device}", reconnect=False)
        self._ended = ended = threading.Event()
        verdicts: list[ReasonCode] = []
        where = f"{client.host}:{client.port}"

        def on_connect(
            _client: Client, _data: Any, _flags: Any, code: ReasonCode, limits: Any
        ) -> None:
            verdicts.append(code)
            if code.is_failure:
                ended.set()
                return
            self._tell(f"connected to the broker at {where}")
            # In this order, whoever hears that the device is online can send it a command.
            self._subscriber.connected(client)
            self._post(lambda: self._sender.connected(client, limits))

        def on_publish(_client: Client, _data: Any, mid: int, code: ReasonCode, _more: Any) -> None:
            self._post(lambda: self._sender.answered(client, mid, code))

        def on_message(_client: Client, _data: Any, message: MQTTMessage) -> None:
            self._subscriber.received(message.topic, bytes(message.payload))

        client.on_connect, client.on_publish, client.on_message = on_connect, on_publish, on_message
        client.on_disconnect = lambda *_: ended.set()
        client.will_set(status_topic(self._device), self._sender.will(), qos=1, retain=True)
        connect_now(client)
        client.loop_start()
        network = client._thread
        # paho's thread can die without a word, on a reason code that it does not expect.
        while network and network.is_alive() and not self._stop.is_set() and not ended.wait(5):
            pass
        client.disconnect()
        client.loop_stop()
        self._post(lambda: self._sender.disconnected(client))
        accepted = bool(verdicts) and not verdicts[0].is_failure
        if self._stop.is_set():
            return accepted
        if accepted:
            self._tell(f"lost the broker at {where}; messages wait in the outbox")
        else:
            hint = "it hung up; check mqtt:// or mqtts://, the client certificate and `protocol`"
            self._tell(f"the broker at {where} refused: {verdicts[0] if verdicts else hint}")
        return accepted

    def _tell(self, news: str) -> None:
        if news != self._last_news:
            log.info("%s", news)
        self._last_news = news
