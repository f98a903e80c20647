"""The healthy levels of each regime."""

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Float32s, Float64s, Int64s
from gearwarden.models.decision.evidence import DAMAGE
from gearwarden.models.decision.policy import POLICY
from gearwarden.models.diagnosis.results import Diagnosis
from gearwarden.models.errors import InputError
from gearwarden.models.measure.bands import BandPlan, decibels
from gearwarden.models.measure.tones import ToneScale
from gearwarden.models.state.stops import stopped_regimes
from gearwarden.models.vibration.baseline import SAME_SPEED, Baseline, Regime
from gearwarden.tools.training.observations import Observation, Observations
from gearwarden.tools.training.regimes import (
    LEAST_STEPS,
    agreed_speed,
    label_regimes,
    signalled_stops,
    smoothed,
)

_KNOCK_DB = 6.0
_KURTOSIS_SPREAD = 1.2
_LOAD_MARGIN = 0.05
_TRACKED_SHARE = 0.8


def fit_baseline(found: Observations) -> tuple[Baseline, Int64s]:
    """The baseline, and the regime of each step."""
    steps, plan, machine = found.steps, found.measurer.plan, found.measurer.machine
    levels = np.array([step.levels for step in steps])
    standing = signalled_stops(steps)
    labels = label_regimes(steps, levels[:, :, plan.even].reshape(len(steps), -1), standing)
    masks = [labels == label for label in range(labels.max() + 1)]
    if all(standing[mask].all() for mask in masks):
        raise InputError(
            f"{machine.name}: the recordings hold no {LEAST_STEPS} windows of running at one speed "
            "and load. Record the machine for longer while it runs"
        )
    members = [[steps[i] for i in np.flatnonzero(mask)] for mask in masks]
    spectra = [_mean_spectrum(group) for group in members]
    floor, typical, ceiling = np.stack(
        [np.percentile(smoothed(levels[mask]), [1, 50, 99], axis=0) for mask in masks], axis=1
    ).astype(float)
    scale = ToneScale(plan.bins)
    tones = np.array([scale.profile(psd) for psd in spectra])
    highest_load = max(abs(step.load or 0) for step in steps)
    regimes = [_regime(group, highest_load) for group in members]
    if any(step.signalled is not None for step in steps):
        stopped = [bool(standing[mask].all()) for mask in masks]
    else:
        stopped = stopped_regimes(typical, tones, regimes, plan)
    regimes = [r.as_stop() if stop else r for r, stop in zip(regimes, stopped, strict=True)]
    means = np.array([step.means for step in steps])
    diagnoses = [step.diagnosis for step in steps if step.diagnosis]
    strengths: dict[str, float] = {}
    for diagnosis in diagnoses:
        for key, strength in diagnosis.strengths.items():
            strengths[key] = max(strength, strengths.get(key, strength))
    baseline = Baseline(
        regimes=_with_metrics(regimes),
        typical=np.ascontiguousarray(typical),
        ceiling=ceiling + np.array([_speed_allowance(psd, plan) for psd in spectra]),
        floor=np.ascontiguousarray(floor),
        kurtosis=np.array([_kurtosis_ceiling(g) for g in members]),
        tones=tones,
        bias=np.ascontiguousarray(np.percentile(means, [0.5, 99.5], axis=0).T),
        clipped=np.percentile([step.clipped for step in steps], 90, axis=0),
        flat_at_rest=found.left_out["flat"] >= max(LEAST_STEPS, 0.05 * len(steps)),
        strengths={key: value for key, value in strengths.items() if np.isfinite(value)},
        named=tuple(sorted({f.key for diagnosis in diagnoses for f in diagnosis.findings})),
        defects=_lasting_defects(diagnoses),
    )
    return baseline, labels


