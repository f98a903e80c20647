"""The split, the five-fold grid search, and the width of the prediction interval."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s
from gearwarden.tools.tolerance.predictor import Family, Predictor, Recipe, add_trees, fit_terms

FOLDS = 5
INTERVAL_LEVEL = 0.9
MAX_SEARCH_ROWS = 32_000  # more would only slow the search; the final fit takes them all

GRIDS = {
    "default": [
        Recipe("ols"),
        Recipe("random_forest", 40, depth=8, min_leaf=3),
        Recipe("random_forest", 40, depth=12, min_leaf=5),
        *(Recipe("xgboost", 400, depth, 0.1, 5, stops_early=True) for depth in (4, 7)),
        *(Recipe("xgboost_products", 300, depth, 0.08, 10, stops_early=True) for depth in (3, 6)),
    ],
    "paper": [
        Recipe("ols"),
        Recipe("random_forest", 500, depth=12),
        Recipe("xgboost", 500, depth=8, learning_rate=0.05),
    ],
}
_SPREAD_RECIPE = Recipe("xgboost", 60, depth=3, learning_rate=0.07, min_leaf=50)

Folds = NDArray[np.intp]


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    predictions: Float64s  # of each row, by the model that did not see it
    r2: float


@dataclass(frozen=True)
class Interval:
    """Prediction + (below, above) × the error expected at that point."""

    spread: Predictor
    below: float
    above: float

    def around(self, rows: Float64s, predictions: Float64s) -> tuple[Float64s, Float64s]:
        size = _size(self.spread, np.column_stack((rows, predictions)))
        return predictions + self.below * size, predictions + self.above * size


def workers() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(min(cores or 1, 8))


def stratified_folds(target: Float64s, rng: np.random.Generator) -> Folds:
    """Of every five rows that are neighbours in the target, one goes to each fold."""
    order = np.lexsort((rng.random(len(target)), target))
    dealt = rng.permuted(np.tile(np.arange(FOLDS), (-(-len(target) // FOLDS), 1)), axis=1)
    folds = np.empty(len(target), dtype=np.intp)
    folds[order] = dealt.ravel()[: len(target)]
    return folds


def r_squared(truth: Float64s, predictions: Float64s) -> float:
    return float(1 - np.mean((truth - predictions) ** 2) / (truth.var() or np.inf))


def cross_validate(
    grid: Sequence[Recipe],
    rows: Float64s,
    target: Float64s,
    folds: Folds,
    seed: int,
    pool: Executor,
    tick: Callable[[], object] = lambda: None,
) -> list[Trial]:
    """Imputation and the search for products are redone in every fold."""
    predictions = {recipe: np.empty(len(target)) for recipe in grid}
    trees: dict[Recipe, list[int]] = {recipe: [] for recipe in grid}

    def run(family: Family, fold: int) -> None:
        held = folds == fold
        seen, check = (rows[~held], target[~held]), (rows[held], target[held])
        base = fit_terms(family, *seen)
        for recipe in grid:
            if recipe.family == family:
                predictor, count = add_trees(base, recipe, *seen, seed, check)
                predictions[recipe][held] = predictor.predict(rows[held])
                trees[recipe].append(count)
                tick()

    families = dict.fromkeys(recipe.family for recipe in grid)
    for job in [pool.submit(run, family, fold) for family in families for fold in range(FOLDS)]:
        job.result()
    return [
        Trial(
            replace(recipe, trees=int(np.median(trees[recipe])), stops_early=False),
            predictions[recipe],
            r_squared(target, predictions[recipe]),
        )
        for recipe in grid
    ]


def fit_recipe(recipe: Recipe, rows: Float64s, target: Float64s, seed: int) -> Predictor:
    return add_trees(fit_terms(recipe.family, rows, target), recipe, rows, target, seed)[0]


def fit_interval(
    rows: Float64s, target: Float64s, predictions: Float64s, folds: Folds, seed: int, pool: Executor
) -> Interval:
    """Cross-conformal: from out-of-fold errors, scaled by an out-of-fold model of their size."""
    errors = target - predictions
    features = np.column_stack((rows, predictions))
    sizes = np.empty(len(target))

    def run(fold: int) -> Predictor:
        held = folds == fold
        spread = fit_recipe(_SPREAD_RECIPE, features[~held], np.abs(errors[~held]), seed)
        sizes[held] = _size(spread, features[held])
        return spread

    *_, on_all_rows = pool.map(run, [*range(FOLDS), -1])
    scores = np.sort(errors / sizes)
    rank = max(0, int((len(scores) + 1) * (1 - INTERVAL_LEVEL) / 2 + 1e-9) - 1)
    return Interval(on_all_rows, min(float(scores[rank]), 0.0), max(float(scores[-1 - rank]), 0.0))


def _size(spread: Predictor, features: Float64s) -> Float64s:
    return np.maximum(spread.predict(features), 0.1 * spread.target_mean + 1e-300)
