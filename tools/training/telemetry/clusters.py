"""k-means with K by silhouette: the structure of unlabelled rows."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin, silhouette_score
from threadpoolctl import ThreadpoolController

from gearwarden.models.arrays import Float64s, Int64s

MAX_CLUSTERS = 10
MAX_ROWS = 1500  # the silhouette needs every distance between them
# On so few rows, k-means' threads only wait for each other, and for long on a busy computer.
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Clustering:
    centres: Float64s
    squares: float  # within clusters, per row
    silhouette: float

    def assign(self, z: Float64s) -> Int64s:
        return np.asarray(pairwise_distances_argmin(z, self.centres), np.int64)


def sample(count: int, most: int) -> Int64s:
    """Row numbers in order. Random, since a fixed stride could fall in step with a duty cycle."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def clusterings(z: Float64s, seed: int = 0) -> list[Clustering]:
    """One for each K from 2 that the rows can fill."""
    z = z[sample(len(z), MAX_ROWS)]
    distances = pairwise_distances(z)
    found = []
    for count in range(2, min(MAX_CLUSTERS, len(np.unique(z, axis=0)), len(z) - 1) + 1):
        trials = [KMeans(count, n_init=4, random_state=seed)]
        if count == 2:
            # Random starts mostly miss a small cluster that differs in a single channel.
            extremes = np.stack([z.min(axis=0), z.max(axis=0)])
            trials += [KMeans(2, init=extremes * axis, n_init=1) for axis in np.eye(z.shape[1])]
        with (
            _THREADS.limit(limits=1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            best = min((trial.fit(z) for trial in trials), key=lambda fit: fit.inertia_)
        sizes = np.bincount(best.labels_, minlength=count)
        if sizes.all():
            found.append(
                Clustering(
                    centres=best.cluster_centers_[np.argsort(-sizes, kind="stable")],
                    squares=float(best.inertia_ / len(z)),
                    silhouette=float(
                        silhouette_score(distances, best.labels_, metric="precomputed")
                    ),
                )
            )
    return found


def clearest(found: list[Clustering]) -> Clustering:
    return max(found, key=lambda one: one.silhouette)
