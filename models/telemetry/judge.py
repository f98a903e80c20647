"""Alarms on slow values: telemetry rows, or the means and RMS of fast channels."""

import math

from gearwarden.kernels.units import find_unit
from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.alarms import AlarmBook, Rule, worst
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Reading
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.machine.telemetry_settings import DRIVE_QUANTITIES
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.telemetry.ranges import STOPPED_SHARE
from gearwarden.models.telemetry.sensors import SensorWatch

_RULE = Rule("machine", raise_after=5, clear_after=20)
_HEALTH = {0: 100.0, 1: 75.0, 2: 40.0, 3: 5.0}


class SlowValueJudge:
    def __init__(self, machine: Machine, model: TelemetryModel | None, book: AlarmBook) -> None:
        self._channels = [machine.channels[i] for i in machine.slow_indices()]
        self._judge = model.start(machine) if model else None
        self._book = book
        # With no trained stop rule, a drive's own limit is all that tells its running level.
        self._stop_levels = {
            j: STOPPED_SHARE * (channel.low or channel.high or 0)
            for j, channel in enumerate(self._channels)
            if (unit := find_unit(channel.unit))
            and unit.quantity in DRIVE_QUANTITIES
            and not (model and model.envelope)
        }
        self._sensors = [
            SensorWatch(
                channel,
                model.intervals.item(j) if model else 1,
                bool(model and model.noisy[j]),
                book,
            )
            for j, channel in enumerate(self._channels)
        ]

    def mark_gap(self) -> None:
        if self._judge:
            self._judge.reset()

    def judge(self, row: Float64s, reading: Reading, counts: bool = True) -> None:
        """Add the row's verdict to the reading. Only a row that `counts` moves an alarm."""
        values = row.tolist()
        present = {j: value for j, value in enumerate(values) if math.isfinite(value)}
        reading.values |= {self._channels[j].name: value for j, value in present.items()}
        if present and reading.state not in ("stopped", "settling"):
            self._judge_machine(row, present, reading, counts)
        if counts:
            for sensor, value in zip(self._sensors, values, strict=True):
                sensor.observe(value, reading.state == "running")

    def _judge_machine(
        self, row: Float64s, present: dict[int, float], reading: Reading, counts: bool
    ) -> None:
        learned = None
        if self._judge:
            scores, learned = self._judge.judge(row)
            reading.scores = scores | reading.scores
            if reading.state == "unknown":
                reading.state, reading.regime = self._judge.state, self._judge.regime
        elif reading.state == "unknown":
            reading.state = "running"
        beyond = [
            found
            for j, value in present.items()
            if (found := beyond_limits(self._channels[j], value))
            and not self._excuses(j, value < found.evidence["limit"], row)
        ]
        if reading.state == "stopped" and not (learned or beyond):
            return
        condition = worst(*beyond, learned)
        reading.anomalous |= condition is not None
        if self._judge or condition:
            level = SEVERITY_LEVEL[condition.severity] if condition else 0
            reading.health = min(
                _HEALTH[level], 100.0 if reading.health is None else reading.health
            )
        if counts:
            # A start shows too little to say that a fault has gone.
            self._book.observe("telemetry", _RULE, condition, calm=reading.state != "settling")

    def _excuses(self, channel: int, low: bool, row: Float64s) -> bool:
        if low and any(abs(row[j]) < level for j, level in self._stop_levels.items()):
            return True
        return bool(self._judge and self._judge.excuses(channel, low))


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
