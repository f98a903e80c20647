"""What each slow channel measures, which decides how much change matters and which way."""

import re
from typing import Literal, get_args

from gearwarden.kernels.units import Unit, find_unit, without_detector
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel
from gearwarden.models.machine.telemetry_settings import DRIVE_QUANTITIES, TelemetrySettings

Quantity = Literal[
    "drive",
    "vibration",
    "temperature",
    "ambient",
    "humidity",
    "voltage",
    "pressure",
    "flow",
    "other",
    "run",
]

_SPEED_WORDS = ("speed", "rpm", "freq")
_BY_UNIT: dict[str, Quantity] = {
    "temperature": "temperature",
    **dict.fromkeys(DRIVE_QUANTITIES, "drive"),
    **dict.fromkeys(("acceleration", "velocity"), "vibration"),
    "voltage": "voltage",
    "pressure": "pressure",
    "flow": "flow",
}
_BY_WORD: dict[str, Quantity] = {
    **dict.fromkeys(("temp", "thermo"), "temperature"),
    "humid": "humidity",
    **dict.fromkeys(("vib", "accel"), "vibration"),
    "volt": "voltage",
    "pressure": "pressure",
    "flow": "flow",
    **dict.fromkeys(("current", "power", "torque", "load", *_SPEED_WORDS), "drive"),
}
_ROOM = re.compile("ambient|room|outdoor|outside|environment|(?<![a-z])(amb|env)(?![a-z])")


def quantities(channels: list[Channel], settings: TelemetrySettings) -> list[Quantity]:
    """As [telemetry] lists it; else by its role, its unit, or a word in its name."""
    stated: dict[str, Quantity] = {}
    for quantity in get_args(Quantity):
        for name in getattr(settings, quantity, ()):
            if name not in (channel.name for channel in channels):
                raise InputError(f"[telemetry] {quantity}: {name!r} is not a slow channel")
            if stated.setdefault(name, quantity) != quantity:
                raise InputError(f"[telemetry] lists {name!r} as {stated[name]} and as {quantity}")
    return [
        "run" if channel.role == "run" else stated.get(channel.name) or _apparent(channel)
        for channel in channels
    ]


def celsius_scale(channel: Channel) -> tuple[float, float]:
    """`value * scale + offset` is in °C. A temperature with no unit is left as it is."""
    unit = _unit_of(channel, "temperature")
    return (unit.scale, unit.offset - 273.15) if unit else (1.0, 0.0)


def mm_per_second(channel: Channel) -> float | None:
    """What one of the channel's unit is in mm/s; None if that is no velocity."""
    unit = _unit_of(channel, "velocity")
    return 1e3 * unit.scale if unit else None


def degrees_per_kelvin(channel: Channel) -> float:
    """A temperature with no unit is judged in degrees of its own scale."""
    return 1 / celsius_scale(channel)[0]


def is_power(channel: Channel) -> bool:
    return bool(_unit_of(channel, "power")) or "power" in channel.name.lower()


def is_load(channel: Channel) -> bool:
    """A torque or a share of the rated load, which is nil on a machine that turns idle."""
    if any(_unit_of(channel, quantity) for quantity in ("current", "power", "frequency")):
        return False
    named = any(word in channel.name.lower() for word in ("torque", "load"))
    return named or channel.role == "load" or bool(_unit_of(channel, "torque"))


def is_speed(channel: Channel) -> bool:
    unit = find_unit(channel.unit)
    named = any(word in channel.name.lower() for word in _SPEED_WORDS)
    return named or channel.role == "speed" or bool(unit and unit.quantity == "frequency")


def _unit_of(channel: Channel, quantity: str) -> Unit | None:
    unit = find_unit(without_detector(channel.unit))
    return unit if unit and unit.quantity == quantity else None


def _apparent(channel: Channel) -> Quantity:
    if channel.role in ("speed", "load"):
        return "drive"
    if "rh" in channel.unit.lower():
        return "humidity"
    name, unit = channel.name.lower(), find_unit(without_detector(channel.unit))
    named: Quantity = next(
        (quantity for word, quantity in _BY_WORD.items() if word in name), "other"
    )
    quantity = _BY_UNIT.get(unit.quantity, named) if unit else named
    if quantity == "vibration" and named == "drive":  # a belt's speed in m/s
        return "drive"
    unknown = quantity in ("humidity", "other") and not channel.unit
    if _ROOM.search(name) and (quantity == "temperature" or unknown):
        return "humidity" if quantity == "humidity" else "ambient"
    return quantity
