"""Telemetry that a sensor or a PLC already publishes to an MQTT broker."""

import secrets
import time
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from gearwarden.firmware_bridge.config import Mqtt
from gearwarden.firmware_bridge.drivers.mqtt_rows import RowBuilder
from gearwarden.firmware_bridge.mqtt_client import new_client
from gearwarden.firmware_bridge.source import READ_SECONDS, Block, Source, SourceError, StreamInfo

MAX_MESSAGE_BYTES = 1_000_000
ANSWER_SECONDS = 10.0


class MqttSource(Source):
    """paho's loop runs inside `read`, so there is no other thread and no queue to grow."""

    def __init__(self, config: Mqtt, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, f"MQTT broker {config.host}:{config.port}", telemetry)
        self.require_telemetry("MQTT")
        self._config = config
        self._builder = RowBuilder(config, stream)
        self._client: Client | None = None
        self._subscribed = False
        self._refusal = ""

    def open(self) -> None:
        # An id of its own: one that is in use would throw its holder off the broker.
        client_id = self._config.client_id or f"gearwarden{secrets.token_hex(6)}"
        self._client = client = new_client(
            self._config, client_id, largest_packet=MAX_MESSAGE_BYTES, reconnect=False
        )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        self._subscribed, self._refusal = False, ""
        try:
            client.reconnect()
        except (OSError, UnicodeError) as error:
            raise SourceError(f"{self.place}: cannot connect: {error}") from error
        deadline = time.monotonic() + ANSWER_SECONDS
        while not self._subscribed:
            if time.monotonic() > deadline:
                raise SourceError(f"{self.place}: does not answer")
            self._exchange(READ_SECONDS)

    def read(self, wanted: int = 1) -> Block | None:
        builder, deadline = self._builder, time.monotonic() + READ_SECONDS
        while not builder.rows and (now := time.monotonic()) < deadline:
            if now >= builder.due:
                builder.finish_row(now)
            else:
                self._exchange(min(deadline, builder.due) - now)
        return builder.rows.popleft() if builder.rows else None

    def close(self) -> None:
        if client := self._client:
            client.disconnect()
            if connection := client.socket():
                with suppress(OSError):
                    connection.close()
        self._client = None

    def absent_part(self) -> str:
        return self._builder.missing(time.monotonic(), with_problems=False)

    def part_may_come(self) -> bool:
        return self._builder.may_only_be_slow(time.monotonic())

    def hint(self) -> str:
        return self._builder.missing(time.monotonic(), with_problems=True)

    def _exchange(self, seconds: float) -> None:
        assert self._client
        failed = self._client.loop(seconds)
        if self._refusal:
            raise SourceError(f"{self.place}: {self._refusal}", retry=False)
        if failed:
            cause = "; check mqtt:// or mqtts://, the certificate and `protocol`"
            raise SourceError(f"{self.place}: disconnected{'' if self._subscribed else cause}")

    def _on_connect(self, client: Client, _: Any, _flags: Any, code: ReasonCode, __: Any) -> None:
        if code.is_failure:
            self._refusal = f"refused the connection: {code}"
        else:
            client.subscribe([(topic, 0) for topic in self._builder.topics])

    def _on_subscribe(self, _: Client, __: Any, _id: int, codes: Any, _more: Any) -> None:
        self._subscribed = True
        for topic, code in zip(self._builder.topics, codes, strict=False):
            if code.is_failure:
                self._refusal = f"refused the topic {topic}: {code}"

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        if len(message.payload) <= MAX_MESSAGE_BYTES:
            self._builder.add(
                message.topic, bytes(message.payload), message.retain, time.monotonic(), time.time()
            )
