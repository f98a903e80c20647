"""Time-blocked cross-validation of each choice of lags and components."""

from dataclasses import dataclass

import numpy as np

from gearwarden.kernels.dpca import dpca_statistics
from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.machine.dpca_settings import DpcaSettings
from gearwarden.tools.training.scorers.dpca_limits import (
    average_run_length,
    bootstrap_paths,
    spe_limit,
    t2_limit,
)

FOLDS = 5
COMPONENT_GRID = (1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32, 45, 64)
SMALLEST_VARIANCE = 1e-9
# A larger model must predict this much better to be worth its size.
WORTHWHILE_GAIN = 0.02
# A tail quantile from a few hundred rows misses a right limit by this factor through chance alone.
CHANCE_WIDENING = 1.15


@dataclass(frozen=True)
class Candidate:
    lags: int
    components: int
    error: float  # mean squared error of each held-out feature, predicted from all the others
    arl0: float  # of the SPE chart on held-out blocks, under the formula's limit
    widening: float  # of that limit, to reach the wanted run length
    held_out: Float64s  # T² and SPE, (2, rows)
    exceeded: Float64s  # the share of held-out T² and SPE over the formulas' limits


def rows_with_history(runs: Int64s, lags: int) -> Int64s:
    """Positions of the rows whose `lags` predecessors belong to the same run."""
    ends = np.arange(lags, len(runs))
    return np.asarray(ends[runs[ends] == runs[ends - lags]])


def embed(rows: Float64s, ends: Int64s, lags: int) -> Float64s:
    return np.hstack([rows[ends - lag] for lag in range(lags, -1, -1)])


def principal_axes(centred: Float64s) -> tuple[Float64s, Float64s]:
    """Variances, largest first, and their axes as rows. Axes with no variance are left out."""
    count, length = centred.shape
    wide = count < length
    values, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    keep = np.flatnonzero(values > SMALLEST_VARIANCE * max(count, values[-1]))[::-1]
    if not len(keep):
        return np.array([SMALLEST_VARIANCE]), np.eye(1, length)
    values, axes = values[keep], vectors[:, keep].T
    if wide:
        axes = axes @ centred / np.sqrt(values)[:, None]
    return values / (count - 1), np.ascontiguousarray(axes)


def cross_validate(
    rows: Float64s, ends: Int64s, lags: int, components: int | None, settings: DpcaSettings
) -> list[Candidate]:
    """One candidate for each number of components that every fold can support."""
    embedded = embed(rows, ends, lags)
    folds = []
    for block in np.array_split(np.arange(len(ends)), min(FOLDS, len(ends))):
        # Rows that share a lag with the held-out block stay out of its training set.
        apart = (ends < ends[block[0]] - lags) | (ends > ends[block[-1]] + lags)
        centre = embedded[apart].mean(axis=0)
        variances, axes = principal_axes(embedded[apart] - centre)
        folds.append((embedded[block] - centre, variances, axes, int(apart.sum())))
    # SPE needs at least one component left out.
    most = max(1, min(len(variances) for _, variances, _, _ in folds) - 1)
    paths = bootstrap_paths(len(ends), settings.arl0)
    candidates = []
    for count in [components] if components else COMPONENT_GRID:
        if count > most:
            break
        errors, statistics, ratios = [], [], []
        for held, variances, axes, trained in folds:
            t2, spe = dpca_statistics(
                held, np.zeros(held.shape[1]), axes[:count], variances[:count]
            )
            statistics.append(np.stack([t2, spe]))
            t2_ratio = t2 / t2_limit(trained, count, settings.alpha)
            ratios.append(np.stack([t2_ratio, spe / spe_limit(variances[count:], settings.alpha)]))
            errors.append(_prediction_error(held, variances, axes[:count], rows.shape[1]))
        ratio = np.hstack(ratios)
        signalled = ratio > 1
        candidates.append(
            Candidate(
                lags=lags,
                components=count,
                error=sum(errors) / len(ends),
                arl0=average_run_length(signalled[1][paths]),
                widening=max(CHANCE_WIDENING, float(np.quantile(ratio[1], 1 - 1 / settings.arl0))),
                held_out=np.hstack(statistics),
                exceeded=signalled.mean(axis=1),
            )
        )
    return candidates


def choose(candidates: list[Candidate], settings: DpcaSettings) -> Candidate:
    """The smallest model that predicts about as well as the best, given the wanted run length.

    A checked limit is widened until it reaches the run length, and its model is charged for the
    sensitivity that this costs. A formula's limit must reach it as it stands, if any does.
    """
    if settings.limits == "formula":
        candidates = [one for one in candidates if one.arl0 >= settings.arl0] or candidates
    best = min(one.error * one.widening for one in candidates)
    good = [one for one in candidates if one.error * one.widening <= best * (1 + WORTHWHILE_GAIN)]
    return min(good, key=lambda one: (one.lags, one.components))


def _prediction_error(held: Float64s, variances: Float64s, axes: Float64s, width: int) -> float:
    """Sum over rows of the mean squared error of each present feature, given everything else.

    Plain SPE lets a value help to reconstruct itself, so it falls with every added component.
    Probabilistic PCA has the precision matrix P = I - Σ (1 - noise/variance) · axis axisᵀ, up to
    a factor, and the error of predicting feature j without itself is (P x)ⱼ / Pⱼⱼ.
    """
    count, length = axes.shape
    noise = max(float(variances[count:].sum()) / max(1, length - count), SMALLEST_VARIANCE)
    shrink = np.maximum(1 - noise / variances[:count], 0)
    present = axes[:, -width:]
    errors = held[:, -width:] - (held @ axes.T * shrink) @ present
    diagonal = np.maximum(1 - shrink @ present**2, 1e-15)
    return float(np.sum((errors / diagonal) ** 2)) / width
