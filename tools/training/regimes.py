"""Finding the regimes in healthy data: by sensed speed and load first, then by spectrum."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import median_filter

from gearwarden.models.arrays import Float32s, Float64s, Floats, Int64s
from gearwarden.models.state.signals import STOP_SPEED_SHARE
from gearwarden.models.vibration.baseline import MAX_REGIMES
from gearwarden.models.vibration.rise import SMOOTHING_STEPS
from gearwarden.tools.training.observations import Observation

LEAST_STEPS = 8
_LEAST_CHOSEN_STEPS = 3
LEFT_OUT = -1
SPEED_SPAN = 0.04
LOAD_SPAN = 0.15  # of the highest load
_APART_DB = 4.0  # on average over all bands; run-in and warm-up move them less
_HOP_DB = 10.0
_REACH = 1.25
_SWEPT = 0.5
_TRACED = 0.75


def signalled_stops(steps: list[Observation]) -> NDArray[np.bool_]:
    """By the run or speed signal. Where no speed is stated, the fastest seen is the measure."""
    speeds = np.array([s.rpm if s.rpm_is_sensed else np.nan for s in steps], float)
    crawling = speeds <= STOP_SPEED_SHARE * np.nan_to_num(speeds).max()
    return np.asarray(crawling | [step.signalled is False for step in steps])


def label_regimes(steps: list[Observation], bands: Float32s, standing: NDArray[np.bool_]) -> Int64s:
    """A regime for each step, from 0 up, or LEFT_OUT. `bands` is (step, band) in dB."""
    # Only steps that kept their spectrum found a regime; the rest join one.
    founders = np.array([step.psd is not None for step in steps])
    bands = _without_knocks(bands)
    chosen = _in_short_recordings(steps)
    points = _operating_points(steps, standing)
    groups = _cluster(points, founders, chosen, "complete", _points_apart)
    if np.mean(groups == LEFT_OUT) > _SWEPT:  # a slow sweep dwells nowhere, and means all of it
        chosen[:] = True
        groups = _cluster(points, founders, chosen, "complete", _points_apart)
    else:
        groups[_in_ramps(steps, bands)] = LEFT_OUT
    labels = np.full(len(steps), LEFT_OUT)
    for group in np.unique(groups[groups != LEFT_OUT]):
        members = np.flatnonzero(groups == group)
        found = _cluster(
            bands[members], founders[members], chosen[members], "average", _spectra_apart
        )
        if (found == LEFT_OUT).all() and len(members) >= LEAST_STEPS:
            found[:] = 0
        labels[members] = np.where(found == LEFT_OUT, LEFT_OUT, found + labels.max() + 1)
    sizes = np.bincount(labels[labels != LEFT_OUT], minlength=1)
    largest = [label for label in np.argsort(-sizes, kind="stable")[:MAX_REGIMES] if sizes[label]]
    largest = [label for label in largest if founders[labels == label].any()]
    quiet_first = sorted(largest, key=lambda label: bands[labels == label].mean())
    ranks = np.full(len(sizes) + 1, LEFT_OUT)
    ranks[quiet_first] = np.arange(len(quiet_first))
    return np.asarray(ranks[labels], np.int64)


def smoothed(levels: Float32s) -> Float32s:
    """The running median over steps, as the alarm takes it."""
    return np.asarray(median_filter(levels, SMOOTHING_STEPS, mode="mirror", axes=0))


def _in_short_recordings(steps: list[Observation]) -> NDArray[np.bool_]:
    """A few seconds that someone recorded on their own show a duty, not a passing moment."""
    recordings = np.cumsum([step.after_gap for step in steps])
    lengths = np.bincount(recordings)[recordings]
    return np.asarray((lengths >= _LEAST_CHOSEN_STEPS) & (lengths < LEAST_STEPS))


def _without_knocks(bands: Float32s) -> Float32s:
    """A knock only adds. A snapshot that lacks what its neighbours have is in another regime."""
    usual = smoothed(bands)
    change = bands - usual
    different = (change.min(axis=1) < -_HOP_DB) | (change.mean(axis=1) < -_APART_DB)
    usual[different] = bands[different]
    return usual


def _in_ramps(steps: list[Observation], bands: Float32s) -> NDArray[np.bool_]:
    """Steps of unbroken signal around which the tones are on the move."""
    gaps = np.cumsum([step.after_gap for step in steps])
    moving = np.zeros(len(steps), bool)
    moving[2:-2] = (gaps[4:] == gaps[:-4]) & (_spectra_apart(bands[4:], bands[:-4]) > 1)
    # Where the speed never holds still, that is the machine's way of running.
    return moving if moving.mean() < 0.5 else np.zeros(len(steps), bool)


def _operating_points(steps: list[Observation], standing: NDArray[np.bool_]) -> Float64s:
    """Speed and load, in units of one regime's width."""
    speeds = _speeds(steps)
    loads = np.array([s.load or 0.0 for s in steps])
    points = np.stack(
        (np.log(speeds) / SPEED_SPAN, loads / (LOAD_SPAN * np.abs(loads).max() or 1.0)), axis=1
    )
    points[standing] = -1000
    return points


