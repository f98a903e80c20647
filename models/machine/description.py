"""Reads a machine file, and gathers the types that describe a machine."""

from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.models.machine.channel import Channel
from gearwarden.models.machine.checks import check_limits, check_motor
from gearwarden.models.machine.elements.bearing import Bearing, BearingOrders
from gearwarden.models.machine.elements.belt import Belt
from gearwarden.models.machine.elements.gear_pair import GearPair
from gearwarden.models.machine.elements.motor import Motor
from gearwarden.models.machine.elements.planetary import Planetary
from gearwarden.models.machine.elements.rotor import Rotor
from gearwarden.models.machine.elements.user_line import UserLine
from gearwarden.models.machine.limits import AlarmSettings, Iso, Limit
from gearwarden.models.machine.lines import INPUT_SHAFT, Line
from gearwarden.models.machine.machine import (
    MAX_SAMPLE_RATE,
    RPM_RANGE_KEY,
    Machine,
    OperatingPoint,
    OsvmSettings,
    TrainingSettings,
)
from gearwarden.models.toml_file import convert_table, parse_toml, read_settings_text

__all__ = [
    "INPUT_SHAFT",
    "MAX_SAMPLE_RATE",
    "AlarmSettings",
    "Bearing",
    "BearingOrders",
    "Belt",
    "Channel",
    "GearPair",
    "Iso",
    "Limit",
    "Line",
    "Machine",
    "Motor",
    "OperatingPoint",
    "OsvmSettings",
    "Planetary",
    "Rotor",
    "TrainingSettings",
    "UserLine",
    "check_machine",
    "load_machine",
    "parse_machine",
]


def load_machine(path: Path) -> Machine:
    return parse_machine(read_settings_text(path), str(path))


def parse_machine(text: str, origin: str) -> Machine:
    """`origin` names the text in errors."""
    table = parse_toml(text, origin)
    if isinstance(table.get("rpm"), list):
        table[RPM_RANGE_KEY] = table.pop("rpm")
    machine = convert_table(table, Machine, origin)
    check_machine(machine, origin)
    return machine


def check_machine(machine: Machine, origin: str, rate: float | None = None) -> None:
    """Refuse settings that could not act. Call it again with the sample rate once that is known."""
    try:
        check_motor(machine)
        check_limits(machine, rate)
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from error
