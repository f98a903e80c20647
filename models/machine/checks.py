"""Refuses a setting that could not act, so that whatever is accepted is applied.

These checks are made on a machine file, not on the copy in a model: an older model must open
whatever it holds.
"""

from gearwarden.models.machine.keys import require_known
from gearwarden.models.machine.limits import Limit
from gearwarden.models.machine.machine import Machine


def check_motor(machine: Machine) -> None:
    motor, speeds = machine.motor, machine.speed_span() or ()
    if motor is None:
        return
    if machine.on_inverter():
        if not motor.poles:
            raise ValueError("motor: give poles, since the supply frequency follows the speed")
    elif not motor.supply_hz:
        raise ValueError("motor: give supply_hz, or inverter = true")
    elif not all(motor.runs_direct_at(rpm) for rpm in speeds):
        raise ValueError(
            f"motor: without an inverter, this motor cannot turn at the file's rpm on "
            f"{motor.supply_hz:g} Hz. Check rpm, which is the motor's own speed, and poles"
        )


def check_limits(machine: Machine, rate: float | None = None) -> None:
    _check_safety_limits(machine)
    if machine.iso and not machine.indices_giving("mm/s"):
        raise ValueError(
            "iso: no channel gives a velocity. Give a channel a unit of acceleration, velocity or "
            "displacement, or remove [iso]"
        )
    if (unit := machine.alarm.unit) and not machine.indices_giving(unit):
        raise ValueError(f"alarm, least_amplitude: no channel can be measured in {unit!r}")
    limited = set()
    for number, limit in enumerate(machine.limits, 1):
        try:
            _check_channels(machine, limit)
            _check_frequencies(machine, limit, rate or machine.sample_rate)
            for index in machine.limit_indices(limit):
                if (index, limit.subject) in limited:
                    name = machine.channels[index].name
                    raise ValueError(f"{name} already has a limit on {limit.subject}")
                limited.add((index, limit.subject))
        except ValueError as error:
            raise ValueError(f"limit {number}: {error}") from None


def _check_safety_limits(machine: Machine) -> None:
    for index, channel in enumerate(machine.channels):
        low, high, where = channel.low, channel.high, f"channel {channel.name!r}"
        if low is None and high is None:
            continue
        if index not in machine.measured_indices():
            raise ValueError(
                f"{where}: low and high do nothing on a {channel.role} channel. Remove them, or "
                'list the signal a second time with role = "mean"'
            )
        if low is not None and high is not None and low >= high:
            raise ValueError(f"{where}: low must be lower than high")
        is_rms = machine.kind == "waveform" and channel.role != "mean"
        if is_rms and ((low or 0) < 0 or (high is not None and high <= 0)):
            raise ValueError(f"{where}: low and high apply to its RMS, which is never negative")


def _check_channels(machine: Machine, limit: Limit) -> None:
    spectral = bool(limit.band or limit.line)
    if spectral and machine.kind == "telemetry":
        raise ValueError("a band or a line needs a waveform, and this machine has only telemetry")
    channels = {channel.name: channel for channel in machine.channels}
    able = [machine.channels[i].name for i in machine.indices_giving(limit.unit, spectral)]
    for name in limit.channels:
        require_known("channel", name, channels)
        if name not in able:
            channel = channels[name]
            raise ValueError(
                f"channel {name!r} ({channel.unit or 'no unit'}, {channel.role}) cannot give "
                f"{limit.subject} in {limit.unit!r}"
            )
    if not able:
        raise ValueError(f"no channel can give {limit.subject} in {limit.unit!r}")


def _check_frequencies(machine: Machine, limit: Limit, rate: float | None) -> None:
    if limit.band:
        lowest = highest = limit.band[1]
    elif limit.line:
        lines = {line.name: line for line in machine.lines()}
        require_known("line", limit.line, lines)
        line, speeds = lines[limit.line], machine.speed_span()
        if line.order and not speeds:
            if not machine.indices("tacho", "speed"):
                raise ValueError(f"line {line.name!r} needs rpm, or a tacho or speed channel")
            return
        lowest, highest = (limit.harmonic * line.hz(rpm) for rpm in speeds or (0, 0))
    else:
        return
    if rate and highest > rate / 2:
        raise ValueError(
            f"{highest:g} Hz is above half the sample rate ({rate / 2:g} Hz), so it cannot be "
            "measured"
        )
    if lowest * machine.window_seconds() < 2:
        raise ValueError(
            f"a window of {machine.window_seconds():g} s is too short to measure {lowest:g} Hz"
        )
