"""The ports and devices of this computer, as an agent file would name them."""

import importlib
import os
from collections.abc import Iterator
from pathlib import Path

from serial.tools.list_ports import comports

from gearwarden.firmware_bridge.source import SourceError

# Title, driver, and the extra that brings its library.
DRIVERS = (
    ("SPI", "spi", ""),
    ("Linux IIO", "iio", ""),
    ("Audio", "audio", "audio"),
    ("MCC 172", "mcc172", "mcc"),
    ("NI-DAQmx", "ni", "ni"),
)


def list_hardware() -> Iterator[str]:
    yield from _section("Serial ports", _ports())
    for title, driver, extra in DRIVERS:
        try:
            module = importlib.import_module(f"gearwarden.firmware_bridge.drivers.{driver}")
            found = module.list_devices()
        except ModuleNotFoundError:
            found = [f"not looked for: it needs the '{extra}' extra"]
        except SourceError as error:
            found = [f"not looked for: {error}"]
        yield from _section(title, found)


def _section(title: str, found: list[str]) -> Iterator[str]:
    yield title
    # A device chooses its own name, which must not be able to steer the terminal.
    for line in found or ["none"]:
        yield "  " + "".join(filter(str.isprintable, line))


def _ports() -> list[str]:
    ports = sorted(comports())
    identities = [(port.vid, port.pid, port.serial_number) for port in ports]
    lines = []
    for port, identity in zip(ports, identities, strict=True):
        # Twins with no serial number share one by-id name; only their sockets tell them apart.
        folder = "by-id" if identities.count(identity) == 1 else "by-path"
        links = sorted(Path("/dev/serial", folder).glob("*"))
        name = next((link for link in links if link.resolve() == Path(port.device)), port.device)
        notes = [port.description] if port.description != "n/a" else []
        if not os.access(port.device, os.R_OK | os.W_OK):
            notes.append("no permission: add this user to the group `dialout`")
        lines.append(f'port = "{name}"' + (f"  # {'; '.join(notes)}" if notes else ""))
    return lines
