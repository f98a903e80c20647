"""The settings of the fleet's broker, and clients for it."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta
from paho.mqtt.client import Client

from gearwarden.agent.protocol.messages import MAX_PAYLOAD_BYTES
from gearwarden.firmware_bridge import logins
from gearwarden.firmware_bridge.logins import CREDENTIAL as CREDENTIAL
from gearwarden.firmware_bridge.logins import FILE_KEYS as FILE_KEYS
from gearwarden.firmware_bridge.logins import is_loopback as is_loopback
from gearwarden.firmware_bridge.mqtt_client import new_client
from gearwarden.firmware_bridge.source import SourceError
from gearwarden.models.errors import InputError

TOPIC_ALLOWANCE_BYTES = 10_000


class MqttSettings(logins.BrokerSettings, frozen=True):
    drain_rate: Annotated[float, Meta(ge=1, le=10_000)] = 50.0  # messages a second


def make_client(
    settings: MqttSettings,
    client_id: str = "",
    *,
    session_seconds: int = 0,
    receive_maximum: int | None = None,
    manual_ack: bool = False,
    reconnect: bool = True,
) -> Client:
    """A client that knows its broker but has not yet called it.

    Set the callbacks and any will. Then `loop_start()` connects in the background and keeps
    trying; call `connect_now` before it to learn at once whether the broker can be reached.
    With `session_seconds` the broker keeps the session, and queues for it, for that long.
    """
    try:
        return new_client(
            settings,
            client_id,
            largest_packet=MAX_PAYLOAD_BYTES + TOPIC_ALLOWANCE_BYTES,
            session_seconds=session_seconds,
            receive_maximum=receive_maximum,
            manual_ack=manual_ack,
            reconnect=reconnect,
        )
    except SourceError as error:
        raise InputError(str(error)) from error


def connect_now(client: Client) -> None:
    """Open the connection, or say why not. The broker's own verdict comes in `on_connect`."""
    try:
        client.reconnect()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot reach the broker at {client.host}:{client.port}: {error}"
        ) from error


def secret_path(name: str) -> Path:
    try:
        return logins.secret_path(name)
    except SourceError as error:
        raise InputError(str(error)) from error
