"""A site's folder: where its server is, its authority, and the operator's keys."""

import re
import shlex
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import tomli_w
from msgspec import Meta

from gearwarden.agent.host.files import write_atomically
from gearwarden.agent.protocol.signing import load_public_key
from gearwarden.models.errors import InputError
from gearwarden.models.toml_file import Settings, convert_table, load_toml
from gearwarden.tools.provision.authority import Authority
from gearwarden.tools.provision.carried import asset
from gearwarden.tools.remote.keys import load_private_key, write_key_pair, write_public_key

SETTINGS, ENVIRONMENT, SERVER, OWN_RULES = "site.toml", "workstation.env", "server", "own.acl"
OPERATOR = "@operator"
ROLES = (OPERATOR, "@viewer", "@scada")  # the users in the access rules
_HOST_NAME = r"(?=.{1,253}$)([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*(?!\d+$)[a-z0-9][a-z0-9-]{0,62}"

Port = Annotated[int, Meta(ge=1024, le=65_535)]  # neither service runs as root


class SiteSettings(Settings, frozen=True):
    hosts: Annotated[tuple[str, ...], Meta(min_length=1, max_length=100)]  # new kits use the first
    port: Port = 8883
    password_port: Port = 8884
    console_port: Port = 8470
    listen: str | None = None  # one address of the server; by default all
    version: Literal[1] = 1

    def __post_init__(self) -> None:
        for host in self.hosts:
            if not (_is_address(host) or re.fullmatch(_HOST_NAME, host)):
                raise ValueError(
                    "host must be a name such as server.plant.example, or an IP address, "
                    "with no port or scheme"
                )
            if _is_address(host) and ip_address(host).is_unspecified:
                raise ValueError("host must be an address at which gateways reach the server")
        if self.listen is not None and not _is_address(self.listen):
            raise ValueError("listen must be an IP address")
        if len({self.port, self.password_port, self.console_port}) < 3:
            raise ValueError("the three ports must differ")

    @property
    def broker_url(self) -> str:
        return self._url("mqtts", self.port)

    @property
    def console_url(self) -> str:
        return self._url("https", self.console_port)

    def _url(self, scheme: str, port: int) -> str:
        host = self.hosts[0]
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.absolute()
        if not (folder / SETTINGS).is_file():
            raise InputError(
                f"{folder}: not a site; `gearwarden site FOLDER --host NAME` makes one"
            )
        self.settings = load_toml(folder / SETTINGS, SiteSettings)
        self.authority = Authority(folder / "authority")
        self.signing_key, self.public_key = folder / "operator.key", folder / "operator.pub"

    def login(self, name: str) -> dict[str, Path]:
        """The files with which a gateway or a role logs in, by their keys in [mqtt]."""
        certificate, key = self.authority.client(name)
        return {"ca_file": self.authority.certificate, "cert_file": certificate, "key_file": key}


def make_site(
    folder: Path, hosts: list[str], options: dict[str, int | str], revoke: list[str]
) -> Site:
    """Make what is missing. `options` are settings to change; the others are remembered."""
    settings = _settings(folder, hosts, options)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _keep_signing_key(folder / "operator.key", is_new_site=not (folder / SETTINGS).exists())
    if not (folder / SETTINGS).exists():  # later, a missing authority has been lost
        Authority.create(folder / "authority", settings.hosts[0])
    Authority(folder / "authority").revoke(revoke)
    table = {key: value for key, value in msgspec.to_builtins(settings).items() if value}
    write_atomically(folder / SETTINGS, tomli_w.dumps(table).encode())
    if not (folder / OWN_RULES).exists():
        write_atomically(folder / OWN_RULES, asset(OWN_RULES).encode())
    site = Site(folder)
    for role in ROLES:
        site.authority.client(role)
    values = {"broker": settings.broker_url, **site.login(OPERATOR), "key": site.signing_key}
    lines = [f"export GEARWARDEN_{k.upper()}={shlex.quote(str(v))}\n" for k, v in values.items()]
    write_atomically(folder / ENVIRONMENT, "".join(lines).encode())
    return site


def _settings(folder: Path, hosts: list[str], options: dict[str, int | str]) -> SiteSettings:
    table = {"hosts": ()}
    if (folder / SETTINGS).exists():
        table = msgspec.to_builtins(load_toml(folder / SETTINGS, SiteSettings))
    elif not hosts:
        raise InputError("a new site needs --host: the name or address at which gateways reach it")
    elif (folder / SERVER).exists():
        raise InputError(f"{folder / SERVER}: is in the way, and not a site's; name a new folder")
    # Earlier names stay valid, since gateways in the field still use them.
    names = list(dict.fromkeys([*(host.lower() for host in hosts), *table["hosts"]]))
    return convert_table({**table, **options, "hosts": names}, SiteSettings, "the site's options")


def _keep_signing_key(private: Path, is_new_site: bool) -> None:
    public = private.with_suffix(".pub")
    if not private.exists():
        if public.exists() or not is_new_site:
            raise InputError(
                f"{private}: missing, and gateways trust it; restore it from a backup, or make "
                "another with `gearwarden keygen` and install new kits"
            )
        write_key_pair(private)
    key = load_private_key(private)
    if not public.exists():
        write_public_key(public, key)
    elif load_public_key(str(public)) != key.public_key():
        raise InputError(f"{public}: does not belong to {private.name}")


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return "%" not in text  # a zone means something on one computer only
