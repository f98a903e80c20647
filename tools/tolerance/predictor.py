"""The four kinds of model, in one form: a weighted sum of terms, plus trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import xgboost

from gearwarden.models.arrays import Float64s
from gearwarden.tools.tolerance.products import SHAPES, Term, find_terms, term_values

Family = Literal["ols", "random_forest", "xgboost", "xgboost_products"]
FAMILY_TITLES: dict[Family, str] = {
    "ols": "Least squares (OLS)",
    "random_forest": "Random forest",
    "xgboost": "XGBoost",
    "xgboost_products": "XGBoost on products",
}
_BLOCK_ROWS = 20_000
_PATIENCE = 25


@dataclass(frozen=True)
class Recipe:
    """One point of the search grid."""

    family: Family
    trees: int = 0
    depth: int = 0
    learning_rate: float = 0.0
    min_leaf: int = 1
    stops_early: bool = False  # then the folds choose how many of `trees` to keep

    def describe(self) -> str:
        rate = f", learning rate {self.learning_rate:g}" if self.learning_rate else ""
        return f"{self.trees} trees of depth {self.depth}{rate}" if self.trees else "no trees"


@dataclass(frozen=True)
class Predictor:
    medians: list[float]
    centres: list[float]
    spreads: list[float]
    lows: list[float]
    highs: list[float]
    target_mean: float
    target_spread: float
    terms: list[Term]
    weights: list[float]  # of the terms, then the constant
    holds_at_edges: bool  # products grow wildly outside the data, so they stop there as trees do
    trees: bytes = b""  # XGBoost's own UBJSON

    def __post_init__(self) -> None:
        width = len(self.medians)
        vectors = (self.centres, self.spreads, self.lows, self.highs)
        if any(len(v) != width for v in vectors) or len(self.weights) != len(self.terms) + 1:
            raise ValueError("its arrays differ in length")
        if any(not 0 <= factor < width * SHAPES for term in self.terms for factor in term):
            raise ValueError("a term refers to no input")

    @cached_property
    def booster(self) -> xgboost.Booster:
        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.trees))

    def predict(self, rows: Float64s) -> Float64s:
        """Blanks (NaN) take the training median. A row's answer does not depend on its company."""
        result = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK_ROWS):
            features, total = self.features(rows[start : start + _BLOCK_ROWS])
            if self.trees:
                total = total + self.booster.inplace_predict(features)
            result[start : start + _BLOCK_ROWS] = total
        return result * self.target_spread + self.target_mean

    def imputed(self, rows: Float64s) -> Float64s:
        return np.where(np.isnan(rows), self.medians, rows)

    def standardised(self, rows: Float64s) -> Float64s:
        rows = self.imputed(rows)
        if self.holds_at_edges:
            rows = np.clip(rows, self.lows, self.highs)
        standardised: Float64s = (rows - np.array(self.centres)) / np.array(self.spreads)
        return standardised

    def features(self, rows: Float64s) -> tuple[Float64s, Float64s]:
        """What the trees see, and the sum of terms to which they add."""
        z = self.standardised(rows)
        values = term_values(z, self.terms)
        total = np.full(len(rows), self.weights[-1])
        for weight, value in zip(self.weights, values, strict=False):
            total += weight * value  # not a matrix product, whose rounding varies with the batch
        if not self.terms:
            return z, total
        return np.column_stack((z, total, values[:6].T)), total


def fit_terms(family: Family, rows: Float64s, target: Float64s) -> Predictor:
    """Everything but the trees."""
    medians = [np.median(known) if len(known := c[~np.isnan(c)]) else 0.0 for c in rows.T]
    filled = np.where(np.isnan(rows), medians, rows)
    spreads = filled.std(axis=0)
    bare = Predictor(
        medians=[float(median) for median in medians],
        centres=filled.mean(axis=0).tolist(),
        spreads=np.where(spreads > 0, spreads, 1.0).tolist(),
        lows=filled.min(axis=0).tolist(),
        highs=filled.max(axis=0).tolist(),
        target_mean=float(target.mean()),
        target_spread=float(target.std()) or 1.0,
        terms=[],
        weights=[0.0],
        holds_at_edges=family != "ols",
    )
    z, scaled = bare.standardised(rows), (target - bare.target_mean) / bare.target_spread
    if family == "ols":
        terms: list[Term] = [(i * SHAPES,) for i in range(rows.shape[1])]
    elif family == "xgboost_products":
        terms = find_terms(z, scaled)
    else:
        return bare
    design = term_values(z, [*terms, ()])
    weights = np.linalg.lstsq(design @ design.T, design @ scaled, rcond=1e-12)[0]
    return replace(bare, terms=terms, weights=weights.tolist())


def add_trees(
    base: Predictor,
    recipe: Recipe,
    rows: Float64s,
    target: Float64s,
    seed: int,
    check: tuple[Float64s, Float64s] | None = None,
) -> tuple[Predictor, int]:
    """The predictor and its number of trees. Boosting stops when `check` gains no more."""
    if not recipe.trees:
        return base, 0

    def left_over(rows: Float64s, target: Float64s) -> tuple[Float64s, Float64s]:
        features, total = base.features(rows)
        return features, (target - base.target_mean) / base.target_spread - total

    features, residual = left_over(rows, target)
    data = xgboost.QuantileDMatrix(features, residual, max_bin=128, nthread=1)
    settings = {
        "max_depth": recipe.depth,
        "min_child_weight": recipe.min_leaf,
        "max_bin": 128,
        "base_score": 0.0,
        "nthread": 1,  # folds run side by side instead, and results do not vary with the cores
        "seed": seed,
    }
    if recipe.family == "random_forest":
        booster = _forest(settings, data, residual, recipe.trees, seed)
    else:
        settings |= {"eta": recipe.learning_rate, "subsample": 0.8, "colsample_bytree": 0.8}
        if check and recipe.stops_early:
            held = xgboost.QuantileDMatrix(*left_over(*check), ref=data, max_bin=128, nthread=1)
            stop = xgboost.callback.EarlyStopping(rounds=_PATIENCE, min_delta=1e-5, save_best=True)
            booster = xgboost.train(
                settings,
                data,
                recipe.trees,
                evals=[(held, "check")],
                callbacks=[stop],
                verbose_eval=False,
            )
        else:
            booster = xgboost.train(settings, data, recipe.trees)
    return replace(base, trees=bytes(booster.save_raw("ubj"))), booster.num_boosted_rounds()


def _forest(
    settings: dict[str, float], data: xgboost.DMatrix, target: Float64s, trees: int, seed: int
) -> xgboost.Booster:
    """Breiman's forest on XGBoost's fast trees: each fits the target itself, on a bootstrap."""
    booster = xgboost.Booster(settings | {"eta": 1 / trees, "lambda": 0.0}, [data])
    rng = np.random.default_rng(seed)
    for tree in range(trees):
        drawn = np.bincount(rng.integers(len(target), size=len(target)), minlength=len(target))
        booster.boost(data, tree, grad=-drawn * target, hess=drawn.astype(np.float64))
    return booster
