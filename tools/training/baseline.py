"""The healthy levels of each regime."""

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Float32s, Float64s, Int64s
from gearwarden.models.bundle.model import RATE_TOLERANCE
from gearwarden.models.errors import InputError
from gearwarden.models.measure.bands import BandPlan, decibels
from gearwarden.models.measure.tones import KnownTones, ToneScale, compare_tones
from gearwarden.models.state.operating import STOP_DROP_DB, is_bare_noise
from gearwarden.models.vibration.baseline import Baseline, Regime
from gearwarden.tools.training.observations import Observation, Observations
from gearwarden.tools.training.regimes import LEAST_STEPS, label_regimes, sensed_stops, smoothed

_SURE_STOP_DB = 20.0  # a gap that no change of speed or load between neighbours explains
_KNOCK_DB = 6.0
_LOAD_MARGIN = 0.05
_TRACKED_SHARE = 0.8


def fit_baseline(found: Observations) -> tuple[Baseline, Int64s]:
    """The baseline, and the regime of each step."""
    steps, plan, machine = found.steps, found.measurer.plan, found.measurer.machine
    levels = np.array([step.levels for step in steps])
    standing = sensed_stops(steps, machine.rpm)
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
    if any(step.rpm_is_sensed for step in steps):
        stopped = [bool(standing[mask].all()) for mask in masks]
    else:
        stopped = _stops_by_level(typical, tones, plan)
    highest_load = max(abs(step.load or 0) for step in steps)
    regimes = [_regime(*pair, highest_load) for pair in zip(members, stopped, strict=True)]
    means = np.array([step.means for step in steps])
    diagnoses = [step.diagnosis for step in steps if step.diagnosis]
    strengths: dict[str, float] = {}
    for diagnosis in diagnoses:
        for key, strength in diagnosis.strengths.items():
            strengths[key] = max(strength, strengths.get(key, strength))
    baseline = Baseline(
        regimes=_with_metrics(_with_speeds(regimes, tones, machine.rpm)),
        typical=np.ascontiguousarray(typical),
        ceiling=ceiling + np.array([_speed_allowance(psd, plan) for psd in spectra]),
        floor=np.ascontiguousarray(floor),
        kurtosis=np.array([np.percentile([s.kurtosis for s in g], 90, axis=0) for g in members]),
        tones=tones,
        bias=np.ascontiguousarray(np.percentile(means, [0.5, 99.5], axis=0).T),
        clipped=np.percentile([step.clipped for step in steps], 90, axis=0),
        flat_at_rest=found.left_out["flat"] >= max(LEAST_STEPS, 0.05 * len(steps)),
        strengths={key: value for key, value in strengths.items() if np.isfinite(value)},
        named=tuple(sorted({f.key for diagnosis in diagnoses for f in diagnosis.findings})),
    )
    return baseline, labels


def _mean_spectrum(steps: list[Observation]) -> Float32s:
    """Without the knocks, whose ringing would pass for the machine's tones."""
    kept = [(step.levels[:, 0].max(), step.psd) for step in steps if step.psd is not None]
    loudest = np.median([level for level, _ in kept]) + _KNOCK_DB
    return np.asarray(np.mean([psd for level, psd in kept if level <= loudest], axis=0))


def _speed_allowance(psd: Float32s, plan: BandPlan) -> Float64s:
    """How much each band would gain if a slightly other speed moved a tone into it."""
    bins = np.arange(plan.bins + 1)
    below = np.pad(np.cumsum(psd, axis=1, dtype=float), ((0, 0), (1, 0)))
    levels = []
    for ratio in 1 + RATE_TOLERANCE * np.array([0, -1, -0.5, 0.5, 1]):
        moved = np.diff([np.interp((bins - 0.5) / ratio + 0.5, bins, row) for row in below])
        levels.append(decibels(plan.powers(np.maximum(moved, 0), None)))
    return np.asarray(np.max(levels, axis=0) - levels[0])


def _stops_by_level(typical: Float64s, tones: Float32s, plan: BandPlan) -> list[bool]:
    """A stop is far quieter than running, and either featureless or beyond a wide gap.

    But where a louder regime's tones come back at lower frequencies, it is slow running.
    """
    overall = typical[:, :, 0]
    stopped = []
    for i in range(len(typical) - 1):
        drops = (overall[i + 1 :] - overall[i]).max(axis=1)
        featureless = is_bare_noise(typical[i, :, plan.even], tones[i])
        quiet = drops.min() >= _SURE_STOP_DB or (featureless and drops.max() >= STOP_DROP_DB)
        _, ratio = compare_tones([KnownTones(louder) for louder in tones[i + 1 :]], tones[i])
        stopped.append(bool(quiet) and (ratio or 1) >= 1)
    return [*stopped, False]


def _regime(steps: list[Observation], stopped: bool, highest_load: float) -> Regime:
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
        stopped=stopped,
        steps=len(steps),
        rpm=float(np.median(speeds)) if 2 * len(speeds) > len(steps) and not stopped else None,
        rpm_range=(min(sensed) * (1 - RATE_TOLERANCE), max(sensed) * (1 + RATE_TOLERANCE))
        if sensed
        else None,
        load_range=(min(loads) - margin, max(loads) + margin) if loads else None,
        lines_tracked=tracked,
        metrics={name: float(np.median(values)) for name, values in measured.items()},
    )


def _with_speeds(regimes: list[Regime], tones: Float32s, nominal: float | None) -> list[Regime]:
    """Where no speed was found near the nominal one, work it out from a regime that has one."""
    known = [i for i, regime in enumerate(regimes) if regime.rpm]
    completed = []
    for i, regime in enumerate(regimes):
        if not (regime.rpm or regime.stopped):
            rpm = nominal
            if known:
                matches, ratio = compare_tones([KnownTones(tones[k]) for k in known], tones[i])
                rpm = (regimes[known[matches[0]]].rpm or 0) * (ratio or 0) or nominal
            regime = structs.replace(regime, rpm=rpm)
        completed.append(regime)
    return completed


def _with_metrics(regimes: list[Regime]) -> tuple[Regime, ...]:
    """A regime in which no diagnosis happened to run borrows from the nearest speed."""
    measured = [regime for regime in regimes if regime.metrics and regime.rpm]

    def nearest(rpm: float) -> dict[str, float]:
        return min(measured, key=lambda other: abs((other.rpm or 0) - rpm)).metrics

    return tuple(
        structs.replace(r, metrics=nearest(r.rpm)) if measured and r.rpm and not r.metrics else r
        for r in regimes
    )
