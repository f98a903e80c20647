"""Faults of a waveform's measuring chain, which must never pass for faults of the machine."""

from collections.abc import Collection

import numpy as np

from gearwarden.kernels.units import STANDARD_GRAVITY, find_unit
from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.evidence import SensorChecks, SensorFault, SensorFaultKind
from gearwarden.models.events import Severity
from gearwarden.models.machine.description import Channel
from gearwarden.models.measure.features import MEAN, Measurer
from gearwarden.models.measure.steps import Step
from gearwarden.models.state.replay import ReplayWatch
from gearwarden.models.state.tracker import Situation
from gearwarden.models.vibration.baseline import Baseline

_FAINT_DB = 12.0  # under its quietest running level, while another channel runs as usual
_USUAL_DB = 3.0
# Of these the mean is itself measured, so a change in it is no drift.
_STATIC_QUANTITIES = {"torque", "force", "current", "pressure", "power", "flow", "frequency"}
_THERMAL_DRIFT = 1.0  # m/s²: a MEMS accelerometer's offset moves less than this with temperature
_LOST_SIGNAL_STEPS = 30


class SensorWatch:
    """`relearning` names channels that were remounted, of which the baseline says nothing."""

    def __init__(
        self, measurer: Measurer, baseline: Baseline | None, relearning: Collection[str]
    ) -> None:
        self._measurer, self._channels = measurer, measurer.channels
        count = len(self._channels)
        self._usual_clipping = 3 * baseline.clipped if baseline else np.zeros(count)
        self._quietest = np.full(count, -np.inf)
        self._bias = np.tile([-np.inf, np.inf], (count, 1))
        self._rms = np.ones(count)
        self._known = np.array(
            [bool(baseline) and c.name not in relearning for c in self._channels]
        )
        if baseline:
            running = baseline.typical[baseline.running(), :, 0]
            self._quietest[self._known] = running.min(axis=0)[self._known]
            self._bias[self._known] = baseline.bias[self._known]
            self._rms = 10 ** (running.max(axis=0) / 20)
        self._harmless_drift = [_harmless_drift(channel) for channel in self._channels]
        self._gravity = [
            _gravity(channel, *bias)
            for channel, bias in zip(self._channels, self._bias.tolist(), strict=True)
        ]
        self._lost_for: dict[str, int] = {}
        self.replay = ReplayWatch(measurer.plan, count)
        self.working = np.ones(count, bool)  # finite and not flat, in the last step

    def screen(self, step: Step) -> Float64s:
        """Take out of the step the channels that a baseline cannot be held against.

        Returns each channel's share of clipped samples.
        """
        self.working = step.alive.copy()
        if any(self.replay.stuck):
            step.alive[self.replay.stuck] = False
        if np.count_nonzero(self._known):
            step.alive &= self._known
            for i, gravity in enumerate(self._gravity):
                if gravity and _is_rescaled(step.last.indicators.item(i, MEAN), gravity):
                    step.alive[i] = False
            over_quietest = step.levels[:, 0] - self._quietest
            if np.count_nonzero(over_quietest[step.alive] > -_USUAL_DB):
                step.alive &= over_quietest > -_FAINT_DB
        clipped = step.last.clipped
        return np.where(clipped > self._usual_clipping, clipped, 0.0)

    def check(self, step: Step, clipped: Float64s, situation: Situation) -> SensorChecks:
        checks = self._check_signals(step, situation)
        stopped = situation.operation.state == "stopped"
        for i, channel in enumerate(self._channels):
            fault = self._fault(i, step, clipped.item(i), situation)
            # A stop hides clipping and dead channels, so it proves no repair.
            if fault or not stopped:
                checks[channel.name] = fault
        return checks

    def _fault(
        self, i: int, step: Step, clipped: float, situation: Situation
    ) -> SensorFault | None:
        channel, state = self._channels[i], situation.operation.state
        mean, level = step.last.indicators.item(i, MEAN), step.levels.item(i, 0)
        if not self.working.item(i):
            if not np.isfinite(level):
                words = "sends values that are not numbers. Check the sensor and its converter."
                return _fault(channel, "non_finite", words)
            words = f"shows a flat line at {mean:.4g} {channel.unit}".rstrip()
            words += ". Check its cable, plug and supply."
            return None if state == "stopped" else _fault(channel, "flat_line", words)
        if self.replay.stuck[i]:
            words = "sends the same samples again and again. Restart the sensor or its converter."
            return _fault(channel, "flat_line", words)
        if (gravity := self._gravity[i]) and _is_rescaled(mean, gravity):
            words = (
                f"reads gravity as {mean:.3g} {channel.unit}, against {gravity:.3g} in training. "
                "Check its unit and range, and whether it has been turned or has come off."
            )
            return _fault(channel, "faint" if abs(mean) < abs(gravity) else "bias_drift", words)
        if self._known.item(i) and (situation.faint or not step.alive.item(i)):
            times = 10 ** ((self._quietest.item(i) - level) / 20)
            words = (
                f"reads {times:.0f} times less than in training, while the machine runs. Check "
                "that it is still fixed to the machine, and its unit and gain."
            )
            if situation.faint and (step.last.run or step.last.rpm_is_sensed):
                words += " If the machine stands, its run or speed signal is stuck."
            return None if state == "stopped" else _fault(channel, "faint", words)
        if clipped:
            words = (
                f"is clipping: {clipped:.1%} of its samples lie on the ends of its range. Check "
                "the gain and range; if neither has changed, the machine is shaking hard."
            )
            return _fault(channel, "clipping", words, clipped_share=round(clipped, 4))
        return self._drift(i, mean, level)

    def _drift(self, i: int, mean: float, level: float) -> SensorFault | None:
        channel, (low, high) = self._channels[i], self._bias[i].tolist()
        if low <= mean <= high:
            return None
        drift = mean - (high if mean > high else low)
        # Violent vibration moves the mean of a short window too.
        rms = max(float(self._rms[i]), 10 ** (level / 20) / 2)
        if abs(drift) < max(2 * rms, self._harmless_drift[i]):
            return None
        words = (
            f"has drifted: its mean is {mean:.4g}, against {low:.4g} to {high:.4g} "
            f"{channel.unit} in training. Check its supply, cable and mounting."
        )
        severity: Severity = "warning" if abs(drift) > 4 * rms else "info"
        return _fault(channel, "bias_drift", words, severity, drift=drift)

    def _check_signals(self, step: Step, situation: Situation) -> dict[str, SensorFault | None]:
        """The run, speed and load signals. These lag, so they are given time."""
        measurer, last = self._measurer, step.last
        checks: dict[str, SensorFault | None] = {}
        decisive = measurer.run_channel if last.run is False else measurer.shaft.channel
        for channel, present in (
            (measurer.run_channel, last.run is not None),
            (measurer.shaft.channel, last.rpm_is_sensed),
            (measurer.load_channel, last.load is not None),
        ):
            if channel is None:
                continue
            running = situation.operation.running
            belied = situation.signal_belied and channel is decisive
            belied |= running and channel is measurer.shaft.channel and last.rpm == 0
            if present and not belied:
                self._lost_for[channel.name] = 0
                if running:
                    checks[channel.name] = None
                continue
            self._lost_for[channel.name] = self._lost_for.get(channel.name, 0) + 1
            if self._lost_for[channel.name] >= _LOST_SIGNAL_STEPS:
                checks[channel.name] = _lost_signal(channel, present)
        return checks


