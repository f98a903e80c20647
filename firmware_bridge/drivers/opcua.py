"""Telemetry from an OPC UA server: a subscription, and a row of its latest values each interval.

A server reports only changes, so a steady value and a dead link look alike. The values are
therefore also read outright every few seconds, and no row goes out once that fails.
"""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import numpy as np
from asyncua import Client, ua
from asyncua.crypto import security_policies
from cryptography import x509

from gearwarden.firmware_bridge.config import OpcUa
from gearwarden.firmware_bridge.drivers.named_values import match_channels
from gearwarden.firmware_bridge.logins import read_password, secret_path
from gearwarden.firmware_bridge.source import READ_SECONDS, Block, Source, SourceError, StreamInfo

# It logs each failed attempt with a traceback; we report a failure once.
logging.getLogger("asyncua").setLevel(logging.CRITICAL)

ANSWER_SECONDS = 5.0
CONNECT_SECONDS = 20.0
CONFIRM_SECONDS = 5.0
SESSION_MS = 60_000  # a PLC has few sessions, so one that a power cut left must not linger
PEM_START = b"-----BEGIN"
# Asking again at once will not help, and may lock the account.
REFUSALS = {
    ua.StatusCodes.BadUserAccessDenied,
    ua.StatusCodes.BadIdentityTokenRejected,
    ua.StatusCodes.BadIdentityTokenInvalid,
    ua.StatusCodes.BadCertificateUntrusted,
    ua.StatusCodes.BadSecurityChecksFailed,
}


