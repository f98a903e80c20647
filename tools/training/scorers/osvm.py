"""Fit the one-class SVM."""

import math
from typing import Any

import numpy as np
from sklearn.svm import OneClassSVM

from gearwarden.models.arrays import Float64s
from gearwarden.models.scorers.osvm import LARGEST_VALUE, Osvm

# Fitting takes time with the square of the rows, and scoring with NU times their number.
MAX_ROWS = 2000
NU = 0.05


def fit_osvm(rows: Float64s) -> Osvm:
    """From standardised rows. Past MAX_ROWS, rows spread evenly over the history stand for all."""
    if len(rows) > MAX_ROWS:
        # Drawn at random within equal stretches: a fixed stride could keep step with a duty cycle.
        places = np.arange(MAX_ROWS) + np.random.default_rng(0).random(MAX_ROWS)
        rows = rows[(places * (len(rows) / MAX_ROWS)).astype(int)]
    rows = np.clip(rows, -LARGEST_VALUE, LARGEST_VALUE)
    return export_osvm(OneClassSVM(nu=NU, gamma=1 / rows.shape[1]).fit(rows))


def export_osvm(model: Any) -> Osvm:
    """From a fitted scikit-learn OneClassSVM with an RBF kernel and a numeric gamma."""
    weight = model.dual_coef_.sum()
    return Osvm(
        vectors=np.array(model.support_vectors_, np.float64, order="C"),
        weights=model.dual_coef_[0] / weight,
        gamma=float(model.gamma),
        boundary=-math.log(model.offset_[0] / weight),
    )
