"""What each device of a fleet needs: its agent file as installed, and the files that it names."""

import csv
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from gearwarden.agent.config import AgentConfig, load_agent, load_machines
from gearwarden.agent.protocol.mqtt import CREDENTIAL, FILE_KEYS
from gearwarden.agent.protocol.signing import load_public_key
from gearwarden.firmware_bridge.config import (
    SOURCE_FILE_KEYS,
    Audio,
    Mcc172,
    ModbusTable,
    Mqtt,
    NiDaqmx,
    OpcUa,
    SourceConfig,
    Spi,
)
from gearwarden.firmware_bridge.logins import BrokerSettings
from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.toml_file import MAX_BYTES, load_toml
from gearwarden.tools.provision.carried import Carried
from gearwarden.tools.provision.site import OWN_RULES, Site

log = logging.getLogger(__name__)

STATE_DIR = "/var/lib/gearwarden"
MAX_DEVICES = 10_000
EXTRAS = {ModbusTable: "modbus", Audio: "audio", Mcc172: "mcc", NiDaqmx: "ni", OpcUa: "opcua"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


Table = dict[str, Any]  # of TOML, as it was written


@dataclass
class Device:
    config: AgentConfig
    settings: Table  # the agent file, naming its files as they lie beside it
    carried: Carried = field(default_factory=lambda: Carried(("agent.toml", "sha256sums")))
    extras: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.config.device

    def sources(self) -> Iterator[tuple[SourceConfig, Table]]:
        for monitor, table in zip(self.config.monitors, self.settings["monitor"], strict=True):
            yield monitor.source, table["source"]
            yield from zip(monitor.slow_sources, table.get("slow_source", ()), strict=True)


def plan_devices(
    agents: list[Path], listing: Path | None, site: Site | None = None
) -> list[Device]:
    if listing and len(agents) > 1:
        raise InputError("--devices takes one agent file, as the pattern for all")
    devices = []
    for agent in agents:
        pattern = load_agent(agent)
        alone = [(str(agent), {"device": pattern.device})]
        for place, row in _read_list(listing) if listing else alone:
            try:
                devices.append(_plan(agent, pattern, row))
                if site:
                    _check_for_site(devices[-1].config, site)
            except (InputError, msgspec.ValidationError) as error:
                raise InputError(f"{place}: {error}") from error
    seen = set()
    for device in devices:
        if device.name.casefold() in seen:
            raise InputError(f"two devices are named {device.name!r}")
        seen.add(device.name.casefold())
    if site:  # only now, so that a mistake in the list leaves no certificates behind
        for device in devices:
            _join(device, site)
    return devices


def _read_list(path: Path) -> list[tuple[str, dict[str, str]]]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES:,} bytes, so not a list of devices")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines() or [""]
        table = list(csv.reader(lines, delimiter=max(",;\t", key=lines[0].count)))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: not CSV in UTF-8: {error}") from error
    columns = [cell.strip().casefold() for cell in table[0]]
    if "device" not in columns:
        raise InputError(f"{path}: the first line must name the columns, one of them `device`")
    rows = []
    for number, cells in enumerate(table[1:], 2):
        if not "".join(cells).strip():
            continue
        if len(cells) != len(columns):
            raise InputError(f"{path}, line {number}: {len(cells)} cells, not {len(columns)}")
        row = dict(zip(columns, map(str.strip, cells), strict=True))
        rows.append((f"{path}, line {number}", row))
    if not 0 < len(rows) <= MAX_DEVICES:
        raise InputError(f"{path}: lists {len(rows):,} devices; give from 1 to {MAX_DEVICES:,}")
    return rows


