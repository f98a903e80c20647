"""Fit the isolation forest, and turn scikit-learn's forests into flat arrays."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn import ensemble

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.scorers.forest import Forest, IsolationForest, RandomForest

Kind = TypeVar("Kind", bound=Forest)

TREES = 100
MAX_ROWS = 256 * TREES  # each tree sees 256 rows, but scikit-learn spends time on all


def fit_isolation_forest(rows: Float64s, seed: int = 0) -> IsolationForest:
    if len(rows) > MAX_ROWS:
        rows = rows[np.random.default_rng(seed).choice(len(rows), MAX_ROWS, replace=False)]
    return export_isolation_forest(
        ensemble.IsolationForest(n_estimators=TREES, random_state=seed).fit(rows)
    )


def export_isolation_forest(model: Any) -> IsolationForest:
    """From a fitted scikit-learn IsolationForest whose trees each had all the features."""
    if any(len(used) != model.n_features_in_ for used in model.estimators_features_):
        raise ValueError("an isolation forest with max_features below 1 cannot be exported")
    usual = float(_mean_path(np.array([model.max_samples_]))[0])

    def path_lengths(tree: Any) -> Float64s:
        paths = tree.compute_node_depths() - 1 + _mean_path(tree.n_node_samples)
        return np.asarray(paths / usual if usual else paths + 1)  # one row: always 0.5

    return _flatten(IsolationForest, model, path_lengths)


def export_random_forest(model: Any) -> RandomForest:
    """From a fitted scikit-learn RandomForestClassifier of two classes."""
    if len(model.classes_) != 2:
        raise ValueError(f"the forest must know two classes, not {len(model.classes_)}")
    return _flatten(RandomForest, model, lambda tree: tree.value[:, 0, 1] / tree.value.sum((1, 2)))


def _mean_path(rows: Int64s) -> Float64s:
    """Splits that isolating one of so many rows takes on average (Liu, Ting and Zhou 2008)."""
    others = np.maximum(rows - 1, 1)
    return np.where(rows > 2, 2 * (np.log(others) + np.euler_gamma - others / rows), rows - 1.0)


def _flatten(kind: type[Kind], model: Any, node_values: Callable[[Any], Float64s]) -> Kind:
    roots, columns = [], []
    start = 0
    for tree in (estimator.tree_ for estimator in model.estimators_):
        splits = tree.children_left >= 0
        # scikit-learn numbers parents before children; this keeps that, and puts siblings together.
        siblings = np.column_stack([tree.children_left[splits], tree.children_right[splits]])
        order = np.concatenate([[0], siblings.ravel()])
        places = np.argsort(order) + start
        children = np.where(splits, places[tree.children_left], places)
        fields = [np.maximum(tree.feature, 0), tree.threshold, children, node_values(tree)]
        columns.append(np.array(fields)[:, order])
        roots.append(start)
        start += len(order)
    features, exact, children, values = np.concatenate(columns, axis=1)
    # The last float32 not above the threshold sends every float32 the same way as the threshold.
    rounded = exact.astype(np.float32)
    thresholds = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return kind(
        width=int(model.n_features_in_),
        roots=np.array(roots, np.int32),
        features=features.astype(np.int32),
        thresholds=thresholds,
        children=children.astype(np.int32),
        values=values.astype(np.float32),
    )
