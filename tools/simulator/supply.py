"""The induction motor that turns a simulated machine, and what feeds it."""

from dataclasses import dataclass

import numpy as np

from gearwarden.models.machine.description import Machine, Motor

CARRIERS_HZ = (2000.0, 2500.0, 3000.0, 4000.0)
INVERTER_SLIP = 0.02


@dataclass(frozen=True)
class Supply:
    hz: float  # at nominal speed
    pole_pairs: int
    slip: float  # at nominal speed and rated load
    carrier_hz: float | None  # an inverter's switching frequency; None on the mains


def current_indices(machine: Machine) -> list[int]:
    """Positions of the channels that carry a phase current's waveform."""
    waveforms = machine.indices("waveform") if machine.kind == "waveform" else []
    return [i for i in waveforms if machine.channels[i].quantity == "current"]


def find_supply(
    machine: Machine, rpm: float, rate: float, carrier_hz: float | None, build: np.random.Generator
) -> Supply | None:
    """None for a machine file that says nothing of a motor, an inverter or a current."""
    inverter = bool(carrier_hz or machine.on_inverter())
    if not (machine.motor or inverter or current_indices(machine)):
        return None
    motor = machine.motor or Motor(50.0 if Motor(50.0).runs_direct_at(rpm) else 60.0)
    hz = motor.supply_hz or 50.0
    pairs = motor.poles // 2 if motor.poles else max(1, round(60 * hz / rpm))
    if not inverter and motor.runs_direct_at(rpm):
        return Supply(hz, pairs, max(1 - rpm * pairs / (60 * hz), 0.0), None)
    seen = [hz for hz in CARRIERS_HZ if hz < 0.4 * rate] or CARRIERS_HZ[:1]
    hz = rpm * pairs / (60 * (1 - INVERTER_SLIP))
    return Supply(hz, pairs, INVERTER_SLIP, carrier_hz or float(build.choice(seen)))
