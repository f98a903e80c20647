"""What is frozen for a machine's slow channels, and the judge of one row."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Float64s, Int64s, check_array
from gearwarden.models.decision.evidence import Departure
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.scorers.dpca import Dpca
from gearwarden.models.state.operation import Operation
from gearwarden.models.telemetry.channel_range import ChannelRange
from gearwarden.models.telemetry.fusion import AdaptiveGate, Classifier, Gate
from gearwarden.models.telemetry.operation import OperationTracker
from gearwarden.models.telemetry.quantities import quantities
from gearwarden.models.telemetry.ranges import RangeJudge, Ranges
from gearwarden.models.telemetry.stops import RUNNING

LARGEST_Z = 1e9  # keeps squares and float32 finite
_HARM_REMEMBERED = 100  # rows that were compared and showed none
_UNSEEN = "It is running at a load or speed that training did not cover."


class Overview(Struct, frozen=True, kw_only=True):
    """The training rows at a glance, for plots."""

    correlations: Float64s
    view: Float64s  # some rows on the first two principal components
    clusters: Int64s  # of those rows

    def __post_init__(self) -> None:
        check_array("correlations", self.correlations, np.float64, (len(self.correlations),) * 2)
        check_array("PCA view", self.view, np.float64, (None, 2))
        check_array("clusters", self.clusters, np.int64, (len(self.view),), (0, 100))


class TelemetryModel(Struct, frozen=True, kw_only=True):
    settings: TelemetrySettings
    mean: Float64s
    deviation: Float64s
    intervals: Float64s  # the mean number of rows for each value of a channel
    noisy: tuple[bool, ...]  # a constant reading can only be a frozen sensor
    envelope: Ranges | None  # the default method has this,
    gate: Gate | None  # and the paper's has this
    classifier: Classifier | None  # where a cluster is taken for a failure
    dpca: Dpca | None
    overview: Overview
    summary: dict[str, Any]  # for people and plots; nothing is decided by it
    warnings: tuple[str, ...] = ()  # about the training rows; a person should read these first
    longest_stop_seconds: float | None = None  # in training, if its rows had times

    def __post_init__(self) -> None:
        check_array("telemetry mean", self.mean, np.float64, (None,))
        check_array("telemetry deviation", self.deviation, np.float64, (self.width,), (1e-99, 1e99))
        check_array("telemetry intervals", self.intervals, np.float64, (self.width,), (1, 1e12))
        if len(self.noisy) != self.width:
            raise ValueError("the telemetry sensors do not fit its channels")
        forests = [part.forest for part in (self.gate, self.classifier) if part]
        if any(part and part.width != self.width for part in (self.envelope, self.dpca, *forests)):
            raise ValueError("the parts of the telemetry model differ in their number of channels")
        if bool(self.envelope) == bool(self.gate):
            raise ValueError("a telemetry model has either ranges or a gate")
        if not 0 <= (self.longest_stop_seconds or 0) < math.inf:
            raise ValueError("the longest stop is out of range")

    @property
    def width(self) -> int:
        return len(self.mean)

    def limits(self) -> dict[str, float]:
        limits = {"isolation": self.gate.threshold} if self.gate else {"departure": 1.0}
        if self.classifier:
            limits["failure"] = 1 - self.settings.working_above if self.gate else 0.5
        return limits | (self.dpca.limits() if self.dpca else {})

    def channel_ranges(
        self, machine: Machine, regime: int | None = None
    ) -> dict[str, ChannelRange]:
        """By name, over all regimes or in one. The paper's method has none."""
        channels = [machine.channels[i] for i in machine.slow_indices()]
        return {
            channel.name: self.envelope.channel_range(j, regime)
            for j, channel in enumerate(channels)
            if self.envelope and channel.role != "run"
        }

    def start(self, machine: Machine) -> "TelemetryJudge":
        return TelemetryJudge(self, machine)