def _plan(agent: Path, pattern: AgentConfig, row: dict[str, str]) -> Device:
    named = {"device": row["device"]}
    config = msgspec.convert(_filled(msgspec.to_builtins(pattern), row) | named, AgentConfig)
    # The device gets only the keys that were written, so that a new release's defaults apply.
    settings = _filled(load_toml(agent, dict), row) | named | {"state_dir": STATE_DIR}
    device = Device(config, settings)
    carry = device.carried.add
    for monitor, machine, table in zip(
        config.monitors, load_machines(config), settings["monitor"], strict=True
    ):
        table["machine"] = carry(monitor.machine)
        model = load_bundle(Path(monitor.model)) if monitor.model else None
        if monitor.model and model:
            model.fitted_to(machine, None)
            table["model"] = carry(monitor.model)
        if machine.lstm.engine == "litert" or (model and model.lstm and not model.lstm.network):
            device.extras.add("litert")
    for source, table in device.sources():
        device.extras |= {name for kind, name in EXTRAS.items() if isinstance(source, kind)}
        _carry_named(device, source, table, SOURCE_FILE_KEYS)
        port = table.get("device" if isinstance(source, Spi) else "port")
        if isinstance(port, str) and not port.startswith("/"):
            raise InputError(f"port {port!r} must be a full path, such as /dev/serial/by-id/...")
    settings["trusted_keys"] = [carry(name) for name in config.trusted_keys]
    for name in config.trusted_keys:
        if not name.startswith(CREDENTIAL):
            load_public_key(name)  # a private key must never get onto a device
    if config.notify:
        device.extras.add("notify")
        for route, table in zip(config.notify.routes, settings["notify"]["route"], strict=True):
            table["url_file"] = carry(route.url_file)
    if config.mqtt:
        _carry_named(device, config.mqtt, settings["mqtt"], FILE_KEYS)
    return device


def _carry_named(device: Device, part: object, table: Table, keys: tuple[str, ...]) -> None:
    """`part` has the files' full paths, and `table` is the same part as it will be written."""
    for key in keys:
        if file := getattr(part, key, None):
            table[key] = device.carried.add(file)


def _check_for_site(config: AgentConfig, site: Site) -> None:
    mqtt = config.mqtt
    if mqtt and not _is_sites(mqtt, site):
        raise InputError(
            f"[mqtt] names another broker or a login of its own. With --site, leave [mqtt] out, "
            f'or give only url = "{site.settings.broker_url}" and options such as keepalive'
        )
    if config.sparkplug and config.sparkplug.node not in (None, config.device):
        log.warning(
            "%s: the site lets a gateway be only the Sparkplug node of its own name; "
            "allow %r in %s",
            *(config.device, config.sparkplug.node, site.folder / OWN_RULES),
        )


def _is_sites(broker: BrokerSettings, site: Site) -> bool:
    """Whether it is the site's broker, with no login given."""
    same = broker.tls and broker.host in site.settings.hosts and broker.port == site.settings.port
    return same and not any(getattr(broker, key) for key in ("username", *FILE_KEYS))


def _join(device: Device, site: Site) -> None:
    """Give it a certificate of its own, and have it trust the site's operator."""
    login = {key: device.carried.add(path) for key, path in site.login(device.name).items()}
    device.settings.setdefault("mqtt", {"url": site.settings.broker_url}).update(login)
    for source, table in device.sources():
        if isinstance(source, Mqtt) and _is_sites(source, site):
            table.update(login)
    load_public_key(str(site.public_key))
    if (key := device.carried.add(site.public_key)) not in device.settings["trusted_keys"]:
        device.settings["trusted_keys"].append(key)


def _filled(value: Any, row: dict[str, str]) -> Any:
    """Filled in after parsing, so that no cell can be anything but text."""

    def cell(placeholder: re.Match[str]) -> str:
        if not (text := row.get(placeholder[1].casefold())):
            raise InputError(f"nothing is given for {placeholder[0]}")
        return text

    if isinstance(value, dict):
        return {key: _filled(item, row) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, row) for item in value]
    return _PLACEHOLDER.sub(cell, value) if isinstance(value, str) else value
