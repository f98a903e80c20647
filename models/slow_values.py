"""Alarms on slow values: telemetry rows, or the means and RMS of fast channels."""

import math

from gearwarden.models.alarms import AlarmBook, Rule, worst
from gearwarden.models.arrays import Float64s
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Reading
from gearwarden.models.machine import Channel, Machine
from gearwarden.models.telemetry.model import TelemetryModel

_RULE = Rule("machine", raise_after=5, clear_after=20)
_MISSING = Rule("sensor", raise_after=30, clear_after=5)
_HEALTH = {0: 100.0, 1: 75.0, 2: 40.0, 3: 5.0}


class SlowValueJudge:
    def __init__(self, machine: Machine, model: TelemetryModel | None, book: AlarmBook) -> None:
        self._channels = [machine.channels[i] for i in machine.slow_indices()]
        self._judge = model.start(machine) if model else None
        self._book = book

    def mark_gap(self) -> None:
        if self._judge:
            self._judge.reset()

    def judge(self, row: Float64s, reading: Reading, counts: bool = True) -> None:
        """Add the row's verdict to the reading. Only a row that `counts` moves an alarm."""
        beyond = []
        for channel, value in zip(self._channels, row.tolist(), strict=True):
            present = math.isfinite(value)
            if present:
                reading.values[channel.name] = value
                beyond.append(beyond_limits(channel, value))
            if counts:
                missing = None if present else missing_values(channel)
                self._book.observe(f"sensor.{channel.name}", _MISSING, missing)
        if not beyond or reading.state in ("stopped", "settling"):
            return
        learned = None
        if self._judge:
            scores, learned = self._judge.judge(row)
            reading.scores = scores | reading.scores
            if reading.state == "unknown":
                reading.state, reading.regime = self._judge.state, self._judge.regime
        elif reading.state == "unknown":
            reading.state = "running"
        if reading.state == "stopped":
            # Low values are what a stop looks like, but a dead current sensor must not hide a fire.
            beyond = [c for c in beyond if c and c.evidence["value"] > c.evidence["limit"]]
            if not (learned or beyond):
                return
        condition = worst(*beyond, learned)
        reading.anomalous |= condition is not None
        if self._judge or condition:
            level = SEVERITY_LEVEL[condition.severity] if condition else 0
            reading.health = min(
                _HEALTH[level], 100.0 if reading.health is None else reading.health
            )
        if counts:
            self._book.observe("telemetry", _RULE, condition)


def beyond_limits(channel: Channel, value: float, quantity: str = "") -> Condition | None:
    """The machine file's own safety limits, which need no model."""
    if channel.high is not None and value > channel.high:
        side, limit = "above", channel.high
    elif channel.low is not None and value < channel.low:
        side, limit = "below", channel.low
    else:
        return None
    unit = f" {channel.unit}".rstrip()
    return Condition(
        "danger",
        f"{channel.name}{quantity} is {value:.4g}{unit}, {side} its safety limit of "
        f"{limit:g}{unit}. Check the machine now.",
        {"channel": channel.name, "value": value, "limit": limit},
    )


def missing_values(channel: Channel) -> Condition:
    return Condition(
        "warning",
        f"Sensor {channel.name} has stopped giving values. Check its cable and supply.",
        {"fault": "non_finite", "channel": channel.name},
    )
