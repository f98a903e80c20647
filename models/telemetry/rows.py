"""From one row of slow values to its evidence: state, sensors, departure and scores."""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.decision.evidence import RowEvidence, SensorFault
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.steps import STEP_SECONDS
from gearwarden.models.state.operation import Operation
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.telemetry.quantities import quantities
from gearwarden.models.telemetry.sensors import SensorWatch
from gearwarden.models.telemetry.stops import UntrainedStops

# Beside a waveform a row is a step, and a slow source may speak only every few minutes.
FIRST_VALUE_SECONDS = 900


class RowAssessor:
    """For a telemetry machine's rows, or the means and RMS of a waveform machine's channels."""

    def __init__(self, machine: Machine, model: TelemetryModel | None) -> None:
        channels = [machine.channels[i] for i in machine.slow_indices()]
        settings = model.settings if model else machine.telemetry
        kinds = quantities(channels, settings)
        self._names = [channel.name for channel in channels]
        self._judge = model.start(machine) if model else None
        ranges = model.envelope if model else None
        self._untrained = None if ranges else UntrainedStops(channels, kinds, settings.window)
        step = max(machine.window_seconds(), STEP_SECONDS)
        first_wait = round(FIRST_VALUE_SECONDS / step) if machine.kind == "waveform" else 0
        self._sensors = [
            SensorWatch(
                channel,
                kinds[j],
                model.intervals.item(j) if model else 1.0,
                bool(model and model.noisy[j]),
                ranges.overall(j) if ranges else None,
                first_wait,
            )
            for j, channel in enumerate(channels)
        ]
        self.drives = frozenset(
            name for name, kind in zip(self._names, kinds, strict=True) if kind == "drive"
        )

    def mark_gap(self) -> None:
        if self._judge:
            self._judge.reset()
        for sensor in self._sensors:
            sensor.mark_gap()

    def assess(
        self, row: Float64s, operation: Operation | None = None, counts: bool = True
    ) -> RowEvidence:
        """`operation` is what the waveforms show, if there are any, and is given back unchanged.

        Only a row that `counts` is evidence about a sensor.
        """
        values = row.tolist()
        believed = list(map(SensorWatch.is_reading, self._sensors, values))
        readings = row if all(believed) else np.where(believed, row, np.nan)
        building_up: list[int] = []
        if self._untrained:
            operation = self._untrained.update(readings, operation)
            building_up = self._untrained.building_up()
        judge = self._judge
        scores, departure = judge.judge(readings, operation) if judge else ({}, None)
        if judge:
            operation, building_up = operation or judge.operation, building_up + judge.building_up()
        assert operation
        return RowEvidence(
            operation=operation,
            sensors=self._check_sensors(values, believed, operation) if counts else {},
            compared=bool(judge and judge.compared),
            departure=departure,
            scores=scores,
            building_up=frozenset(self._names[j] for j in building_up),
        )

    def _check_sensors(
        self, values: list[float], believed: list[bool], operation: Operation
    ) -> dict[str, SensorFault | None]:
        tracker = self._judge.tracker if self._judge else None
        faults, unproven = (tracker.faults, tracker.unproven()) if tracker else ({}, [])
        checks: dict[str, SensorFault | None] = {}
        running = operation.state == "running"
        for j, sensor in enumerate(self._sensors):
            sensor.observe(values[j], believed[j], running)
            if fault := faults.get(j) or sensor.fault:
                checks[self._names[j]] = fault
            elif sensor.sound and j not in unproven:
                checks[self._names[j]] = None
        return checks
