"""Slow quantities of a 7.5 kW, 400 V induction motor and its room, recognised by their unit."""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Channel
from gearwarden.tools.simulator.housing import is_torque
from gearwarden.tools.simulator.motion import Course, Drift
from gearwarden.tools.simulator.schedule import HOUR, Fault

RATED_RISE = 45.0  # kelvin
METER_NOISE = 0.004  # share of the rated value
# Where the unit says nothing, a word in the channel's name stands for it.
UNIT_BY_NAME = {"curr": "A", "volt": "V", "temp": "°C", "humid": "%RH", "vib": "mm/s"}
TEMPERATURE_UNITS = {
    **dict.fromkeys(("°C", "degC", "C"), (1.0, 0.0)),
    **dict.fromkeys(("°F", "degF", "F"), (1.8, 32.0)),
    "K": (1.0, 273.15),
}
RATED_VIBRATION = {"mm/s": 1.2, "in/s": 0.05, "m/s^2": 1.8, "m/s²": 1.8, "g": 0.18}


class Meter:
    """One channel of a telemetry machine, or a speed, load or slow channel beside waveforms."""

    def __init__(
        self, channel: Channel, rpm: float, rated_torque: float, rng: np.random.Generator
    ) -> None:
        self._rpm, self._rated_torque, self._rng = rpm, rated_torque, rng
        self._is_run_signal = channel.role == "run"
        self._surroundings = Drift(rng, 3 * HOUR)
        self._unit = "rpm" if channel.role == "speed" else channel.unit
        if self._unit in ("", "%") and channel.role != "load":
            named = (unit for word, unit in UNIT_BY_NAME.items() if word in channel.name.lower())
            self._unit = next(named, self._unit)

    @property
    def is_thermometer(self) -> bool:
        return self._unit in TEMPERATURE_UNITS

    def read(self, course: Course, faults: tuple[Fault, ...], noise: float) -> Float64s:
        if self._is_run_signal:
            return (course.speed > 0).astype(np.float64)
        damage = np.zeros_like(course.times)
        for fault in faults:
            if fault.kind != "overheating":
                damage += fault.severity_at(course.times)
        value, rated = self._true_value(course, damage)
        return value + noise * METER_NOISE * rated * self._rng.standard_normal(value.size)

    def _true_value(self, course: Course, damage: Float64s) -> tuple[Float64s, float]:
        """The quantity, and the size that its meter's noise is a share of."""
        unit, load, speed = self._unit, course.load, course.speed
        outside = self._surroundings.at(course.times)
        drawn = load * (1 + 0.08 * damage)  # damage drags
        if unit == "rpm":
            return self._rpm * speed, self._rpm / 20
        if is_torque(unit):
            return self._rated_torque * load, self._rated_torque
        if unit == "A":  # the magnetising current flows at right angles to the working one
            return 15 * np.hypot(0.35 * (speed > 0), 0.94 * drawn), 15
        if unit == "V":
            return 400 * (1 + 0.005 * outside - 0.01 * drawn), 200
        if unit in ("kW", "W"):
            rated = 8.3 if unit == "kW" else 8300
            return rated * speed * (0.05 + 0.95 * drawn), rated
        if unit in TEMPERATURE_UNITS:
            scale, offset = TEMPERATURE_UNITS[unit]
            return offset + scale * (22 + outside + RATED_RISE * course.heat), 25 * scale
        if unit == "%RH":
            return 45 + 3 * outside, 100
        if unit in RATED_VIBRATION:
            level = speed * (0.7 + 0.3 * load) * course.roughness * (1 + 6 * damage)
            return RATED_VIBRATION[unit] * (0.1 + level), 5 * RATED_VIBRATION[unit]
        full = 100 if unit == "%" else 1
        return full * load, full
