"""Control limits: the textbook formulas, and their check by block bootstrap."""

import math

import numpy as np
from scipy import special

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.scorers.dpca import Memory

SMALLEST_LIMIT = 1e-6  # of standardised data; what lies below is rounding
PATHS = 200
TIME_OVER = 3.0  # EWMA and CUSUM may be over their limits for this many rows in `arl0`
EWMA_WEIGHTS = (0.05, 0.1, 0.2, 0.4)
CUSUM_SLACKS = (0.25, 0.5, 1.0)


def t2_limit(rows: int, components: int, alpha: float) -> float:
    """The Phase II limit of T², from Snedecor's F."""
    quantile = special.fdtri(components, rows - components, 1 - alpha)
    return float(components * (rows**2 - 1) / (rows * (rows - components)) * quantile)


def spe_limit(discarded: Float64s, alpha: float) -> float:
    """Jackson and Mudholkar's limit, from the eigenvalues that the model leaves out.

    Their exponent h0 turns negative when one eigenvalue towers over the rest, and the limit then
    falls below the mean. A chi-square that matches three moments takes over there.
    """
    first, second, third = (float(np.sum(discarded**power)) for power in (1, 2, 3))
    if first < SMALLEST_LIMIT:
        return SMALLEST_LIMIT
    h0 = 1 - 2 * first * third / (3 * second**2)
    if h0 < 0.01:
        freedom = second**3 / third**2
        return first + third / second * (float(special.chdtri(freedom, alpha)) - freedom)
    spread = float(special.ndtri(1 - alpha)) * h0 * math.sqrt(2 * second) / first
    return first * math.pow(spread + 1 + second * h0 * (h0 - 1) / first**2, 1 / h0)


def bootstrap_paths(rows: int, arl0: float) -> Int64s:
    """Row numbers (paths, steps) of histories stitched from blocks, which keep autocorrelation."""
    block = max(1, round(math.sqrt(rows)))
    blocks = math.ceil(2 * arl0 / block)
    starts = np.random.default_rng(0).integers(rows, size=(PATHS, blocks, 1))
    return ((starts + np.arange(block)) % rows).reshape(PATHS, -1)


def average_run_length(signals: np.ndarray) -> float:
    """Steps watched per first signal, so that a path with none counts for its full length."""
    signalled = signals.any(axis=1)
    watched = np.where(signalled, signals.argmax(axis=1) + 1, signals.shape[1])
    return float(watched.sum() / max(1, signalled.sum()))


def limit_for(paths: Float64s, arl0: float) -> float:
    """The lowest limit at which these histories of a statistic reach the run length."""
    peaks = np.maximum.accumulate(paths, axis=1)
    candidates = np.unique(peaks)
    quiet_steps = np.searchsorted(np.sort(peaks, axis=None), candidates, side="right")
    signals = len(paths) - np.searchsorted(np.sort(peaks[:, -1]), candidates, side="right")
    reached = quiet_steps + signals >= arl0 * signals
    return max(float(candidates[reached.argmax()]), SMALLEST_LIMIT)


def checked_limit(formula: float, held_out: Float64s, paths: Int64s, arl0: float) -> float:
    """The formula's limit, raised as far as the held-out values of the statistic demand."""
    # A limit that k of n values pass is passed by (k + 1) / n of new ones: so allow one less.
    allowed = len(held_out) / arl0
    wanted = len(held_out) / (allowed - 1) if allowed > 2 else 2 * arl0
    limit = max(formula, limit_for(held_out[paths], wanted))
    mean, variance = float(held_out.mean()), float(held_out.var(ddof=1))
    if len(held_out) < arl0 and min(mean, variance) > 0:
        # Resampling cannot show a tail that so few rows never reached; Box's chi-square can.
        tail = float(special.chdtri(2 * mean**2 / variance, 1 / arl0))
        limit = max(limit, variance / (2 * mean) * tail)
    return limit


def tune_memory(
    held_out: Float64s, weights: tuple[float, float], paths: Int64s, arl0: float
) -> Memory:
    """Of the EWMA and CUSUM charts that reach `arl0`, the quickest to see one deviation's rise."""
    index = weights[0] * held_out[0] + weights[1] * held_out[1]
    mean, deviation = float(index.mean()), max(float(index.std(ddof=1)), SMALLEST_LIMIT)
    # The mean is itself uncertain, and a chart with a long memory would add up its error.
    error = _error_of_mean(index / deviation)
    healthy = ((index - mean) / deviation)[paths] + error
    both = np.concatenate([healthy, healthy + 1])
    ewma_weight, ewma_limit = _quickest(EWMA_WEIGHTS, _ewma(both), arl0)
    cusum_slack, cusum_limit = _quickest(CUSUM_SLACKS, _cusum(both), arl0)
    # The run length counts first signals, but a chart that is never restarted then stays over its
    # limit for a while. So the share of time over is bounded too, with twice the error of the mean.
    long = (healthy + error).reshape(PATHS // 10, -1)
    ewma = _ewma(long)[EWMA_WEIGHTS.index(ewma_weight)]
    cusum = _cusum(long)[CUSUM_SLACKS.index(cusum_slack)]
    ewma_limit = max(ewma_limit, float(np.quantile(ewma, 1 - TIME_OVER / arl0)))
    cusum_limit = max(cusum_limit, float(np.quantile(cusum, 1 - TIME_OVER / arl0)))
    return Memory(
        t2_weight=weights[0],
        spe_weight=weights[1],
        mean=mean,
        deviation=deviation,
        ewma_weight=ewma_weight,
        ewma_limit=mean + deviation * ewma_limit,
        cusum_slack=cusum_slack,
        cusum_limit=cusum_limit,
    )


def _error_of_mean(values: Float64s) -> float:
    """From the means of blocks, since neighbouring values are not independent."""
    blocks = np.array_split(values, max(2, round(math.sqrt(len(values)))))
    spread = float(np.std([block.mean() for block in blocks], ddof=1))
    return max(spread / math.sqrt(len(blocks)), 1 / math.sqrt(len(values)))


def _quickest(options: tuple[float, ...], charts: Float64s, arl0: float) -> tuple[float, float]:
    limits = [limit_for(chart[:PATHS], arl0) for chart in charts]
    delays = [
        average_run_length(chart[PATHS:] > limit)
        for chart, limit in zip(charts, limits, strict=True)
    ]
    best = int(np.argmin(delays))
    return options[best], limits[best]


def _ewma(paths: Float64s) -> Float64s:
    weights = np.array(EWMA_WEIGHTS)[:, None]
    charts = weights * paths.T[:, None, :]
    for step in range(1, len(charts)):
        charts[step] += (1 - weights) * charts[step - 1]
    return np.asarray(charts.transpose(1, 2, 0))


def _cusum(paths: Float64s) -> Float64s:
    """max(0, previous + value - slack) is the sum's height above its lowest point so far."""
    sums = np.cumsum(paths - np.array(CUSUM_SLACKS)[:, None, None], axis=2)
    return np.asarray(sums - np.minimum(np.minimum.accumulate(sums, axis=2), 0))