def _speeds(steps: list[Observation]) -> Float64s:
    """Each step's rpm, or 1 where it is not known well enough to sort steps by."""
    speeds = np.array([step.rpm or 1.0 for step in steps])
    if any(step.rpm_is_sensed for step in steps):
        return speeds
    recordings = np.cumsum([step.after_gap for step in steps])
    if _in_short_recordings(steps).all():
        for number in np.unique(recordings):
            members = np.flatnonzero(recordings == number)
            speeds[members] = agreed_speed([steps[i] for i in members]) or 1.0
        return speeds
    # A speed read from the signal drops out now and then, and is useless if it often does.
    speeds = median_filter(speeds, SMOOTHING_STEPS, mode="mirror")
    levels, known = np.array([step.levels[:, 0].max() for step in steps]), speeds > 1
    traced = known.any() and known[levels >= levels[known].min()].mean() > _TRACED
    unbroken = len(steps) > SMOOTHING_STEPS * recordings[-1]
    return speeds if traced and unbroken else np.ones(len(steps))


def agreed_speed(steps: list[Observation]) -> float | None:
    """The speed on which most windows agree, or else most diagnoses, which see longer stretches."""
    diagnosed = [step.diagnosis.rpm for step in steps if step.diagnosis]
    for speeds in ([step.rpm for step in steps], diagnosed):
        if known := [rpm for rpm in speeds if rpm]:
            usual = float(np.percentile(known, 50, method="nearest"))
            agreeing = [rpm for rpm in known if abs(rpm / usual - 1) < SPEED_SPAN]
            if 2 * len(agreeing) > len(speeds):
                return float(np.median(agreeing))
    return None


def _points_apart(points: Floats, other: Floats) -> Floats:
    return np.asarray(np.abs(points - other).max(axis=1))


def _spectra_apart(spectra: Floats, other: Floats) -> Floats:
    """Another load lifts all bands; another speed takes a tone out of one and into another."""
    change = spectra - other
    common = change.mean(axis=1)
    hop = np.minimum(change.max(axis=1) - common, common - change.min(axis=1))
    return np.asarray(np.maximum(np.abs(change).mean(axis=1) / _APART_DB, hop / _HOP_DB))


def _cluster(
    points: Floats,
    founders: NDArray[np.bool_],
    chosen: NDArray[np.bool_],
    method: str,
    apart: Callable[[Floats, Floats], Floats],
) -> Int64s:
    """Clusters are 1 apart. One too small to trust joins a near one, or is left out."""
    sample = points[founders]
    if len(sample) < 2:
        return np.full(len(points), LEFT_OUT, np.int64)
    pairs = np.concatenate([apart(sample[i + 1 :], point) for i, point in enumerate(sample)])
    found = fcluster(linkage(pairs, method), 1.0, "distance")
    least = max(2, LEAST_STEPS * len(sample) / len(points))
    weights = np.where(chosen[founders], LEAST_STEPS / _LEAST_CHOSEN_STEPS, 1.0)
    large = [label for label in np.unique(found) if weights[found == label].sum() >= least]
    if not large:
        return np.full(len(points), LEFT_OUT, np.int64)
    distances = np.array([apart(points, np.median(sample[found == k], axis=0)) for k in large])
    return np.where(distances.min(axis=0) <= _REACH, distances.argmin(axis=0), LEFT_OUT)
