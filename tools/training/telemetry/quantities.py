"""What each slow channel measures, which decides how much change matters and which way."""

import re
from typing import Literal, get_args

from gearwarden.kernels.units import find_unit, without_detector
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
        for name in getattr(settings, quantity):
            if name not in (channel.name for channel in channels):
                raise InputError(f"[telemetry] {quantity}: {name!r} is not a slow channel")
            if stated.setdefault(name, quantity) != quantity:
                raise InputError(f"[telemetry] lists {name!r} as {stated[name]} and as {quantity}")
    return [stated.get(channel.name) or _apparent(channel) for channel in channels]


def degrees_per_kelvin(channel: Channel) -> float:
    """A temperature with no unit is judged in degrees of its own scale."""
    unit = find_unit(channel.unit)
    return 1 / unit.scale if unit and unit.quantity == "temperature" else 1.0


def is_speed(channel: Channel) -> bool:
    unit = find_unit(channel.unit)
    named = any(word in channel.name.lower() for word in _SPEED_WORDS)
    return named or channel.role == "speed" or bool(unit and unit.quantity == "frequency")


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
