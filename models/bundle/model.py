"""A trained model: everything that is frozen at training."""

from typing import Any

import numpy as np
from msgspec import Struct, field, structs

from gearwarden.models.arrays import Float64s
from gearwarden.models.current.baseline import CurrentBaseline
from gearwarden.models.decision.policy import POLICY
from gearwarden.models.errors import InputError
from gearwarden.models.lstm.model import Lstm
from gearwarden.models.machine.compare import sensor_difference
from gearwarden.models.machine.description import MAX_SAMPLE_RATE, Machine
from gearwarden.models.measure.features import Measurer
from gearwarden.models.measure.tones import ToneScale
from gearwarden.models.scorers.novelty import Novelty
from gearwarden.models.spectra import Spectra
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.vibration.baseline import Baseline

RATE_TOLERANCE = 0.02  # the shift of frequency that a baseline's ceilings allow for


class Model(Struct, frozen=True, kw_only=True):
    machine: Machine
    first_machine: Machine | None = None  # as at the first training, once it has been extended
    sample_rate: float | None = None
    features: tuple[str, ...] = ()
    baseline: Baseline | None = None
    current: CurrentBaseline | None = None  # where a current showed a supply line
    novelty: Novelty | None = None
    lstm: Lstm | None = None
    telemetry: TelemetryModel | None = None
    slow_examples: Float64s = field(default_factory=lambda: np.zeros((1, 0)))  # for test vectors
    regime_spectra: tuple[Spectra, ...] = ()  # of a typical window of each running regime
    baseline_spectra: Spectra | None = None  # in their place, in a file of format 1
    summary: dict[str, Any] = {}

    def __post_init__(self) -> None:
        slow = len(self.machine.slow_indices())
        if self.telemetry and self.telemetry.width != slow:
            raise ValueError("the telemetry model does not fit the machine's channels")
        if self.machine.kind == "waveform":
            self._check_waveform_parts()
        elif not self.telemetry or self.baseline or self.novelty or self.lstm:
            raise ValueError("a telemetry machine needs a telemetry model and no other")

    def _check_waveform_parts(self) -> None:
        baseline, novelty, rate = self.baseline, self.novelty, self.sample_rate
        if not (baseline and novelty and rate and 0 < rate <= MAX_SAMPLE_RATE):
            raise ValueError("a waveform machine needs a sample rate, a baseline and scorers")
        measurer = Measurer(self.measured_as(), rate)
        if (
            baseline.typical.shape[1:] != (len(measurer.channels), measurer.plan.columns)
            or baseline.tones.shape[1] != ToneScale(measurer.plan.bins).points
            or novelty.centres.shape != (len(baseline.regimes), len(self.features))
            or list(self.features) != measurer.feature_names()
        ):
            raise ValueError("the baseline or the scorers do not fit the machine's features")

    def measured_as(self) -> Machine:
        """The description that fixed the bands and the features."""
        return self.first_machine or self.machine

    def healthy_spectra(self) -> tuple[Spectra, ...]:
        return self.regime_spectra or ((self.baseline_spectra,) if self.baseline_spectra else ())

    def longest_stop(self) -> float | None:
        """In seconds, of those in the training rows."""
        return self.telemetry.longest_stop_seconds if self.telemetry else None

    def limits(self) -> dict[str, float]:
        """The limit of each score that a reading can hold."""
        limits = self.telemetry.limits() if self.telemetry else {}
        if self.novelty:
            limits = limits | {"rise": POLICY.warning_db} | self.novelty.limits()
        return limits | ({"lstm": self.lstm.limit} if self.lstm else {})

    def fitted_to(self, machine: Machine, sample_rate: float | None) -> Machine:
        """The machine file in force, but for the settings that only a new training can change."""
        trained = self.machine
        if difference := sensor_difference(machine, trained):
            raise InputError(
                f"{machine.name}: the machine file does not fit the model: {difference}. Use the "
                "model's machine file, or train again"
            )
        rate = self.sample_rate
        if rate and sample_rate and abs(sample_rate / rate - 1) > RATE_TOLERANCE:
            raise InputError(
                f"{machine.name}: samples come at {sample_rate:g} Hz, but the model was trained "
                f"at {rate:g} Hz. Set the source to that rate, or train again"
            )
        for name in machine.alarm.scorers:
            if name not in self.limits():
                raise InputError(
                    f"{machine.name}: alarm, scorers: {name!r} is not one of the model's scores: "
                    f"{', '.join(self.limits())}"
                )
        return structs.replace(
            machine,
            sample_rate=trained.sample_rate,
            window=trained.window_seconds(),
            mesh_cycles=None,
            osvm=trained.osvm,
            dpca=trained.dpca,
            telemetry=trained.telemetry,
        )
