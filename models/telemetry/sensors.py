"""Slow sensors that fall silent, freeze, or give what cannot be a reading."""

import math

import numpy as np
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.evidence import SensorFault, SensorFaultKind
from gearwarden.models.events import Severity
from gearwarden.models.machine.description import Channel
from gearwarden.models.telemetry.quantities import Quantity, celsius_scale, mm_per_second

MISSED_READINGS = 30
FROZEN_READINGS = 100
IMPOSSIBLE_READINGS = 5
FARTHEST_FACTOR = 100  # no current, voltage, pressure or flow is so many times its trained level

# All in °C or kelvin.
UNPLUGGED_PROBE = -127.0  # what the common digital probes give when they do not answer
_CODE_WIDTH = 0.01
ABSOLUTE_ZERO = -273.15
COLDEST_WEATHER = -60.0
HOTTEST_PROBE = 800.0  # an open platinum probe reads its full scale, 850
IMPOSSIBLE_STEP = 50.0  # beyond the probe's own range, on top of passing one of those two
SUDDEN_FALL = 20.0  # no running machine cools by this from one reading to the next
FALLEN_READINGS = 20
TOO_COLD = 35.0  # under the trained range; more than a winter explains
TOO_COLD_READINGS = 120


class SensorWatch:
    """One channel. After `observe`, `fault` is what is wrong, and `sound` that nothing is.

    `interval` is its usual number of rows for each value; a `noisy` one never stays put.
    `trained` is its range while running, if there is a model. It may take `first_wait` rows to give
    its first value.
    """

    def __init__(
        self,
        channel: Channel,
        kind: Quantity,
        interval: float = 1.0,
        noisy: bool = False,
        trained: tuple[float, float] | None = None,
        first_wait: int = 0,
    ) -> None:
        self._channel, self._kind, self._noisy, self._trained = channel, kind, noisy, trained
        self._patience = round(MISSED_READINGS * interval)
        self._first_wait = first_wait
        self._thermal = kind in ("temperature", "ambient")
        self._scale, self._offset = celsius_scale(channel)
        self._bound(trained)
        # With a trained range the bounds catch it, unless the machine does run that cold.
        coded = self._thermal and not trained
        self._code = (UNPLUGGED_PROBE - self._offset) / self._scale if coded else math.nan
        self._missed = self._repeats = self._impossible = self._cold = 0
        self._last = math.nan
        self._was_warm = self._fell = False
        self.fault: SensorFault | None = None
        self.sound = False

    def is_reading(self, value: float) -> bool:
        """False for a missing value, an error code, or one at a scale that is far too large."""
        return self._lowest < value < self._highest and not abs(value - self._code) < _CODE_WIDTH

    def are_readings(self, values: Float64s) -> NDArray[np.bool_]:
        coded = np.abs(values - self._code) < _CODE_WIDTH
        return np.asarray((self._lowest < values) & (values < self._highest) & ~coded)

    def mark_gap(self) -> None:
        self._was_warm = False

    def observe(self, value: float, believed: bool, running: bool) -> None:
        """`believed` is what `is_reading` said of the value."""
        self.fault, self.sound = None, False
        if not math.isfinite(value):
            self._missed += 1
            self._was_warm &= running
            if self._missed >= max(self._patience, self._first_wait):
                self.fault = self._fault("non_finite", "has stopped giving values")
            return
        self._missed = self._first_wait = 0
        if not believed:
            self._impossible = min(self._impossible + 1, IMPOSSIBLE_READINGS)
            if self._impossible == IMPOSSIBLE_READINGS:
                words = f"reads {self._with_unit(value)}, which cannot be true"
                self.fault = self._fault("out_of_range", words, "its cable and its scale")
            return
        if self._impossible:
            self._impossible -= 1
        if self._thermal and not self._trained and math.isnan(self._last):
            self._bound((value, value))
        frozen = self._noisy and value == self._last
        # At rest, a sensor may well read a constant zero.
        self._repeats = self._repeats + running if frozen else 0
        self._last = value
        cold = self._kind == "temperature" and self._watch_cold(value, running)
        blamed = self.fault is not None and self.fault.severity != "info"
        if self._repeats >= FROZEN_READINGS and not blamed:
            self.fault = self._fault("flat_line", f"is stuck at {value:.4g}")
        self.sound = not (frozen or cold)

    def _watch_cold(self, value: float, running: bool) -> bool:
        """A probe that fell off, or lost its scale, reads far too cold for a running machine."""
        if not self._trained:
            return False
        under = (self._trained[0] - value) * self._scale
        if under < SUDDEN_FALL:
            self._was_warm = running and under < SUDDEN_FALL / 4
            self._fell, self._cold = False, 0
            return False
        self._fell |= self._was_warm and running
        self._was_warm = False
        self._cold = self._cold + 1 if running else self._cold * self._fell
        check = "its mounting and its scale"
        if self._fell and self._cold >= FALLEN_READINGS:
            words = f"fell to {self._with_unit(value)} at once, while the machine ran on"
            self.fault = self._fault("faint", words, check)
        elif under > TOO_COLD and self._cold >= TOO_COLD_READINGS:
            words = f"reads {self._with_unit(value)}, which is very cold for a running machine"
            self.fault = self._fault("faint", words, check, "info")
        return True

    def _bound(self, usual: tuple[float, float] | None) -> None:
        self._lowest, highest = self._possible(usual)
        # A value past a safety limit is never explained away.
        self._highest = highest if self._channel.high is None else math.inf

    def _possible(self, usual: tuple[float, float] | None) -> tuple[float, float]:
        """The bounds of a true reading. Vibration has no upper one: it may be as bad as it says."""
        if self._thermal:
            lowest, highest = ABSOLUTE_ZERO, math.inf
            if usual:
                low, high = map(self._celsius, usual)
                lowest = max(lowest, min(COLDEST_WEATHER, low - IMPOSSIBLE_STEP))
                highest = HOTTEST_PROBE if high < HOTTEST_PROBE / 4 else math.inf
            return (lowest - self._offset) / self._scale, (highest - self._offset) / self._scale
        if usual and usual[0] > usual[1] / 10 > 0:
            farthest = FARTHEST_FACTOR * usual[1]
            if self._kind in ("drive", "voltage", "pressure", "flow"):
                return -farthest, farthest
            if self._kind == "vibration" and mm_per_second(self._channel):
                return -usual[0] / 2, math.inf
        return -math.inf, math.inf

    def _celsius(self, value: float) -> float:
        return value * self._scale + self._offset

    def _with_unit(self, value: float) -> str:
        return f"{value:.4g} {self._channel.unit}".rstrip()

    def _fault(
        self,
        fault: SensorFaultKind,
        words: str,
        check: str = "its cable and supply",
        severity: Severity = "warning",
    ) -> SensorFault:
        message = f"Sensor {self._channel.name} {words}. Check {check}."
        return SensorFault(fault, message, severity, at_once=True)
