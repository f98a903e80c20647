"""Finding the regimes in healthy data: by sensed speed and load first, then by spectrum."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import median_filter

from gearwarden.models.arrays import Float32s, Float64s, Floats, Int64s
from gearwarden.models.state.operating import STOP_SPEED_SHARE
from gearwarden.models.vibration.baseline import MAX_REGIMES
from gearwarden.models.vibration.rise import SMOOTHING_STEPS
from gearwarden.tools.training.observations import Observation

LEAST_STEPS = 8
LEFT_OUT = -1
SPEED_SPAN = 0.04
LOAD_SPAN = 0.15  # of the highest load
_APART_DB = 4.0  # on average over all bands; run-in and warm-up move them less
_HOP_DB = 10.0
_REACH = 1.25


def sensed_stops(steps: list[Observation], nominal_rpm: float | None) -> NDArray[np.bool_]:
    speeds = np.array([s.rpm if s.rpm_is_sensed else np.nan for s in steps], float)
    return np.asarray(speeds <= STOP_SPEED_SHARE * (nominal_rpm or np.nan_to_num(speeds).max()))


def label_regimes(steps: list[Observation], bands: Float32s, standing: NDArray[np.bool_]) -> Int64s:
    """A regime for each step, from 0 up, or LEFT_OUT. `bands` is (step, band) in dB."""
    # Only steps that kept their spectrum found a regime; the rest join one.
    founders = np.array([step.psd is not None for step in steps])
    bands = _without_knocks(bands)
    points = _operating_points(steps, standing)
    groups = _cluster(points, founders, "complete", _points_apart)
    groups[_in_ramps(steps, bands)] = LEFT_OUT
    labels = np.full(len(steps), LEFT_OUT)
    for group in np.unique(groups[groups != LEFT_OUT]):
        members = np.flatnonzero(groups == group)
        found = _cluster(bands[members], founders[members], "average", _spectra_apart)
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
    speeds = np.array([s.rpm if s.rpm_is_sensed and s.rpm else 1.0 for s in steps])
    loads = np.array([s.load or 0.0 for s in steps])
    points = np.stack(
        (np.log(speeds) / SPEED_SPAN, loads / (LOAD_SPAN * np.abs(loads).max() or 1.0)), axis=1
    )
    points[standing] = -1000
    return points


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
    large = [label for label in np.unique(found) if (found == label).sum() >= least]
    if not large:
        return np.full(len(points), LEFT_OUT, np.int64)
    distances = np.array([apart(points, np.median(sample[found == k], axis=0)) for k in large])
    return np.where(distances.min(axis=0) <= _REACH, distances.argmin(axis=0), LEFT_OUT)
