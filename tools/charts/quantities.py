"""What each trended value is: its chart, its unit and its limits."""

from collections.abc import Iterator
from typing import NamedTuple

from gearwarden.kernels.units import conversion, find_unit
from gearwarden.models.machine.channel import MOTIONS
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.measure.trended import line_meanings
from gearwarden.models.measure.velocity import zone_limits
from gearwarden.tools.charts.chart import LimitLine

PROMINENCE = "mesh_prominence_db"
RMS = " RMS"


class Trended(NamedTuple):
    title: str  # values with the same title and unit share a chart
    label: str
    unit: str = ""
    overall: bool = False  # a level that means something while the machine stands, too
    limits: tuple[LimitLine, ...] = ()

    @property
    def is_vibration(self) -> bool:
        unit = find_unit(self.unit.removesuffix(RMS))
        return unit is not None and unit.quantity in ("velocity", "acceleration")

    @property
    def name(self) -> str:
        """For where it stands alone."""
        return self.title if self.label == self.title else f"{self.title}, {self.label}"


_MOTOR_VALUES = {
    "current_a": Trended("Motor current", "Motor current", "A" + RMS),
    "supply_hz": Trended("Supply frequency", "Supply frequency", "Hz"),
    "slip_percent": Trended("Slip", "Slip", "%"),
    "pole_pass_db": Trended("Pole-pass sideband", "Pole-pass sideband", "dB"),
    "negative_sequence_percent": Trended("Unbalance", "current", "%"),
    "unexplained_unbalance_percent": Trended("Unbalance", "beyond the baseline", "%"),
    "voltage_unbalance_percent": Trended("Unbalance", "voltage", "%"),
}


def trended_values(machine: Machine | None) -> dict[str, Trended]:
    """By key of Reading.values, in the order in which an analyst looks at them."""
    found = dict(_machine_values(machine)) if machine else {}
    load = machine.indices("load") if machine else []
    found.setdefault("rpm", Trended("Speed", "Speed", "rpm"))
    unit = machine.channels[load[0]].unit if machine and load else ""
    found.setdefault("load", Trended("Load", "Load", unit))
    return found


def _machine_values(machine: Machine) -> Iterator[tuple[str, Trended]]:
    waveforms = [
        machine.channels[i] for i in machine.indices("waveform") if machine.kind == "waveform"
    ]
    for channel in (channel for channel in waveforms if channel.quantity in MOTIONS):
        limits = _zones(machine) + _set_limits(machine, channel, "mm/s")
        velocity = Trended("Velocity", channel.name, "mm/s" + RMS, True, limits)
        yield f"{channel.name}.velocity_mm_s", velocity
    for channel in waveforms:
        own = () if channel.quantity == "velocity" else _set_limits(machine, channel, channel.unit)
        unit, limits = (channel.unit + RMS).strip(), _safety_limits(channel) + own
        yield f"{channel.name}.rms", Trended("Overall level", channel.name, unit, True, limits)
    for channel in (machine.channels[i] for i in machine.slow_indices()):
        limits = _safety_limits(channel) + _set_limits(machine, channel, channel.unit)
        if channel.quantity == "velocity":
            limits += _zones(machine, channel.unit)
        yield channel.name, Trended(channel.name, channel.name, channel.unit, True, limits)
    if any(channel.quantity == "current" for channel in waveforms):
        yield from _MOTOR_VALUES.items()
    yield from _line_values(machine) if waveforms else ()
    for key, title in (("kurtosis", "Kurtosis"), ("crest_factor", "Crest factor")):
        for channel in waveforms:
            yield f"{channel.name}.{key}", Trended(title, channel.name)
    for pair in machine.gear_pairs:
        label = pair.name if pair.tri is None else f"{pair.name} (as-built TRI {pair.tri:.2f})"
        yield f"{pair.name}.{PROMINENCE}", Trended("Mesh tone prominence", label, "dB")


def _line_values(machine: Machine) -> Iterator[tuple[str, Trended]]:
    """The named lines and the envelope, each on all its channels before the next."""
    channels = {channel.name: channel for channel in machine.channels}
    limited = {f"{x.harmonic}x {x.line}": (x.line, x.harmonic) for x in machine.limits if x.line}
    meanings = line_meanings(machine)
    order = {title: i for i, title in enumerate(dict.fromkeys(m.title for m in meanings.values()))}
    for key, (title, name, unit) in sorted(meanings.items(), key=lambda item: order[item[1].title]):
        line = limited.get(title)
        limits = _set_limits(machine, channels[name], unit, *line) if line else ()
        heading = title[:1].upper() + title[1:]
        yield key, Trended(heading, name, (unit + RMS).strip(), limits=limits)


def _zones(machine: Machine, unit: str = "mm/s") -> tuple[LimitLine, ...]:
    if (zones := zone_limits(machine)) is None:
        return ()
    size, _ = conversion("mm/s", unit)
    return LimitLine("zone C", size * zones[1]), LimitLine("zone D", size * zones[2], "danger")


def _safety_limits(channel: Channel) -> tuple[LimitLine, ...]:
    bounds = (("low", channel.low), ("high", channel.high))
    return tuple(
        LimitLine(f"{channel.name} {side}", x, "danger") for side, x in bounds if x is not None
    )


def _set_limits(
    machine: Machine, channel: Channel, unit: str, line: str | None = None, harmonic: int = 1
) -> tuple[LimitLine, ...]:
    """The [[limit]] tables on this channel's overall level or line that `unit` can express."""
    found = []
    for limit in machine.limits:
        applies = channel in (machine.channels[i] for i in machine.limit_indices(limit))
        if not applies or (limit.band, limit.line, limit.harmonic) != (None, line, harmonic):
            continue
        try:
            size, offset = conversion(limit.unit, unit)
        except ValueError:
            continue
        whose = f"{channel.name} " if limit.channels else ""
        if limit.warning:
            found.append(LimitLine(f"{whose}warning", size * limit.warning + offset))
        if limit.danger:
            found.append(LimitLine(f"{whose}danger", size * limit.danger + offset, "danger"))
    return tuple(found)