def _mean_spectrum(steps: list[Observation]) -> Float32s:
    """Without the knocks, whose ringing would pass for the machine's tones."""
    kept = [(step.levels[:, 0].max(), step.psd) for step in steps if step.psd is not None]
    loudest = np.median([level for level, _ in kept]) + _KNOCK_DB
    calm = [psd for level, psd in kept if level <= loudest]
    return np.asarray(sum(calm) / len(calm))  # np.mean would first copy them all


def _speed_allowance(psd: Float32s, plan: BandPlan) -> Float64s:
    """How much each band would gain if a slightly other speed moved a tone into it."""
    bins = np.arange(plan.bins + 1)
    below = np.pad(np.cumsum(psd, axis=1, dtype=float), ((0, 0), (1, 0)))
    levels = []
    for ratio in 1 + SAME_SPEED * np.array([0, -1, -0.5, 0.5, 1]):
        moved = np.diff([np.interp((bins - 0.5) / ratio + 0.5, bins, row) for row in below])
        levels.append(decibels(plan.powers(np.maximum(moved, 0), None)))
    return np.asarray(np.max(levels, axis=0) - levels[0])


def _kurtosis_ceiling(steps: list[Observation]) -> Float64s:
    """Of the steps without knocks, however many have them."""
    usual, high = np.percentile([step.kurtosis for step in steps], [50, 90], axis=0)
    # A few steps show little of how it wanders.
    return np.asarray(np.minimum(high, _KURTOSIS_SPREAD * usual) * (1 + 2 / len(steps)))


def _velocity(steps: list[Observation]) -> float | None:
    usual = float(np.median([step.mm_s for step in steps]))
    return usual if np.isfinite(usual) else None


def _regime(steps: list[Observation], highest_load: float) -> Regime:
    speeds = [step.rpm for step in steps if step.rpm]
    sensed = [step.rpm for step in steps if step.rpm and step.rpm_is_sensed]
    loads = [step.load for step in steps if step.load is not None]
    tracked = len(speeds) >= _TRACKED_SHARE * len(steps)
    measured: dict[str, list[float]] = {}
    for step in steps:
        for name, value in step.diagnosis.metrics.items() if step.diagnosis else ():
            if np.isfinite(value):
                measured.setdefault(name, []).append(value)
    margin = _LOAD_MARGIN * highest_load
    return Regime(
        stopped=False,
        steps=len(steps),
        rpm=agreed_speed(steps),
        rpm_range=(min(sensed) * (1 - SAME_SPEED), max(sensed) * (1 + SAME_SPEED))
        if sensed
        else None,
        load_range=(min(loads) - margin, max(loads) + margin) if loads else None,
        lines_tracked=tracked,
        mm_s=_velocity(steps),
        metrics={name: float(np.median(values)) for name, values in measured.items()},
    )


def _lasting_defects(diagnoses: list[Diagnosis]) -> tuple[str, ...]:
    """The damage that the last third still shows, about as strongly as ever, in words."""
    late = diagnoses[-max(1, len(diagnoses) // 3) :]
    words = {}
    for finding in (f for diagnosis in late for f in diagnosis.findings if f.fault in DAMAGE):
        early, lately = (
            [f.strength for diagnosis in part for f in diagnosis.findings if f.key == finding.key]
            for part in (diagnoses[: len(late)], late)
        )
        faded = early and np.median(lately) < np.median(early) - POLICY.defect_fading_db
        if 2 * len(lately) >= len(late) and not faded:
            words[finding.key] = finding.message
    return tuple(words.values())


def _with_metrics(regimes: list[Regime]) -> tuple[Regime, ...]:
    """A regime in which no diagnosis happened to run borrows from the nearest speed."""
    measured = [regime for regime in regimes if regime.metrics and regime.rpm]

    def nearest(rpm: float) -> dict[str, float]:
        return min(measured, key=lambda other: abs((other.rpm or 0) - rpm)).metrics

    return tuple(
        structs.replace(r, metrics=nearest(r.rpm)) if measured and r.rpm and not r.metrics else r
        for r in regimes
    )
