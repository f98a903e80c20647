"""Faults of the measuring chain, which must never pass for faults of the machine."""

from collections.abc import Sequence

import numpy as np

from gearwarden.kernels.units import find_unit
from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.alarms import AlarmBook, Rule
from gearwarden.models.events import Condition, Severity
from gearwarden.models.machine.description import Channel
from gearwarden.models.measure.features import MEAN
from gearwarden.models.measure.steps import Step
from gearwarden.models.vibration.baseline import Baseline

_RULE = Rule("sensor", raise_after=4, clear_after=10)
_DEAD_DB = 30.0  # under its quietest running level, while another channel runs as usual
# Of these the mean is itself measured, so a change in it is no drift.
_STATIC_QUANTITIES = {"torque", "force", "current", "pressure", "power", "flow", "frequency"}
_THERMAL_DRIFT = 1.0  # m/s²: a MEMS accelerometer's offset moves less than this with temperature


class SensorChecks:
    def __init__(self, channels: Sequence[Channel], baseline: Baseline | None) -> None:
        self._channels = channels
        self._alarms = [f"sensor.{channel.name}" for channel in channels]
        count = len(channels)
        self._usual_clipping = 3 * baseline.clipped if baseline else np.zeros(count)
        self._quietest = np.full(count, -np.inf)
        self._bias = np.tile([-np.inf, np.inf], (count, 1))
        self._rms = np.ones(count)
        if baseline:
            running = baseline.typical[[not regime.stopped for regime in baseline.regimes], :, 0]
            self._quietest = running.min(axis=0)
            self._rms = 10 ** (running.max(axis=0) / 20)
            self._bias = baseline.bias
        self._harmless_drift = [_harmless_drift(channel) for channel in channels]

    def screen(self, step: Step) -> Float64s:
        """Take dead channels out of the step; return each channel's share of clipped samples."""
        over_quietest = step.levels[:, 0] - self._quietest
        if (over_quietest[step.alive] > -3).any():
            step.alive &= over_quietest > -_DEAD_DB
        clipped = step.last.clipped
        return np.where(clipped > self._usual_clipping, clipped, 0.0)

    def observe(self, book: AlarmBook, step: Step, clipped: Float64s, stopped: bool) -> bool:
        """Tell the book about every channel; True if any is at fault."""
        faulty = False
        for i, alarm in enumerate(self._alarms):
            condition = self._fault(i, step, float(clipped[i]), stopped)
            # A stop hides clipping and dead channels, so it proves no repair.
            if condition or not stopped:
                book.observe(alarm, _RULE, condition)
            faulty |= condition is not None
        return faulty

    def _fault(self, i: int, step: Step, clipped: float, stopped: bool) -> Condition | None:
        channel = self._channels[i]
        mean = float(step.last.indicators[i, MEAN])
        if not step.alive[i]:
            if not np.isfinite(step.levels[i, 0]):
                words = "sends values that are not numbers. Check the sensor and its converter."
                return _condition(channel, "non_finite", words)
            if stopped:
                return None
            words = f"shows a flat line at {mean:.4g} {channel.unit}".rstrip()
            return _condition(channel, "flat_line", f"{words}. Check its cable, plug and supply.")
        if clipped:
            words = (
                f"is clipping: {clipped:.1%} of its samples lie on the ends of its range. Check "
                "the gain and range; if neither has changed, the machine is shaking hard."
            )
            return _condition(channel, "clipping", words, clipped_share=round(clipped, 4))
        low, high = self._bias[i].tolist()
        if low <= mean <= high:
            return None
        drift = mean - (high if mean > high else low)
        # Violent vibration moves the mean of a short window too.
        rms = max(float(self._rms[i]), 10 ** (float(step.levels[i, 0]) / 20) / 2)
        if abs(drift) < max(2 * rms, self._harmless_drift[i]):
            return None
        words = (
            f"has drifted: its mean is {mean:.4g}, against {low:.4g} to {high:.4g} "
            f"{channel.unit} in training. Check its supply, cable and mounting."
        )
        severity: Severity = "warning" if abs(drift) > 4 * rms else "info"
        return _condition(channel, "bias_drift", words, severity, drift=drift)


def _harmless_drift(channel: Channel) -> float:
    unit = find_unit(channel.unit)
    if unit and unit.quantity in _STATIC_QUANTITIES:
        return np.inf
    return _THERMAL_DRIFT / unit.scale if unit and unit.quantity == "acceleration" else 0.0


def _condition(
    channel: Channel, fault: str, words: str, severity: Severity = "warning", **evidence: float
) -> Condition:
    return Condition(
        severity,
        f"Sensor {channel.name} {words}",
        {"fault": fault, "channel": channel.name, **evidence},
    )
