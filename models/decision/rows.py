"""From one row of slow values to its reading and alarms, by the same decision as waveforms."""

import math
from typing import NamedTuple

from msgspec import structs

from gearwarden.kernels.units import conversion
from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.alarms import AlarmBook
from gearwarden.models.decision.evidence import Evidence, RowEvidence
from gearwarden.models.decision.judge import AlarmJudge, observe_sensors
from gearwarden.models.decision.limits import (
    Bound,
    LimitWatch,
    analyst_bounds,
    safety_bounds,
    zone_bounds,
)
from gearwarden.models.decision.policy import Policy
from gearwarden.models.decision.wording import word_alarm
from gearwarden.models.events import Reading
from gearwarden.models.machine.description import Machine, OperatingPoint
from gearwarden.models.state.operation import Operation
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.telemetry.rows import RowAssessor

ALARM = "telemetry"
_ANYWHERE = OperatingPoint()
_NO_READING = ("non_finite", "out_of_range")  # with these faults a value means nothing


class _Watched(NamedTuple):
    column: int
    scale: float  # from the channel's unit to that of the bounds
    offset: float
    bounds: list[Bound]


class RowJudge:
    def __init__(
        self, machine: Machine, model: TelemetryModel | None, book: AlarmBook, policy: Policy
    ) -> None:
        self._machine, self._book, self._policy = machine, book, policy
        self._names = [machine.channels[i].name for i in machine.slow_indices()]
        self._assessor = RowAssessor(machine, model)
        self._alarm = AlarmJudge(ALARM, policy.telemetry, policy, book, word_alarm)
        self._watched = _watched_columns(machine)
        self._watch = LimitWatch([watched.bounds for watched in self._watched])
        self._unheard = {self._names[watched.column] for watched in self._watched}
        self._least = _least_values(machine)
        self._untrained = model is None
        self._point_columns = machine.indices("speed"), machine.indices("load")
        self.operation = Operation("unknown")

    def mark_gap(self) -> None:
        self._assessor.mark_gap()

    def judge(
        self,
        row: Float64s,
        reading: Reading,
        seconds: float,
        operation: Operation | None = None,
        counts: bool = True,
    ) -> None:
        """`operation` comes from the waveforms, if any. Only a row that `counts` moves an alarm."""
        assessed = self._assessor.assess(row, operation, counts)
        self.operation = operation or self._placed(assessed.operation, row)
        values = dict(zip(self._names, row.tolist(), strict=True))
        present = values
        if not math.isfinite(sum(values.values())):
            present = {name: value for name, value in values.items() if math.isfinite(value)}
        faults = {name: fault for name, fault in assessed.sensors.items() if fault}
        if counts:
            observe_sensors(assessed.sensors, self._book, self._policy)
        measured = [
            math.nan
            if (fault := faults.get(self._names[column])) and fault.fault in _NO_READING
            else row.item(column) * scale + offset
            for column, scale, offset, _ in self._watched
        ]
        evidence = Evidence(
            operation=self.operation,
            breaches=self._watch.passed(measured, seconds, self.operation.running),
            unsound=faults.keys() | (values.keys() - present.keys()) | self._collapsed(assessed),
            compared=assessed.compared,
            departure=assessed.departure,
            negligible=self._is_negligible(assessed, values),
            drives=self._assessor.drives,
            building_up=assessed.building_up,
        )
        decision = self._alarm.judge(evidence, counts)
        reading.values |= present
        reading.scores = assessed.scores | reading.scores
        reading.anomalous |= decision.severity is not None
        reading.doubt = reading.doubt or next((fault.message for fault in faults.values()), "")
        if self._unheard:
            self._unheard -= present.keys()
        if self._unheard and not reading.doubt:
            reading.doubt = f"No value has come yet from {min(self._unheard)}, which has a limit."
        # Sound temperatures do not make a machine healthy whose waveforms were not judged.
        if decision.health is not None and (operation is None or decision.severity):
            reading.health = min(
                decision.health, 100.0 if reading.health is None else reading.health
            )

    def _placed(self, operation: Operation, row: Float64s) -> Operation:
        """A telemetry machine's state, in the light of its [operating_point]."""
        if operation.state == "stopped" and self._untrained:
            return structs.replace(operation, guessed=not operation.signalled)
        if self._machine.operating_point == _ANYWHERE:
            return operation
        rpm, load = (row.item(i[0]) if i else None for i in self._point_columns)
        if operation.judged and not self._machine.operating_point.holds(
            rpm or self._machine.rpm, load
        ):
            return Operation.outside(rpm)
        return operation

    def _collapsed(self, assessed: RowEvidence) -> set[str]:
        """A level far under anything trained is likelier a loose sensor than a cure."""
        departure = assessed.departure
        collapsed = departure and departure.collapsed and not departure.harmful
        return {departure.channel} if departure and collapsed else set()

    def _is_negligible(self, assessed: RowEvidence, values: dict[str, float]) -> bool:
        name = assessed.departure.channel if assessed.departure else ""
        return name in self._least and values[name] < self._least[name]


def _watched_columns(machine: Machine) -> list[_Watched]:
    watched = []
    for column, index in enumerate(machine.slow_indices()):
        channel = machine.channels[index]
        groups = [safety_bounds(channel)]
        if channel.quantity == "velocity":
            groups.append(zone_bounds(machine, channel))
        limits = [limit for limit in machine.limits if index in machine.limit_indices(limit)]
        for bounds in filter(None, groups + [analyst_bounds(limit, channel) for limit in limits]):
            watched.append(_Watched(column, *conversion(channel.unit, bounds[0].unit), bounds))
    return watched


def _least_values(machine: Machine) -> dict[str, float]:
    """The machine file's least amplitude, in the unit of each slow channel that it fits."""
    least, unit = machine.alarm.least_amplitude, machine.alarm.unit
    if least is None or unit is None:
        return {}
    indices = set(machine.indices_giving(unit)) & set(machine.slow_indices())
    channels = (machine.channels[i] for i in indices)
    return {channel.name: least * conversion(unit, channel.unit)[0] for channel in channels}
