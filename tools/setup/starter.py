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
_PROCESS = {"temperature": "degC", "current": "A"}
STARTERS = {
    "spi": Starter(26_667, _AXES),
    "serial-binary": Starter(3200, _AXES),
    "serial-text": Starter(500, _AXES),
    "mcc172": Starter(25_600, {"drive_end": "g", "free_end": "g"}),
    "nidaqmx": Starter(25_600, {"drive_end": "g", "free_end": "g"}),
    "iio": Starter(500, _AXES),
    "audio": Starter(48_000, {"drive_end": "g"}),
    "modbus-rtu": Starter(None, _BANNER),
    "modbus-tcp": Starter(None, _BANNER),
    "mqtt": Starter(None, _PROCESS),
    "opcua": Starter(None, _PROCESS),
}
_WAVEFORMS = ("serial-binary", "serial-text", "mcc172", "nidaqmx", "audio")
# The sources that can feed each kind of machine, the default first.
MACHINES = {
    "pump": (*_WAVEFORMS, "spi", "iio"),
    "belt-fan": (*_WAVEFORMS, "spi", "iio"),
    "gearbox": (*_WAVEFORMS, "spi", "iio"),
    "motor-current": _WAVEFORMS,
    "velocity-sensor": ("modbus-rtu", "modbus-tcp"),
}


def asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def write_starter_files(
    folder: Path, name: str, source: str | None, port: str | None, kind: str | None = None
) -> list[Path]:
    """`kind` is one of MACHINES. With none, every part is left as a comment."""
    if not re.fullmatch(r"\w[\w .-]{0,99}", name) or name.casefold() == "agent":
        raise InputError(
            f"--name {name!r}: it names a file too, so use letters, digits, spaces and . - _, "
            "and not the word agent"
        )
    sources = MACHINES[kind] if kind else (*_WAVEFORMS, *STARTERS)
    source = source or sources[0]
    if source not in sources:
        raise InputError(f"--machine {kind} needs one of these sources: {', '.join(sources)}")
    table = _sections("source-tables.toml", source)
    if port and "$port" not in table:
        raise InputError(f"--port is for serial sources, and {source} is none")
    clamped = kind == "motor-current"
    texts = {
        folder / f"{name}.toml": _machine_file(name, STARTERS[source], kind),
        folder / "agent.toml": Template(asset("agent.toml") + table).substitute(
            name=name,
            type=source,
            port=json.dumps(port or DEFAULT_PORT, ensure_ascii=False),
            unit="A" if clamped else "g",
            iepe=json.dumps(not clamped),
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


def _machine_file(name: str, starter: Starter, kind: str | None) -> str:
    units = starter.channels
    if kind == "motor-current":
        units = {f"phase_{phase}": "A" for phase in "abc"[: len(units)]}
    channels = (f'[[channel]]\nname = "{each}"\nunit = "{unit}"' for each, unit in units.items())
    waveform = starter.sample_rate is not None
    return Template(asset("machine.toml" if waveform else "telemetry.toml")).substitute(
        name=name,
        sample_rate=starter.sample_rate,
        rpm="rpm = 1480              # an example, from a motor's nameplate"
        if kind
        else "#rpm = 1480",
        channels="\n\n".join(channels),
        parts=_sections("machine-parts.toml", kind or ("any" if waveform else "none")),
    )


def _sections(name: str, kind: str) -> str:
    """The parts of an asset whose "##" heading lists this kind."""
    parts = re.split(r"^## (.+)\n", asset(name), flags=re.MULTILINE)
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    return "".join(text for kinds, text in pairs if kind in kinds.split())
