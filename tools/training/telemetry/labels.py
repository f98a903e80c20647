"""The offline half of the cold-start paper: gate, risk, pseudo-labels and classifiers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC

from gearwarden.kernels.telemetry import kde_quantile
from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.machine.description import Channel
from gearwarden.models.telemetry.fusion import Classifier, Gate
from gearwarden.tools.training.scorers.forest import export_random_forest, fit_isolation_forest
from gearwarden.tools.training.telemetry.clusters import clearest, clusterings

FOLDS = 5
SMALLEST_MARGIN = 0.1  # in deviations; a mean at or past its limit must not divide by zero


@dataclass(frozen=True)
class Scaling:
    mean: Float64s
    deviation: Float64s

    @classmethod
    def of(cls, rows: Float64s) -> "Scaling":
        mean, deviation = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)
        varies = deviation > 1e-9 * np.abs(mean) + 1e-30
        return cls(mean, np.where(varies, deviation, np.maximum(0.01 * np.abs(mean), 1e-6)))

    def z(self, rows: Float64s) -> Float64s:
        return (rows - self.mean) / self.deviation


def fit_gate(z: Float64s, quantile: float, seed: int = 0) -> Gate:
    forest = fit_isolation_forest(z, seed)
    return Gate(forest=forest, threshold=kde_quantile(forest.score(z), quantile))


def risk_weights(channels: list[Channel], scaling: Scaling) -> Float64s:
    """Inverse safety margins that sum to one in size; negative where the nearer limit is `low`.

    A margin runs from the mean to the limit, in deviations, so that units do not matter. A channel
    with no limit has no weight. Where none has a limit, all weigh the same.
    """
    highs = scaling.z(np.array([np.inf if one.high is None else one.high for one in channels]))
    lows = -scaling.z(np.array([-np.inf if one.low is None else one.low for one in channels]))
    inverses = np.where(highs <= lows, 1, -1) / np.maximum(np.minimum(highs, lows), SMALLEST_MARGIN)
    if not inverses.any():
        inverses = np.ones(len(channels))
    return np.asarray(inverses / np.abs(inverses).sum())


def risk_agreement(risks: Float64s, clusters: Int64s, isolation: Float64s) -> float:
    """Spearman's correlation of the clusters' risks with their median isolation scores."""
    filled = np.unique(clusters)
    medians = np.array([np.median(isolation[clusters == one]) for one in filled])
    if np.ptp(medians) == 0 or np.ptp(risks[filled]) == 0:
        return 0.0
    return float(spearmanr(risks[filled], medians).statistic)


def fit_classifier(z: Float64s, clusters: Int64s, failing: Int64s) -> Classifier:
    """`failing` is 1 for each cluster that stands for a failure."""
    members = [z[clusters == one] for one in range(len(failing))]
    # Started on the clusters, so that each component keeps its cluster's number.
    floor = 1e-3
    mixture = GaussianMixture(
        len(failing),
        reg_covar=floor,
        random_state=0,
        weights_init=np.bincount(clusters) / len(z),
        means_init=[rows.mean(axis=0) for rows in members],
        precisions_init=[
            np.linalg.inv(np.cov(rows.T, ddof=0) + floor * np.eye(z.shape[1])) for rows in members
        ],
    ).fit(z)
    whitening = np.ascontiguousarray(mixture.precisions_cholesky_)
    return Classifier(
        forest=export_random_forest(_random_forest().fit(z, failing[clusters])),
        means=np.ascontiguousarray(mixture.means_),
        whitening=whitening,
        offsets=np.log(mixture.weights_) + np.linalg.slogdet(whitening)[1],
        failing=failing,
    )


def cross_validate(rows: Float64s, channels: list[Channel]) -> dict[str, Any]:
    """F1 against the pseudo-labels, not against the truth. Each fold makes its own labels."""
    labels, predictions = [], []
    for block in np.array_split(np.arange(len(rows)), FOLDS):
        training = np.delete(rows, block, axis=0)
        scaling = Scaling.of(training)
        z, held_out = scaling.z(training), scaling.z(rows[block])
        found = clusterings(z)
        if not found:
            continue
        clustering = clearest(found)
        riskiest = (clustering.centres @ risk_weights(channels, scaling)).argmax()
        failed = clustering.assign(z) == riskiest
        labels.append(clustering.assign(held_out) == riskiest)
        models = (_random_forest(), SVC(kernel="rbf"))
        predictions.append([model.fit(z, failed).predict(held_out) for model in models])
    truth = np.concatenate(labels)
    return {
        name: {
            "working": float(f1_score(~truth, ~predicted, zero_division=0)),
            "failure": float(f1_score(truth, predicted, zero_division=0)),
        }
        for name, predicted in zip(("forest", "svm"), np.hstack(predictions), strict=True)
    }


def _random_forest() -> Any:
    return RandomForestClassifier(100, max_depth=12, random_state=0)
