"""Addresses and logins of servers, for network sources and for the agent's own broker."""

import os
import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from gearwarden.firmware_bridge.source import SourceError

CREDENTIAL = "credential:"
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
FILE_KEYS = ("password_file", "ca_file", "cert_file", "key_file")


class BrokerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Where an MQTT broker is, and how to log in to it."""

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
        private = self.tls or is_loopback(self.host) or self.allow_unencrypted_password
        check_login(self.username, self.password_file, private, "use mqtts://")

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


def check_login(
    username: str | None, password_file: str | None, private: bool, remedy: str
) -> None:
    if password_file and not username:
        raise ValueError("password_file needs username")
    if password_file and not private:
        raise ValueError(
            f"the password would cross the network unencrypted; {remedy}, or set "
            "allow_unencrypted_password on a network that you trust"
        )


def secret_path(name: str) -> Path:
    """A path, or "credential:NAME" for a file that systemd gives to the service alone."""
    if not name.startswith(CREDENTIAL):
        return Path(name)
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if not folder:
        raise SourceError(
            f"{name}: credentials exist only under systemd, with LoadCredential=", retry=False
        )
    return Path(folder, name.removeprefix(CREDENTIAL))


def tls_context(authority: Path | None = None) -> ssl.SSLContext:
    """For a client that trusts this authority, or else the system's. Raises OSError."""
    context = ssl.create_default_context(cafile=authority)
    # Python 3.13 changed both defaults. Strict mode refuses a plant's usual private authority
    # for lacking optional extensions; the chain, dates and host name are checked without it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority may be an intermediate
    return context


def read_password(name: str) -> str:
    path = secret_path(name)
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}", retry=False) from None
    except UnicodeDecodeError:
        raise SourceError(f"{path}: not UTF-8", retry=False) from None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