class TelemetryJudge:
    """`operation` and `compared` describe the row that was judged last."""

    def __init__(self, model: TelemetryModel, machine: Machine) -> None:
        self._model = model
        self._limits = model.limits()
        self._channels = channels = [machine.channels[i] for i in machine.slow_indices()]
        kinds = quantities(channels, model.settings)
        ranges = model.envelope
        self._ranges = RangeJudge(ranges, channels) if ranges else None
        self.tracker = ranges and OperationTracker(ranges, channels, kinds, model.intervals)
        self._duty_channels = set(ranges.regime_channels.tolist() if ranges else ())
        self._shaken = [j for j, kind in enumerate(kinds) if kind in ("vibration", "run")]
        self._signals = [j for j, kind in enumerate(kinds) if kind == "run"]
        self._gate = AdaptiveGate(model.gate, model.settings) if model.gate else None
        self.charts = model.dpca.start() if model.dpca else None
        self._z = np.zeros(model.width)
        self._last_harmed: int | None = None
        self._rows_since_harm = 0
        self.operation = RUNNING
        self.compared = False

    def reset(self) -> None:
        """Tell DPCA that the next row does not follow from the last."""
        if self.charts:
            self.charts.reset()

    def building_up(self) -> list[int]:
        return self._ranges.building_up() if self._ranges else []

    def judge(
        self, row: Float64s, given: Operation | None = None
    ) -> tuple[dict[str, float], Departure | None]:
        """`given` is the state, where something other than the trained ranges settles it."""
        model = self._model
        row = np.ascontiguousarray(row, np.float64)
        if row.shape != (model.width,):
            raise ValueError(f"a telemetry row has {model.width} values, not {row.shape}")
        self.operation, self.compared = given or RUNNING, False
        if self.tracker and self._ranges:
            self.operation = self.tracker.update(row.tolist(), self._ranges.regime, given)
            row = self._believed(row, self.tracker)
        present = np.isfinite(row)
        if not present.any():
            if self.operation.running:
                self.operation = Operation("unknown", reason="The last row held no reading.")
            return {}, None
        if given and given.outside_point:
            return {}, None
        scores, departure = self._judge_ranges(row)
        if not self.operation.judged:
            self.reset()
        elif model.classifier or self._gate or self.charts:
            # A missing value is taken to be as it last was.
            z = np.clip((row - model.mean) / model.deviation, -LARGEST_Z, LARGEST_Z)
            np.copyto(self._z, z, where=present)
            warning = self._judge_jointly(scores)
            if warning and not (departure and departure.harmful):
                departure = warning
        return scores, departure

    def _believed(self, row: Float64s, tracker: OperationTracker) -> Float64s:
        """Without the values that say nothing of the machine's condition."""
        # What shakes a machine that is known to be off is its neighbour, and a start passes
        # through resonances.
        # A stop that has a reason rests on the vibration alone, and so is not known.
        known_stop = self.operation.state == "stopped" and not self.operation.reason
        shaken = tracker.signalled_stop or known_stop or self.operation.state == "settling"
        unused = [*tracker.faults, *(self._shaken if shaken else self._signals)]
        if unused:
            row = row.copy()
            row[unused] = np.nan
        return row

    def _judge_ranges(self, row: Float64s) -> tuple[dict[str, float], Departure | None]:
        ranges, operation = self._ranges, self.operation
        if not (ranges and self.tracker):
            self.compared = operation.judged
            return {}, None
        duty_known = self._duty_channels.isdisjoint(self.tracker.faults)
        scores, departure = ranges.judge(row, not operation.judged, duty_known)
        if operation.state == "running":
            self.operation = (
                Operation("running", ranges.regime)
                if ranges.inside
                else Operation("unseen", ranges.regime, reason=_UNSEEN)
            )
        # A start shows too little to say that a fault has gone, and so does a ramp that excuses
        # the very channel at fault.
        self.compared = departure is not None or operation.state not in ("settling", "unknown")
        if departure and departure.harmful:
            self._last_harmed = [one.name for one in self._channels].index(departure.channel)
            self._rows_since_harm = 0
        elif self._last_harmed is not None and operation.judged:
            self.compared = self._last_harmed not in ranges.building_up()
            self._rows_since_harm += self.compared
            if self._rows_since_harm > _HARM_REMEMBERED:
                self._last_harmed = None
        return scores, departure

    def _judge_jointly(self, scores: dict[str, float]) -> Departure | None:
        model, z = self._model, self._z
        if self.charts:
            scores |= self.charts.score(z)
        if self._gate:
            scores["isolation"] = self._gate.score(z)
        if model.classifier:
            scores["failure"] = model.classifier.failure(
                z, model.settings.forest_weight, as_printed=bool(self._gate)
            )
        for name, words in (
            ("failure", "resemble the failure cluster of the training rows"),
            ("isolation", "are unlike most training rows"),
        ):
            if name in scores and scores[name] > self._limits[name]:
                channel = self._channels[int(np.abs(z).argmax())].name
                return Departure(
                    channel,
                    True,
                    f"The readings {words}; {channel} stands out most.",
                    details={name: scores[name], "limit": self._limits[name]},
                )
        return None