def _lost_signal(channel: Channel, present: bool) -> SensorFault:
    words = (
        "does not agree with the machine's vibration, and may be stuck"
        if present
        else "gives no values"
    )
    message = f"Sensor {channel.name} {words}. Check the sensor and its cable."
    return SensorFault("flat_line" if present else "non_finite", message, at_once=True)


def _gravity(channel: Channel, low: float, high: float) -> float | None:
    """The steady part of gravity that an axis showed in training, if that was a good part."""
    unit, mean = find_unit(channel.unit), (low + high) / 2
    if not unit or unit.quantity != "acceleration" or not high - low < abs(mean) / 2:
        return None
    return mean if 0.4 < abs(mean) * unit.scale / STANDARD_GRAVITY < 1.3 else None


def _is_rescaled(mean: float, gravity: float) -> bool:
    return not 1 / 3 < mean / gravity < 3


def _harmless_drift(channel: Channel) -> float:
    unit = find_unit(channel.unit)
    if unit and unit.quantity in _STATIC_QUANTITIES:
        return np.inf
    return _THERMAL_DRIFT / unit.scale if unit and unit.quantity == "acceleration" else 0.0


def _fault(
    channel: Channel,
    fault: SensorFaultKind,
    words: str,
    severity: Severity = "warning",
    **details: float,
) -> SensorFault:
    return SensorFault(fault, f"Sensor {channel.name} {words}", severity, details=details)
