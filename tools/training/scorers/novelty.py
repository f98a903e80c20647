"""Fitting the three scorers, with limits from time blocks that each fit did not see."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from msgspec import structs

from gearwarden.models.arrays import Float64s, Int32s, Int64s
from gearwarden.models.errors import InputError
from gearwarden.models.measure.features import Measurer
from gearwarden.models.scorers.novelty import (
    BLOCKS,
    LIMIT_PERCENTILE,
    Novelty,
    NoveltyScorer,
    standardise,
)
from gearwarden.tools.training.scorers.dpca import fit_dpca
from gearwarden.tools.training.scorers.forest import fit_isolation_forest
from gearwarden.tools.training.scorers.osvm import fit_osvm
from gearwarden.tools.training.scorers.repeatability import blurred, repeatability

_MOST_HELD_OUT = 2000
_MOST_REPLAYED = 500
# New rows are held this much farther out than they lie, since their next run will be.
_SPARE = 1.25


class _Scorer(Protocol):
    def score(self, rows: Float64s) -> Float64s: ...


def fit_novelty(
    measurer: Measurer, features: Float64s, regimes: Int64s, runs: Int64s, regime_count: int
) -> Novelty:
    """`features` is in time order; `runs` changes where a row does not follow from the last."""
    centres = np.zeros((regime_count, features.shape[1]))
    for regime in np.unique(regimes):
        centres[regime] = features[regimes == regime].mean(axis=0)
    blur = repeatability(measurer, features)
    if measurer.machine.osvm.features != "all":
        # The paper's variants watch an endurance rig at one operating point, for changes of a
        # decibel. There each further run measures the repeatability that is otherwise assumed.
        blur /= np.sqrt(len(np.unique(runs)))
    offsets = blurred(features - centres[regimes], blur)
    scales = np.maximum(offsets.std(axis=0), 1e-12)
    rows = standardise(offsets, np.zeros_like(scales), scales)
    chosen = _osvm_features(measurer)
    osvm_rows = rows.take(chosen, axis=1)
    return Novelty(
        centres=centres,
        scales=scales,
        osvm_features=chosen,
        osvm=fit_osvm(osvm_rows),
        osvm_limit=_held_out_limit(fit_osvm, osvm_rows),
        forest=fit_isolation_forest(rows),
        forest_limit=_held_out_limit(fit_isolation_forest, rows),
        dpca=fit_dpca(rows, runs, measurer.feature_names(), measurer.machine.dpca),
    )


def extend_novelty(old: Novelty, features: Float64s, regimes: Int64s, regime_count: int) -> Novelty:
    """Take new rows as normal, each in its regime. Regimes past the old ones are new.

    The scorers and limits stay, so a regime with no new rows is judged exactly as before. Each
    regime with new rows has its scales stretched until those rows are within the limits.
    """
    known = len(old.centres)
    centres = np.zeros((regime_count, len(old.scales)))
    stretches = np.ones_like(centres)
    centres[:known] = old.centres
    stretches[:known] = 1 if old.stretches is None else old.stretches
    novelty = structs.replace(old, centres=centres, stretches=stretches)
    for regime in np.unique(regimes).tolist():
        rows = features[regimes == regime]
        if regime >= known:
            centres[regime] = rows.mean(axis=0)
        offsets = rows[:: 1 + len(rows) // _MOST_REPLAYED] - centres[regime]
        scatter = np.sqrt(np.mean(offsets**2, axis=0)) / old.scales
        stretches[regime] = np.maximum(stretches[regime], scatter)
        for _ in range(20):
            if _within_limits(novelty, centres[regime] + _SPARE * offsets, regime):
                break
            stretches[regime] *= _SPARE
    return novelty


def _within_limits(novelty: Novelty, rows: Float64s, regime: int) -> bool:
    scorer = NoveltyScorer(novelty)
    scores = [scorer.score(row, regime) for row in rows]
    return all(
        np.percentile([one[name] for one in scores], LIMIT_PERCENTILE) <= limit
        for name, limit in novelty.limits().items()
    )


def _held_out_limit(fit: Callable[[Float64s], _Scorer], rows: Float64s) -> float:
    """Neighbouring windows are alike, so whole blocks of time are held out, not single rows."""
    blocks = np.arange(len(rows)) * BLOCKS // len(rows)
    scores = []
    for block in range(BLOCKS):
        held_out = rows[blocks == block]
        held_out = np.ascontiguousarray(held_out[:: 1 + len(held_out) // _MOST_HELD_OUT])
        scores.append(fit(rows[blocks != block]).score(held_out))
    return float(np.percentile(np.concatenate(scores), LIMIT_PERCENTILE))


def _osvm_features(measurer: Measurer) -> Int32s:
    machine, names = measurer.machine, measurer.feature_names()
    variant = machine.osvm.features
    if variant == "all":
        return np.arange(len(names), dtype=np.int32)
    lines = [line for line in measurer.plan.lines if line.local or variant == "circumferential"]
    if not (lines and (machine.rpm or measurer.shaft.channel)):
        raise InputError(
            f'{machine.name}: osvm, features = "{variant}" needs a [[gear_pair]] whose lines lie '
            "below Nyquist, and rpm or a speed channel"
        )
    wanted = [f"{channel.name}.{line.name}" for channel in measurer.channels for line in lines]
    return np.array([names.index(name) for name in wanted], np.int32)
