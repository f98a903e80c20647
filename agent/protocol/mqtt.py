"""Broker settings, and the one place where a paho client is made from them."""

import os
import socket
import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta
from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from gearwarden.agent.protocol.messages import MAX_PAYLOAD_BYTES
from gearwarden.models.errors import InputError
from gearwarden.models.toml_file import Settings

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
CREDENTIAL = "credential:"
FILE_KEYS = ("password_file", "ca_file", "cert_file", "key_file")
TOPIC_ALLOWANCE_BYTES = 10_000


class MqttSettings(Settings, frozen=True):
    url: str
    protocol: Literal["5", "3.1.1"] = "5"
    username: str | None = None
    # Each of these four is a path, or "credential:NAME" for a systemd credential.
    password_file: str | None = None
    ca_file: str | None = None  # by default, the system's authorities
    cert_file: str | None = None
    key_file: str | None = None
    allow_unencrypted_password: bool = False
    keepalive: Annotated[int, Meta(ge=5, le=3600)] = 60
    drain_rate: Annotated[float, Meta(ge=1, le=10_000)] = 50.0  # messages a second

    def __post_init__(self) -> None:
        # No message repeats the URL, since someone may have put a password in it.
        parts = urlsplit(self.url)
        if "@" in self.url:
            raise ValueError("url must not hold a user or password; use username and password_file")
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname or parts.path not in ("", "/"):
            raise ValueError("url must look like mqtt://host:1883 or mqtts://host:8883")
        if parts.port == 0:
            raise ValueError("url has port 0")
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates need an mqtts:// url")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.password_file and not self.username:
            raise ValueError("password_file needs username")
        private = self.tls or is_loopback(self.host)
        if self.password_file and not (private or self.allow_unencrypted_password):
            raise ValueError(
                "the password would cross the network unencrypted; use mqtts://, or set "
                "allow_unencrypted_password on a network that you trust"
            )

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or DEFAULT_PORTS[parts.scheme]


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
    modern = settings.protocol == "5"
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if modern else not session_seconds,
        protocol=MQTTv5 if modern else MQTTv311,
        reconnect_on_failure=reconnect,
        manual_ack=manual_ack,
    )
    client.suppress_exceptions = True  # else one bad callback ends the network thread for good
    client.on_socket_open = _send_at_once
    client.reconnect_delay_set(1, 30)
    if settings.username:
        client.username_pw_set(settings.username, _password(settings))
    if settings.tls:
        client.tls_set_context(_tls_context(settings))
    options: dict[str, Any] = {}
    if modern:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.MaximumPacketSize = MAX_PAYLOAD_BYTES + TOPIC_ALLOWANCE_BYTES
        properties.SessionExpiryInterval = session_seconds
        if receive_maximum:
            properties.ReceiveMaximum = receive_maximum
        options = {"clean_start": not session_seconds, "properties": properties}
    client.connect_async(settings.host, settings.port, settings.keepalive, **options)
    return client


def connect_now(client: Client) -> None:
    """Open the connection, or say why not. The broker's own verdict comes in `on_connect`."""
    try:
        client.reconnect()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot reach the broker at {client.host}:{client.port}: {error}"
        ) from error


def secret_path(name: str) -> Path:
    if not name.startswith(CREDENTIAL):
        return Path(name)
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if not folder:
        raise InputError(f"{name}: credentials exist only under systemd, with LoadCredential=")
    return Path(folder, name.removeprefix(CREDENTIAL))


def _password(settings: MqttSettings) -> str | None:
    if not settings.password_file:
        return None
    path = secret_path(settings.password_file)
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8") from None


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    authority, certificate, key = (
        secret_path(name) if name else None
        for name in (settings.ca_file, settings.cert_file, settings.key_file)
    )
    loading = f"{authority}"
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            loading = f"{certificate} with {key}" if key else f"{certificate}"
            # An empty passphrase makes an encrypted key an error rather than a prompt.
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(f"{loading}: cannot be used for TLS: {error.strerror}") from error
    return context


def _send_at_once(client: Client, userdata: Any, connection: Any) -> None:
    # Nagle's algorithm would hold an alarm back for 40 ms behind an unacknowledged packet.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