class OpcUaSource(Source):
    """asyncua's event loop runs inside `read`, so there is no other thread."""

    def __init__(self, config: OpcUa, stream: StreamInfo, telemetry: bool) -> None:
        super().__init__(stream, config.url, telemetry)
        self.require_telemetry("OPC UA")
        self._config = config
        self.usual_wait = config.interval
        self._wanted, self._scales, self._offsets = match_channels("node", config.nodes, stream)
        self._ids = [_node_id(node.id) for node in self._wanted]
        self._runner: asyncio.Runner | None = None
        self._client: Any = None
        self._row = np.full(len(self._ids), np.nan)
        self._problems = [""] * len(self._ids)
        self._due = self._confirmed = 0.0
        self._ended = False

    def open(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._run(self._connect(), CONNECT_SECONDS, "cannot connect")
        self._due = time.monotonic()

    def read(self, wanted: int = 1) -> Block | None:
        self._run(self._listen(), READ_SECONDS + 2 * ANSWER_SECONDS, "disconnected")
        now, interval = time.monotonic(), self._config.interval
        if now < self._due:
            return None
        self._due = (self._due if now - self._due < interval else now) + interval
        if np.isnan(self._row).all():
            return None
        return Block((self._row * self._scales + self._offsets)[np.newaxis], None)

    def close(self) -> None:
        if self._runner:
            if self._client:
                with suppress(SourceError):
                    self._run(self._client.disconnect(), ANSWER_SECONDS, "cannot disconnect")
            self._runner.close()
        self._runner = self._client = None

    def absent_part(self) -> str:
        found = zip(self._wanted, self._problems, strict=True)
        return "; ".join(f"node {node.id} {problem}" for node, problem in found if problem)

    def hint(self) -> str:
        return self.absent_part()

    def datachange_notification(self, node: Any, _value: object, change: Any) -> None:
        """Called by asyncua."""
        for column, own in enumerate(self._ids):
            if own == node.nodeid:
                self._note(column, change.monitored_item.Value)

    def status_change_notification(self, _status: object) -> None:
        """Called by asyncua when the subscription has ended."""
        self._ended = True

    def _run(self, work: Coroutine[Any, Any, None], seconds: float, failure: str) -> None:
        assert self._runner
        try:
            self._runner.get_loop().run_until_complete(asyncio.wait_for(work, seconds))
        except SourceError:
            raise
        except Exception as error:  # asyncua has no one class for a link that fails
            refused = isinstance(error, ua.UaStatusCodeError) and error.code in REFUSALS
            cause = str(error)[:300] or "no answer"
            raise SourceError(f"{self.place}: {failure}: {cause}", retry=not refused) from error

    async def _connect(self) -> None:
        config = self._config
        client = Client(config.url, timeout=ANSWER_SECONDS)
        client.name = client.description = "gearwarden"
        client.session_timeout = SESSION_MS
        if config.username:
            client.set_user(config.username)
        if config.password_file:
            client.set_password(read_password(config.password_file))
        if config.cert_file:
            await self._encrypt(client)
        try:
            await client.connect()
        except (TimeoutError, ConnectionResetError, ua.UaError) as error:
            if isinstance(error, ua.UaStatusCodeError):
                raise
            # A server that cannot decrypt or does not trust us often just falls silent.
            advice = "check the certificates, and that the server trusts ours"
            if not config.cert_file:
                advice = "if it demands encryption, set cert_file, key_file and server_cert_file"
            raise ConnectionError(f"{str(error)[:100] or 'no answer'}; {advice}") from error
        self._client, self._ended = client, False
        subscription = await client.create_subscription(500 * config.interval, self)  # in ms
        nodes = [client.get_node(node) for node in dict.fromkeys(self._ids)]
        await subscription.subscribe_data_change(nodes, sampling_interval=500 * config.interval)
        await self._confirm()

    async def _encrypt(self, client: Any) -> None:
        config = self._config
        files = (config.cert_file, config.key_file, config.server_cert_file)
        try:
            own, key, server = (secret_path(name or "").read_bytes() for name in files)
            pem = PEM_START in own
            load = x509.load_pem_x509_certificate if pem else x509.load_der_x509_certificate
            # A server refuses a client whose URI is not the one in its certificate.
            names = load(own).extensions.get_extension_for_class(x509.SubjectAlternativeName)
            (client.application_uri,) = names.value.get_values_for_type(
                x509.UniformResourceIdentifier
            )
            await client.set_security(
                getattr(security_policies, f"SecurityPolicy{config.policy or 'Basic256Sha256'}"),
                _in_its_format(own),
                _in_its_format(key),
                server_certificate=_in_its_format(server),
                mode=ua.MessageSecurityMode.SignAndEncrypt,
            )
        except OSError as error:
            raise SourceError(f"{error.filename}: {error.strerror}", retry=False) from error
        except (ValueError, TypeError, x509.ExtensionNotFound) as error:
            raise SourceError(
                f"{self.place}: cert_file must be a certificate with one URI among its "
                "alternative names, key_file its key with no passphrase, and server_cert_file "
                "the server's certificate",
                retry=False,
            ) from error

    async def _listen(self) -> None:
        await asyncio.sleep(min(max(self._due - time.monotonic(), 0.0), READ_SECONDS))
        await self._client.check_connection()
        if self._ended:
            raise ConnectionError("the subscription has ended")
        if time.monotonic() - self._confirmed >= CONFIRM_SECONDS:
            await self._confirm()

    async def _confirm(self) -> None:
        nodes = [self._client.get_node(node) for node in self._ids]
        for column, value in enumerate(await self._client.read_attributes(nodes)):
            self._note(column, value)
        self._confirmed = time.monotonic()

    def _note(self, column: int, data: Any) -> None:
        """Only a value of good quality is used: an uncertain one is often the last known."""
        value = data.Value.Value if data.Value else None
        if data.StatusCode and not data.StatusCode.is_good():
            number, problem = math.nan, f"has the status {data.StatusCode.name}"
        elif isinstance(value, int | float) and math.isfinite(value):
            number, problem = float(value), ""
        else:
            number, problem = math.nan, f"holds {ascii(value)[:40]}, which is not a number"
        self._row[column], self._problems[column] = number, problem


def _node_id(text: str) -> Any:
    try:
        return ua.NodeId.from_string(text)
    except ua.UaError:
        raise SourceError(f'node {text!r} must look like "ns=2;s=Pump3.Speed"', False) from None


def _in_its_format(content: bytes) -> Any:
    """asyncua would go by a file's ending, which a systemd credential does not have."""
    return security_policies.uacrypto.CertProperties(
        content, "pem" if PEM_START in content else "der"
    )
