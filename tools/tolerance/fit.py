"""From a table to a model and its held-out scores. The test rows are used only for scoring."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.tools.progress import progress
from gearwarden.tools.tolerance import search
from gearwarden.tools.tolerance.dataset import Dataset
from gearwarden.tools.tolerance.explain import permutation_importance
from gearwarden.tools.tolerance.leaks import Leak, find_leaks
from gearwarden.tools.tolerance.model import ToleranceModel
from gearwarden.tools.tolerance.predictor import Family, Recipe


@dataclass(frozen=True)
class Score:
    model: Family
    settings: str
    cv_r2: float
    r2: float
    mae: float
    rmse: float
    mape: float | None  # percent; None where the target reaches nought


@dataclass(frozen=True)
class Fit:
    model: ToleranceModel
    scores: list[Score]
    importance: dict[str, float]  # strongest first
    coverage: float  # of the prediction interval, on the test rows
    leaks: list[Leak]
    notes: list[str]
    train_rows: Float64s
    test_rows: Float64s
    test_values: Float64s

    @property
    def chosen(self) -> Score:
        return next(score for score in self.scores if score.model == self.model.family)


def split(values: Float64s, rng: np.random.Generator) -> tuple[search.Folds, search.Folds]:
    """Positions of the training and test rows, 80 to 20, each in random order."""
    is_test = search.stratified_folds(values, rng) == 0
    return rng.permutation(np.flatnonzero(~is_test)), rng.permutation(np.flatnonzero(is_test))


def fit_tolerances(data: Dataset, preset: str = "default", seed: int = 0) -> Fit:
    rng = np.random.default_rng(seed)
    train, test = split(data.values, rng)
    grid = search.GRIDS[preset]
    steps = len(grid) * search.FOLDS + len({recipe.family for recipe in grid}) + 2
    pool = search.workers()
    try:
        with threadpool_limits(1), progress("Fitting", steps, unit=" steps") as bar:
            leaks = find_leaks([v.name for v in data.inputs], data.rows[train], data.values[train])
            data = _without(leaks, data)
            rows, values = data.rows[train], data.values[train]
            searched = rows[: search.MAX_SEARCH_ROWS], values[: search.MAX_SEARCH_ROWS]
            folds = search.stratified_folds(searched[1], rng)
            trials = search.cross_validate(grid, *searched, folds, seed, pool, bar.update)
            best = {trial.recipe.family: trial for trial in sorted(trials, key=lambda t: t.r2)}
            jobs = {
                family: pool.submit(search.fit_recipe, trial.recipe, rows, values, seed)
                for family, trial in best.items()
            }
            winner = max(trials, key=lambda trial: trial.r2)
            interval = search.fit_interval(*searched, winner.predictions, folds, seed, pool)
            bar.update(len(jobs) + 1)
            predictor = jobs[winner.recipe.family].result()
            fitted = predictor.predict(rows)

            test_rows, truth = data.rows[test], data.values[test]
            scores = [
                _score(best[f].recipe, best[f].r2, truth, jobs[f].result().predict(test_rows))
                for f in dict.fromkeys(recipe.family for recipe in grid)
            ]
            low, high = interval.around(test_rows, predictor.predict(test_rows))
            losses = permutation_importance(predictor.predict, test_rows, truth, rng)
    finally:
        pool.shutdown(cancel_futures=True)

    kte_range = (float(fitted.min()), float(fitted.max()))
    model = ToleranceModel(
        data.inputs,
        data.target,
        winner.recipe.family,
        predictor,
        interval,
        kte_range,
        data.is_simulated,
    )
    notes = list(data.notes)
    if blanks := int(np.isnan(data.rows).sum()):
        notes.append(f"Filled {blanks:,} empty cells with their column's training median.")
    if winner.r2 < 0.3:
        notes.append("The inputs explain little of the target, so trust neither TRI nor ranking.")
    return Fit(
        model,
        scores,
        {data.inputs[i].name: float(losses[i]) for i in np.argsort(-losses, kind="stable")},
        float(np.mean((low <= truth) & (truth <= high))),
        leaks,
        notes,
        predictor.imputed(rows),
        predictor.imputed(test_rows),
        truth,
    )


def _without(leaks: list[Leak], data: Dataset) -> Dataset:
    dropped = {leak.column for leak in leaks if leak.certain and not data.inputs_were_chosen}
    kept = [i for i, variable in enumerate(data.inputs) if variable.name not in dropped]
    if not kept:
        raise InputError(
            f"every column looks like a result ({', '.join(sorted(dropped))}); "
            "name the inputs with --inputs"
        )
    alike = defaultdict(list)
    for leak in leaks:
        alike[leak.reason, leak.column in dropped].append(leak.column)
    notes = [
        f"Left out for leaking the target: {', '.join(names)} ({reason}). --inputs overrules this."
        if is_dropped
        else f"May leak the target: {', '.join(names)} ({reason}). --exclude leaves a column out."
        for (reason, is_dropped), names in alike.items()
    ]
    inputs = [data.inputs[i] for i in kept]
    return replace(data, inputs=inputs, rows=data.rows[:, kept], notes=data.notes + notes)


def _score(recipe: Recipe, cv_r2: float, truth: Float64s, predictions: Float64s) -> Score:
    errors = np.abs(truth - predictions)
    keeps_sign = (truth > 0).all() or (truth < 0).all()
    return Score(
        recipe.family,
        recipe.describe(),
        cv_r2,
        search.r_squared(truth, predictions),
        float(errors.mean()),
        float(np.sqrt(np.mean(errors**2))),
        float(100 * np.mean(errors / np.abs(truth))) if keeps_sign else None,
    )
