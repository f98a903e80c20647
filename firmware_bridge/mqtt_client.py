"""The one place where a paho client is made."""

import socket
import ssl
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from gearwarden.firmware_bridge.logins import (
    BrokerSettings,
    read_password,
    secret_path,
    tls_context,
)
from gearwarden.firmware_bridge.source import SourceError


def new_client(
    settings: BrokerSettings,
    client_id: str,
    *,
    largest_packet: int,
    session_seconds: int = 0,
    receive_maximum: int | None = None,
    manual_ack: bool = False,
    reconnect: bool = True,
) -> Client:
    """A client that knows its broker but has not yet called it. Raises SourceError."""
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
        password = read_password(settings.password_file) if settings.password_file else None
        client.username_pw_set(settings.username, password)
    if settings.tls:
        client.tls_set_context(_broker_context(settings))
    options: dict[str, Any] = {}
    if modern:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.MaximumPacketSize = largest_packet
        properties.SessionExpiryInterval = session_seconds
        if receive_maximum:
            properties.ReceiveMaximum = receive_maximum
        options = {"clean_start": not session_seconds, "properties": properties}
    client.connect_async(settings.host, settings.port, settings.keepalive, **options)
    return client


def _broker_context(settings: BrokerSettings) -> ssl.SSLContext:
    authority, certificate, key = (
        secret_path(name) if name else None
        for name in (settings.ca_file, settings.cert_file, settings.key_file)
    )
    loading = f"{authority}"
    try:
        context = tls_context(authority)
        if certificate:
            loading = f"{certificate} with {key}" if key else f"{certificate}"
            # An empty passphrase makes an encrypted key an error rather than a prompt.
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise SourceError(f"{loading}: cannot be used for TLS: {error.strerror}", False) from error
    return context


def _send_at_once(client: Client, userdata: Any, connection: Any) -> None:
    # Nagle's algorithm would hold an alarm back for 40 ms behind an unacknowledged packet.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
