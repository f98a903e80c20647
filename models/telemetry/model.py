"""What is frozen for a machine's slow channels, and the judge of one row."""

from typing import Any

import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Float64s, Int64s, check_array
from gearwarden.models.events import Condition, OperatingState
from gearwarden.models.machine.description import Machine
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.scorers.dpca import Dpca
from gearwarden.models.telemetry.fusion import AdaptiveGate, Classifier, Gate
from gearwarden.models.telemetry.ranges import RangeJudge, Ranges

LARGEST_Z = 1e9  # keeps squares and float32 finite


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
    summary: dict[str, Any]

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
            raise ValueError("a telemetry model has either an envelope or a gate")

    @property
    def width(self) -> int:
        return len(self.mean)

    def limits(self) -> dict[str, float]:
        limits = {"isolation": self.gate.threshold} if self.gate else {"departure": 1.0}
        if self.classifier:
            limits["failure"] = 1 - self.settings.working_above if self.gate else 0.5
        return limits | (self.dpca.limits() if self.dpca else {})

    def start(self, machine: Machine) -> "TelemetryJudge":
        return TelemetryJudge(self, machine)


class TelemetryJudge:
    """`state` and `regime` describe the row that was judged last."""

    def __init__(self, model: TelemetryModel, machine: Machine) -> None:
        self._model = model
        self._limits = model.limits()
        self._channels = [machine.channels[i] for i in machine.slow_indices()]
        self._envelope = RangeJudge(model.envelope, self._channels) if model.envelope else None
        self._gate = AdaptiveGate(model.gate, model.settings) if model.gate else None
        self.charts = model.dpca.start() if model.dpca else None
        self._z = np.zeros(model.width)
        self.state: OperatingState = "running"
        self.regime: int | None = None

    def reset(self) -> None:
        """Tell DPCA that the next row does not follow from the last."""
        if self.charts:
            self.charts.reset()

    def excuses(self, channel: int, low: bool) -> bool:
        """Whether a stop or a start explains that the last row was past a safety limit."""
        return bool(self._envelope and self._envelope.excuses(channel, low))

    def judge(self, row: Float64s) -> tuple[dict[str, float], Condition | None]:
        model = self._model
        row = np.ascontiguousarray(row, np.float64)
        if row.shape != (model.width,):
            raise ValueError(f"a telemetry row has {model.width} values, not {row.shape}")
        present = np.isfinite(row)
        if not present.any():
            self.state = "unknown"
            return {}, None
        scores: dict[str, float] = {}
        condition = None
        self.state = "running"
        if self._envelope:
            scores, condition = self._envelope.judge(row)
            self.state = self._envelope.state
            self.regime = self._envelope.regime if self.state == "running" else None
        if self.state in ("stopped", "settling"):
            self.reset()
        elif model.classifier or self._gate or self.charts:
            # A missing value is taken to be as it last was.
            z = np.clip((row - model.mean) / model.deviation, -LARGEST_Z, LARGEST_Z)
            np.copyto(self._z, z, where=present)
            warning = self._judge_jointly(scores)
            if warning and not (condition and condition.severity == "warning"):
                condition = warning
        return scores, condition

    def _judge_jointly(self, scores: dict[str, float]) -> Condition | None:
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
                return Condition(
                    "warning",
                    f"The readings {words}; {channel} stands out most.",
                    {"channel": channel, name: scores[name], "limit": self._limits[name]},
                )
        return None
