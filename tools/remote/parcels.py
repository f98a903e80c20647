"""From the files named on the command line to what a push carries."""

from pathlib import Path

from msgspec import field

from gearwarden.models.bundle.file import load_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Limit, load_machine
from gearwarden.models.toml_file import Settings, convert_table, parse_toml, read_settings_text
from gearwarden.tools.remote.pushes import Parcel


class LimitsFile(Settings, frozen=True):
    limits: tuple[Limit, ...] = field(name="limit")  # `limit = []` takes them all away


def read_parcel(path: Path, machine_file: Path | None) -> tuple[Parcel, str | None]:
    """Also the name of the machine that it was made for, if it has one."""
    if path.suffix.lower() != ".toml":
        name = load_bundle(path).machine.name  # which also refuses a damaged file
        machine = load_machine(machine_file) if machine_file else None
        return Parcel(path.read_bytes(), machine), machine.name if machine else name
    if machine_file:
        raise InputError(f"{path}: --machine-file goes with a model, and this is not one")
    table = parse_toml(read_settings_text(path), str(path))
    if table.keys() == {"limit"}:
        return Parcel(limits=convert_table(table, LimitsFile, str(path)).limits), None
    machine = load_machine(path)
    return Parcel(machine=machine), machine.name
