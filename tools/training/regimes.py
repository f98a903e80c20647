"""Finding the regimes in healthy data: by sensed speed and load first, then by spectrum."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from gearwarden.models.arrays import Float32s, Float64s, Int64s
from gearwarden.models.baseline import MAX_REGIMES
from gearwarden.models.operating import STOP_SPEED_SHARE
from gearwarden.tools.training.observations import Observation

LEAST_STEPS = 8
LEFT_OUT = -1
SPEED_SPAN = 0.04
LOAD_SPAN = 0.15  # of the highest load
_APART_DB = 4.0  # on average over all bands; run-in and warm-up move them less


def sensed_stops(steps: list[Observation], nominal_rpm: float | None) -> np.ndarray:
    speeds = np.array([s.rpm if s.rpm_is_sensed else np.nan for s in steps], float)
    return np.asarray(speeds <= STOP_SPEED_SHARE * (nominal_rpm or np.nan_to_num(speeds).max()))


def label_regimes(steps: list[Observation], bands: Float32s, standing: np.ndarray) -> Int64s:
    """A regime for each step, from 0 up, or LEFT_OUT. `bands` is (step, band) in dB."""
    # Only steps that kept their spectrum found a regime; the rest join one.
    founders = np.array([step.psd is not None for step in steps])
    points = _operating_points(steps, standing)
    groups = _cluster(points, founders, "complete", "chebyshev", 1.0)
    labels = np.full(len(steps), LEFT_OUT)
    for group in np.unique(groups[groups != LEFT_OUT]):
        members = np.flatnonzero(groups == group)
        cut = _APART_DB * bands.shape[1]
        found = _cluster(bands[members], founders[members], "average", "cityblock", cut)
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


def _operating_points(steps: list[Observation], standing: np.ndarray) -> Float64s:
    """Speed and load, in units of one regime's width."""
    speeds = np.array([s.rpm if s.rpm_is_sensed and s.rpm else 1.0 for s in steps])
    loads = np.array([s.load or 0.0 for s in steps])
    points = np.stack(
        (np.log(speeds) / SPEED_SPAN, loads / (LOAD_SPAN * np.abs(loads).max() or 1.0)), axis=1
    )
    points[standing] = -1000
    return points


def _cluster(
    points: np.ndarray, founders: np.ndarray, method: str, metric: str, cut: float
) -> Int64s:
    """Clusters too small to trust join their neighbour, or are left out if there is none near."""
    sample = points[founders]
    if len(sample) < 2:
        return np.full(len(points), LEFT_OUT, np.int64)
    found = fcluster(linkage(sample, method, metric), cut, "distance")
    least = LEAST_STEPS * len(sample) / len(points)
    centres = [
        np.median(sample[found == label], axis=0)
        for label in np.unique(found)
        if (found == label).sum() >= max(2, least)
    ]
    if not centres:
        return np.full(len(points), LEFT_OUT, np.int64)
    order = np.inf if metric == "chebyshev" else 1
    distances = np.array([np.linalg.norm(points - centre, order, axis=1) for centre in centres])
    reach = cut if metric == "chebyshev" else 2 * cut
    return np.where(distances.min(axis=0) <= reach, distances.argmin(axis=0), LEFT_OUT)
