"""How two machine descriptions differ: in their sensors, their build and their limits."""

import math
from typing import NamedTuple

from gearwarden.kernels.units import conversion
from gearwarden.models.machine.machine import Machine

SPEED_TOLERANCE = 0.1


def same_unit(one: str, other: str) -> bool:
    """By meaning, so that m/s^2 is m/s²."""
    if bool(one.strip()) != bool(other.strip()):
        return False
    try:
        scale, offset = conversion(one, other)
    except ValueError:
        return False
    return math.isclose(scale, 1) and offset == 0


def sensor_difference(here: Machine, there: Machine) -> str | None:
    """Why a model of `there` cannot read the signals of `here`; None if it can."""
    if here.kind != there.kind:
        return f"kind {here.kind} here, and {there.kind} there"
    if len(here.channels) == len(there.channels) and all(
        (a.name, a.role) == (b.name, b.role) and same_unit(a.unit, b.unit)
        for a, b in zip(here.channels, there.channels, strict=True)
    ):
        return None
    return f"channels {_sensors(here)} here, and {_sensors(there)} there"


def machine_difference(here: Machine, there: Machine) -> str | None:
    """Why these are two kinds of machine; None for one machine or twins.

    What only one of them lists does not count: a description grows as its parts become known.
    """
    if difference := sensor_difference(here, there):
        return difference
    ours, theirs = here.speed_span(), there.speed_span()
    # Ranges agree if they overlap.
    if (
        ours
        and theirs
        and max(ours[0], theirs[0]) > (1 + SPEED_TOLERANCE) * min(ours[1], theirs[1])
    ):
        return f"{_speed(ours)} here, and {_speed(theirs)} there"
    only_here, only_there = _stages_missing_from(there, here), _stages_missing_from(here, there)
    if only_here and only_there:
        return f"{only_here[0]} here, and {only_there[0]} there"
    return None


def limit_differences(old: Machine, new: Machine) -> list[str]:
    """One phrase for each limit that `new` adds, drops or changes."""
    before, after = _settings(old), _settings(new)
    return [
        f"{name}: {before.get(name, 'none')} becomes {after.get(name, 'none')}"
        for name in before | after
        if not (name in before and name in after and before[name].equals(after[name]))
    ]


def limits_in_words(machine: Machine) -> list[str]:
    return [f"{name}: {setting}" for name, setting in _settings(machine).items()]


class _Setting(NamedTuple):
    value: float | str
    unit: str = ""

    def __str__(self) -> str:
        return self.value if isinstance(self.value, str) else f"{self.value:g} {self.unit}".strip()

    def equals(self, other: "_Setting") -> bool:
        if isinstance(self.value, str) or isinstance(other.value, str):
            return self == other
        try:
            scale, offset = conversion(self.unit, other.unit)
        except ValueError:
            return False
        return math.isclose(self.value * scale + offset, other.value)


def _settings(machine: Machine) -> dict[str, _Setting]:
    values: dict[str, tuple[float | str | None, str]] = {}
    for channel in machine.channels:
        values[f"{channel.name}, low"] = channel.low, channel.unit
        values[f"{channel.name}, high"] = channel.high, channel.unit
    for limit in machine.limits:
        for index in machine.limit_indices(limit):
            name = f"{machine.channels[index].name}, {limit.subject}"
            values[f"{name}, warning"] = limit.warning, limit.unit
            values[f"{name}, danger"] = limit.danger, limit.unit
            values[f"{name}, delay"] = limit.delay, "s"
    iso, alarm = machine.iso, machine.alarm
    values["ISO class"] = (f"group {iso.group}, {iso.support}" if iso else None), ""
    values["least amplitude"] = alarm.least_amplitude, alarm.unit or ""
    values["scorers that alarm"] = ", ".join(sorted(alarm.scorers)) or None, ""
    return {
        name: _Setting(value, unit) for name, (value, unit) in values.items() if value is not None
    }


def _stages_missing_from(machine: Machine, other: Machine) -> list[str]:
    missing = [stage.gearing() for stage in other.stages()]
    for stage in machine.stages():
        if stage.gearing() in missing:
            missing.remove(stage.gearing())
    return missing


def _sensors(machine: Machine) -> str:
    return ", ".join(f"{c.name} ({c.unit or 'no unit'}, {c.role})" for c in machine.channels)


def _speed(span: tuple[float, float]) -> str:
    return f"{span[0]:g} rpm" if span[0] == span[1] else f"{span[0]:g} to {span[1]:g} rpm"
