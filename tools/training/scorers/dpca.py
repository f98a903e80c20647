"""Phase I of dynamic PCA: clean, check, choose lags and components, set the limits, freeze."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.dpca_settings import DpcaSettings
from gearwarden.models.scorers.dpca import Calibration, Dpca
from gearwarden.tools.training.scorers import dpca_limits as limits
from gearwarden.tools.training.scorers.dpca_selection import (
    Candidate,
    choose,
    cross_validate,
    embed,
    principal_axes,
    rows_with_history,
)

MIN_ROWS = 4
LAG_GRID = (0, 1, 2)
ROWS_PER_LAG = 10
# Time stays bounded: longer data is thinned to stretches, and wide data gets fewer lags.
MAX_VALUES = 600_000
MAX_ROWS = 10_000
STRETCH_ROWS = 50
MAX_SEARCHED_LENGTH = 400
MAX_LENGTH = 5000
OUTLIER_DEVIATIONS = 6.0
MAX_OUTLIER_SHARE = 0.05
CHECK_ALPHA = 0.01


def fit_dpca(
    rows: Float64s, runs: NDArray[np.integer[Any]], names: Sequence[str], settings: DpcaSettings
) -> Dpca:
    """Fit standardised rows in time order. No lag reaches across a change in `runs`."""
    if len(rows) < MIN_ROWS:
        raise InputError(f"DPCA needs at least {MIN_ROWS} windows, and there are {len(rows)}")
    kept = _thinned(*rows.shape)
    offered = len(kept)
    if settings.clean_outliers:
        kept = kept[~_outliers(rows[kept])]
    run_numbers = np.cumsum(np.diff(runs, prepend=runs[0]) != 0)[kept]
    breaks = (np.diff(run_numbers, prepend=0) != 0) | (np.diff(kept, prepend=0) != 1)
    unbroken = np.cumsum(breaks)
    rows = np.asarray(rows[kept], np.float64)

    candidates = _candidates(rows, unbroken, settings)
    allowed = [one for one in candidates if settings.lags in (None, one.lags)]
    if not allowed:
        raise InputError(
            f"[dpca] asks for more lags or components than {len(rows)} windows of "
            f"{rows.shape[1]} features support; lower them, or leave them out to have them chosen"
        )
    best = choose(allowed, settings)
    rivals = [one for one in candidates if (one.lags == 0) != (best.lags == 0)]
    chosen, summary = _calibrate(rows, unbroken, best, settings)
    rival = _calibrate(rows, unbroken, choose(rivals, settings), settings)[0] if rivals else None
    summary |= {
        "rows": len(rows),
        "outliers": offered - len(rows),
        "candidates": len(allowed),
        **_check_assumptions(rows, unbroken, names),
    }
    return Dpca(chosen=chosen, rival=rival, summary=summary)


def _thinned(count: int, width: int) -> Int64s:
    budget = int(np.clip(MAX_VALUES // width, 10 * STRETCH_ROWS, MAX_ROWS))
    if count <= budget:
        return np.arange(count)
    starts = np.linspace(0, count - STRETCH_ROWS, budget // STRETCH_ROWS).astype(np.int64)
    return (starts[:, None] + np.arange(STRETCH_ROWS)).ravel()


def _outliers(rows: Float64s) -> NDArray[np.bool_]:
    """The few rows that lie far beyond the rest, as a knock leaves them."""
    distances = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
    typical = np.median(distances)
    spread = 1.4826 * np.median(np.abs(distances - typical))
    too_many = np.quantile(distances, 1 - MAX_OUTLIER_SHARE, method="higher")
    return np.asarray(distances > max(typical + OUTLIER_DEVIATIONS * spread, too_many))


def _candidates(rows: Float64s, runs: Int64s, settings: DpcaSettings) -> list[Candidate]:
    candidates = []
    for lags in LAG_GRID if settings.lags is None else sorted({0, settings.lags or 1}):
        ends = rows_with_history(runs, lags)
        length = (lags + 1) * rows.shape[1]
        # Lags that most rows lack would describe only a part of the data.
        if lags and (
            len(ends) < max(ROWS_PER_LAG * (lags + 1), len(rows) / 2)
            or length > (MAX_LENGTH if lags == settings.lags else MAX_SEARCHED_LENGTH)
        ):
            continue
        components = settings.components if settings.lags in (None, lags) else None
        candidates += cross_validate(rows, ends, lags, components, settings)
    return candidates


def _calibrate(
    rows: Float64s, runs: Int64s, choice: Candidate, settings: DpcaSettings
) -> tuple[Calibration, dict[str, Any]]:
    centre = rows.mean(axis=0)
    ends = rows_with_history(runs, choice.lags)
    variances, axes = principal_axes(embed(rows - centre, ends, choice.lags))
    count = choice.components
    paths = limits.bootstrap_paths(len(ends), settings.arl0)
    formulas = {
        "t2": limits.t2_limit(len(ends), count, settings.alpha),
        "spe": limits.spe_limit(variances[count:], settings.alpha),
    }
    charts = {}
    for (name, formula), held_out, exceeded in zip(
        formulas.items(), choice.held_out, choice.exceeded, strict=True
    ):
        limit = formula
        if settings.limits == "checked":
            limit = limits.checked_limit(formula, held_out, paths, settings.arl0)
        signals = held_out[paths] > limit
        charts[name] = {
            "limit": limit,
            "formula": formula,
            "over_formula": float(exceeded),
            "arl0": limits.average_run_length(signals) if signals.any() else None,
        }
    t2_limit, spe_limit = (float(charts[name]["limit"] or 0) for name in formulas)
    weights = (
        (settings.memory_on != "spe") / t2_limit,
        (settings.memory_on != "t2") / spe_limit,
    )
    calibration = Calibration(
        centre=centre,
        loadings=np.ascontiguousarray(axes[:count]),
        variances=variances[:count].copy(),
        t2_limit=t2_limit,
        spe_limit=spe_limit,
        memory=limits.tune_memory(choice.held_out, weights, paths, settings.arl0),
    )
    return calibration, {
        "lags": choice.lags,
        "components": count,
        "explained": float(variances[:count].sum() / variances.sum()),
        "prediction_error": choice.error,
        "ewma_weight": calibration.memory.ewma_weight,
        "cusum_slack": calibration.memory.cusum_slack,
        **charts,
    }


def _check_assumptions(rows: Float64s, runs: Int64s, names: Sequence[str]) -> dict[str, list[str]]:
    """The features that fail the Jarque-Bera test, and those correlated with their last value."""
    spread = rows.std(axis=0)
    varying = spread > limits.SMALLEST_LIMIT
    z = (rows - rows.mean(axis=0)) / np.where(varying, spread, np.inf)
    squares = z * z
    skewness, excess = (squares * z).mean(axis=0), (squares * squares).mean(axis=0) - 3
    not_normal = len(z) / 6 * (skewness**2 + excess**2 / 4) > special.chdtri(2, CHECK_ALPHA)
    ends = rows_with_history(runs, 1)
    products = np.abs((z[ends] * z[ends - 1]).sum(axis=0))
    autocorrelated = products > special.ndtri(1 - CHECK_ALPHA / 2) * np.sqrt(len(ends))
    return {
        "not_normal": list(compress(names, not_normal & varying)),
        "autocorrelated": list(compress(names, autocorrelated)),
    }
