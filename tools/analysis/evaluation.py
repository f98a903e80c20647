"""How well each score separates healthy recordings from faulty ones, in control-chart terms."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import Struct, structs
from scipy.stats import rankdata

from gearwarden.models.arrays import Float64s
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.models.scorers.dpca import Calibration, Dpca
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.charts.runs import RunShares

ALARM = "anomalous"  # the default alarm's condition, treated as a score of 0 or 1
RESAMPLES = 2000
LEAST_TRIALS_FOR_INTERVAL = 6


@dataclass(frozen=True)
class Trial:
    """One history that starts from a fresh pipeline. Level 0 is healthy."""

    paths: Sequence[Path]
    level: int
    onset: int = 0  # windows before the fault begins


class Performance(Struct, frozen=True):
    """One score on the windows of one level. Lengths are in windows; None is "not reached"."""

    windows: int
    out_of_control_percent: float | None
    arl: float | None
    sdrl: float | None
    trials: int
    signalled_trials: int
    delay_quartiles: tuple[float | None, float | None, float | None]


class Confusion(Struct, frozen=True):
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    f1: float | None


class Correlation(Struct, frozen=True):
    rho: float
    interval: tuple[float, float] | None  # 95%


class Assessment(Struct, frozen=True):
    limit: float
    healthy: Performance | None
    levels: list[Performance]  # mildest first
    faulty: Performance | None  # all levels together
    confusion: Confusion
    spearman: Correlation | None  # of each faulty trial's highest score with its level


class Variant(Struct, frozen=True):
    """Plain or dynamic PCA."""

    name: str
    lags: int
    components: int
    in_use: bool
    scores: dict[str, Assessment]


class Evaluation(Struct, frozen=True):
    scores: dict[str, Assessment]
    pca_against_dpca: list[Variant]
    runs: list[str]
    probabilities: dict[str, list[float]]  # of an abnormal window, for each run
    version: int = 1


def evaluate(model: Model, trials: Sequence[Trial], unlabelled: Sequence[Path] = ()) -> Evaluation:
    shares = RunShares(model.limits())
    scores = _assess_model(model, trials, shares)
    if unlabelled:
        for path, reading in score_recordings(model, unlabelled):
            shares.add(path, reading)
    variants = []
    holder = model.novelty or model.telemetry
    if trials and holder and (dpca := holder.dpca) and dpca.rival:
        rival = _assess_model(_with_dpca(model, structs.replace(dpca, chosen=dpca.rival)), trials)
        variants = [_variant(dpca.chosen, True, scores), _variant(dpca.rival, False, rival)]
    return Evaluation(
        scores, sorted(variants, key=lambda one: one.lags), shares.names, shares.shares()
    )


def assess(series: Sequence[Float64s], trials: Sequence[Trial], limit: float) -> Assessment:
    """`series` has the score of each window of each trial, and NaN where there is none."""
    pairs = list(zip(series, trials, strict=True))
    healthy = [values[: trial.onset if trial.level else None] for values, trial in pairs]
    healthy = [values for values in healthy if len(values)]
    faulty = [(trial.level, values[trial.onset :]) for values, trial in pairs if trial.level]
    after_onset = [values for _, values in faulty]
    hits, misses = _over_and_under(after_onset, limit)
    false, quiet = _over_and_under(healthy, limit)
    f1 = 2 * hits / (2 * hits + false + misses) if hits + misses and false + quiet else None
    peaks = [(level, np.nanmax(values)) for level, values in faulty if not np.isnan(values).all()]
    return Assessment(
        limit=limit,
        healthy=performance(healthy, limit) if healthy else None,
        levels=[
            performance([values for level, values in faulty if level == wanted], limit)
            for wanted in sorted({level for level, _ in faulty})
        ],
        faulty=performance(after_onset, limit) if faulty else None,
        confusion=Confusion(hits, misses, false, quiet, f1),
        spearman=spearman(np.array(peaks).reshape(-1, 2)),
    )


def performance(series: Sequence[Float64s], limit: float) -> Performance:
    """A run starts at every judged window and ends at the next signal, wrapping round the end."""
    joined = np.concatenate(series)
    signals = joined[~np.isnan(joined)] > limit
    arl = sdrl = None
    if len(places := np.flatnonzero(signals)):
        starts = np.arange(len(signals))
        following = np.append(places, places[0] + len(signals))[np.searchsorted(places, starts)]
        lengths = following - starts + 1
        arl, sdrl = float(lengths.mean()), float(lengths.std())
    delays = np.sort([np.argmax(v > limit) if (v > limit).any() else math.inf for v in series])
    low, median, high = (_quantile(delays, share) for share in (0.25, 0.5, 0.75))
    return Performance(
        windows=len(signals),
        out_of_control_percent=100 * float(signals.mean()) if len(signals) else None,
        arl=arl,
        sdrl=sdrl,
        trials=len(series),
        signalled_trials=int(np.isfinite(delays).sum()),
        delay_quartiles=(low, median, high),
    )


def spearman(pairs: Float64s) -> Correlation | None:
    """Of the two columns, with a percentile bootstrap interval. None if either is constant."""
    if len(pairs) < 2 or not np.ptp(pairs, axis=0).all():
        return None
    interval = None
    if len(pairs) >= LEAST_TRIALS_FOR_INTERVAL:
        picks = np.random.default_rng(0).integers(len(pairs), size=(RESAMPLES, len(pairs)))
        low, high = np.nanpercentile(_rank_correlations(pairs[picks]), (2.5, 97.5))
        interval = float(low), float(high)
    return Correlation(float(_rank_correlations(pairs[None])[0]), interval)


def _rank_correlations(samples: Float64s) -> Float64s:
    ranks = rankdata(samples, axis=1) - (samples.shape[1] + 1) / 2
    with np.errstate(invalid="ignore"):
        return np.asarray(ranks.prod(axis=2).sum(axis=1) / np.sqrt((ranks**2).sum(1).prod(axis=1)))


def _quantile(delays: Float64s, share: float) -> float | None:
    """A trial that never signalled counts as slower than all others; it is not left out."""
    place = share * (len(delays) - 1)
    below, above = float(delays[math.floor(place)]), float(delays[math.ceil(place)])
    return below + (above - below) * (place % 1) if math.isfinite(above) else None


def _over_and_under(series: Iterable[Float64s], limit: float) -> tuple[int, int]:
    joined = np.concatenate([[], *series])
    return int(np.sum(joined > limit)), int(np.sum(joined <= limit))


def _assess_model(
    model: Model, trials: Sequence[Trial], shares: RunShares | None = None
) -> dict[str, Assessment]:
    limits = model.limits() | {ALARM: 0.5}
    series: dict[str, list[Float64s]] = {name: [] for name in limits}
    for trial in trials:
        columns = {name: array("d") for name in limits}
        for path, reading in score_recordings(model, trial.paths):
            if shares:
                shares.add(path, reading)
            found = reading.scores | {ALARM: float(reading.anomalous)}
            for name, column in columns.items():
                column.append(found.get(name, math.nan))
        if len(columns[ALARM]) <= trial.onset:
            raise InputError(
                f"{trial.paths[0]}: --onset is {trial.onset}, but the recording has only "
                f"{len(columns[ALARM])} windows or rows"
            )
        for name, column in columns.items():
            series[name].append(np.array(column))
    return {name: assess(series[name], trials, limits[name]) for name in limits if trials}


def _with_dpca(model: Model, dpca: Dpca) -> Model:
    if model.novelty:
        return structs.replace(model, novelty=structs.replace(model.novelty, dpca=dpca))
    assert model.telemetry
    return structs.replace(model, telemetry=structs.replace(model.telemetry, dpca=dpca))


def _variant(calibration: Calibration, in_use: bool, scores: dict[str, Assessment]) -> Variant:
    return Variant(
        name="DPCA" if calibration.lags else "PCA",
        lags=calibration.lags,
        components=len(calibration.loadings),
        in_use=in_use,
        scores={name: scores[name] for name in ("t2", "spe")},
    )
