"""Alarms on slow values: telemetry rows, or the means and RMS of fast channels."""

import math

from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.alarms import AlarmBook, Rule, worst
from gearwarden.models.events import SEVERITY_LEVEL, Condition, Reading
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.state.operation import Operation
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.telemetry.rows import RowAssessor

_RULE = Rule("machine", raise_after=5, clear_after=20)
_SENSOR = Rule("sensor", raise_after=1, clear_after=5)
_HEALTH = {0: 100.0, 1: 75.0, 2: 40.0, 3: 5.0}


class SlowValueJudge:
    def __init__(self, machine: Machine, model: TelemetryModel | None, book: AlarmBook) -> None:
        self._channels = [machine.channels[i] for i in machine.slow_indices()]
        self._assessor = RowAssessor(machine, model)
        self._alone, self._trained = machine.kind == "telemetry", model is not None
        self._book = book

    def mark_gap(self) -> None:
        self._assessor.mark_gap()

    def judge(self, row: Float64s, reading: Reading, counts: bool = True) -> None:
        """Add the row's verdict to the reading. Only a row that `counts` moves an alarm."""
        pairs = zip(self._channels, row.tolist(), strict=True)
        present = {channel: value for channel, value in pairs if math.isfinite(value)}
        reading.values |= {channel.name: value for channel, value in present.items()}
        given = None if self._alone else Operation(reading.state, reading.regime)
        found = self._assessor.assess(row, given, counts)
        operation = found.operation
        reading.scores, reading.state = found.scores | reading.scores, operation.state
        if self._alone and operation.state == "running":
            reading.regime = operation.regime
        for name, fault in found.sensors.items():
            wrong = None
            if fault:
                evidence = {"fault": fault.fault, "channel": name}
                wrong = Condition(fault.severity, fault.message, evidence)
            self._book.observe(f"sensor.{name}", _SENSOR, wrong)
        conditions = []
        for channel, value in present.items():
            excused = operation.state == "settling" and channel.name in self._assessor.drives
            if channel.low is not None and value < channel.low:
                excused = not operation.running or channel.name in found.building_up
            conditions.append(None if excused else beyond_limits(channel, value))
        if departure := found.departure:
            evidence = {"channel": departure.channel, **departure.details}
            evidence |= {"fault": departure.fault} if departure.fault else {}
            conditions.append(
                Condition("warning" if departure.harmful else "info", departure.message, evidence)
            )
        condition = worst(*conditions)
        if not (condition or operation.running):
            return
        reading.anomalous |= condition is not None
        if self._trained or condition:
            health = _HEALTH[SEVERITY_LEVEL[condition.severity] if condition else 0]
            reading.health = min(health, 100.0 if reading.health is None else reading.health)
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
