"""What each device of a fleet needs: its agent file as installed, and the files that it names."""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from gearwarden.agent.config import AgentConfig, load_agent, load_machines
from gearwarden.agent.protocol.mqtt import CREDENTIAL, FILE_KEYS
from gearwarden.agent.protocol.signing import load_public_key
from gearwarden.firmware_bridge.config import Audio, Mcc172, ModbusTable, NiDaqmx
from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.toml_file import MAX_BYTES, load_toml

STATE_DIR = "/var/lib/gearwarden"
MAX_DEVICES = 10_000
EXTRAS = {ModbusTable: "modbus", Audio: "audio", Mcc172: "mcc", NiDaqmx: "ni"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass
class Device:
    name: str
    settings: dict[str, Any]  # the agent file, naming its files as they lie beside it
    files: dict[str, Path] = field(default_factory=dict)
    credentials: list[str] = field(default_factory=list)
    extras: set[str] = field(default_factory=set)


def plan_devices(agents: list[Path], listing: Path | None) -> list[Device]:
    if listing and len(agents) > 1:
        raise InputError("--devices takes one agent file, as the pattern for all")
    devices = []
    for agent in agents:
        pattern = load_agent(agent)
        alone = [(str(agent), {"device": pattern.device})]
        for place, row in _read_list(listing) if listing else alone:
            try:
                devices.append(_plan(agent, pattern, row))
            except (InputError, msgspec.ValidationError) as error:
                raise InputError(f"{place}: {error}") from error
    seen = set()
    for device in devices:
        if device.name.casefold() in seen:
            raise InputError(f"two devices are named {device.name!r}")
        seen.add(device.name.casefold())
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
    settings = _filled(load_toml(agent, dict), row) | named
    device = Device(config.device, settings | {"state_dir": STATE_DIR})
    for monitor, machine, table in zip(
        config.monitors, load_machines(config), settings["monitor"], strict=True
    ):
        table["machine"] = _carry(device, monitor.machine)
        model = load_bundle(Path(monitor.model)) if monitor.model else None
        if monitor.model and model:
            model.fitted_to(machine, None)
            table["model"] = _carry(device, monitor.model)
        if machine.lstm.engine == "litert" or (model and model.lstm and not model.lstm.network):
            device.extras.add("litert")
        device.extras |= {name for kind, name in EXTRAS.items() if isinstance(monitor.source, kind)}
        port = table["source"].get("port")
        if isinstance(port, str) and not port.startswith("/"):
            raise InputError(f"port {port!r} must be a full path, such as /dev/serial/by-id/...")
    for name in config.trusted_keys:
        if not name.startswith(CREDENTIAL):
            _carry(device, name)
            load_public_key(name)  # a private key must never get onto a device
    device.settings["trusted_keys"] = [_carry(device, name) for name in config.trusted_keys]
    for key in FILE_KEYS:
        if file := getattr(config.mqtt, key, None):
            settings["mqtt"][key] = _carry(device, file)
    return device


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


def _carry(device: Device, name: str) -> str:
    """Take a file along, and return its name on the device."""
    if name.startswith(CREDENTIAL):
        if not re.fullmatch(r"[\w.-]+", credential := name.removeprefix(CREDENTIAL), re.ASCII):
            raise InputError(f"{name}: a credential's name has only letters, digits and . - _")
        device.credentials.append(credential)
        return name
    path = Path(name)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    # A boot partition is FAT, which knows few characters and no letter case.
    carried = re.sub(r"[^a-z0-9.-]", "_", path.name.lower()).strip(".")
    while carried == "agent.toml" or device.files.setdefault(carried, path) != path:
        carried = f"_{carried}"
    return carried
