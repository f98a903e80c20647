"""The files that `init` writes."""

import json
import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

from gearwarden.models.errors import InputError

DEFAULT_PORT = "/dev/ttyACM0"


class Starter(NamedTuple):
    """A machine that the source's example settings can feed. With no rate it is telemetry."""

    sample_rate: int | None
    channels: dict[str, str]


_AXES = dict.fromkeys("xyz", "g")
_BANNER = {"x_velocity_rms": "mm/s", "z_velocity_rms": "mm/s", "temperature": "degC"}
STARTERS = {
    "serial-binary": Starter(3200, _AXES),
    "serial-text": Starter(500, _AXES),
    "mcc172": Starter(25_600, {"drive_end": "g", "free_end": "g"}),
    "nidaqmx": Starter(25_600, {"drive_end": "g", "free_end": "g"}),
    "iio": Starter(4000, _AXES),
    "audio": Starter(48_000, {"drive_end": "g"}),
    "modbus-rtu": Starter(None, _BANNER),
    "modbus-tcp": Starter(None, _BANNER),
}


def asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def write_starter_files(folder: Path, name: str, source: str, port: str | None) -> list[Path]:
    if not re.fullmatch(r"\w[\w .-]{0,99}", name) or name.casefold() == "agent":
        raise InputError(
            f"--name {name!r}: it names a file too, so use letters, digits, spaces and . - _, "
            "and not the word agent"
        )
    parts = re.split(r"^## (.+)\n", asset("source-tables.toml"), flags=re.MULTILINE)
    table = "".join(
        text
        for kinds, text in zip(parts[1::2], parts[2::2], strict=True)
        if source in kinds.split()
    )
    if port and "$port" not in table:
        raise InputError(f"--port is for serial sources, and {source} is none")
    starter = STARTERS[source]
    machine = Template(asset("machine.toml" if starter.sample_rate else "telemetry.toml"))
    channels = "\n\n".join(
        f'[[channel]]\nname = "{channel}"\nunit = "{unit}"'
        for channel, unit in starter.channels.items()
    )
    texts = {
        folder / f"{name}.toml": machine.substitute(
            name=name, sample_rate=starter.sample_rate, channels=channels
        ),
        folder / "agent.toml": Template(asset("agent.toml") + table).substitute(
            name=name, type=source, port=json.dumps(port or DEFAULT_PORT, ensure_ascii=False)
        ),
    }
    for path in texts:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path}: already exists, so nothing was written; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return list(texts)
