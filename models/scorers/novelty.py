"""The learned scorers. They show that something has changed, not that it is damage."""

import numpy as np
from msgspec import Struct

from gearwarden.models.arrays import Float64s, Int32s, check_array
from gearwarden.models.scorers.dpca import Dpca
from gearwarden.models.scorers.forest import IsolationForest
from gearwarden.models.scorers.osvm import Osvm

# The limits of the SVM and the forest are this percentile of so many held-out blocks of time.
LIMIT_PERCENTILE = 99
BLOCKS = 4

_FARTHEST = 1e6  # standard deviations; keeps the squares of wild values finite


class Novelty(Struct, frozen=True):
    """One set of scorers for all regimes: each row is measured from its own regime's centre."""

    centres: Float64s  # (regime, feature)
    scales: Float64s
    osvm_features: Int32s
    osvm: Osvm
    osvm_limit: float
    forest: IsolationForest
    forest_limit: float
    dpca: Dpca
    # (regime, feature): factors on `scales`, for regimes that were added after the scorers' fit.
    stretches: Float64s | None = None

    def __post_init__(self) -> None:
        width = self.forest.width
        check_array("centres", self.centres, float, (None, width))
        check_array("scales", self.scales, float, (width,), (1e-300, 1e300))
        check_array(
            "osvm_features", self.osvm_features, "int32", (self.osvm.width,), (0, width - 1)
        )
        if self.stretches is not None:
            check_array("stretches", self.stretches, float, self.centres.shape, (1, 1e300))
        if self.dpca.width != width:
            raise ValueError("the scorers were fitted to different features")

    def limits(self) -> dict[str, float]:
        return {"osvm": self.osvm_limit, "forest": self.forest_limit, **self.dpca.limits()}


def standardise(features: Float64s, centres: Float64s, scales: Float64s) -> Float64s:
    return np.asarray(np.minimum(np.maximum((features - centres) / scales, -_FARTHEST), _FARTHEST))


class NoveltyScorer:
    def __init__(self, novelty: Novelty) -> None:
        self._novelty = novelty
        self._limits = novelty.limits()
        stretches = (
            np.ones_like(novelty.centres) if novelty.stretches is None else novelty.stretches
        )
        self._scales = novelty.scales * stretches
        self.charts = novelty.dpca.start()

    def score(self, features: Float64s, regime: int) -> dict[str, float]:
        novelty = self._novelty
        row = standardise(features, novelty.centres[regime], self._scales[regime])
        rows = row[None]
        return {
            "osvm": float(novelty.osvm.score(rows.take(novelty.osvm_features, axis=1))[0]),
            "forest": float(novelty.forest.score(rows)[0]),
            **self.charts.score(row),
        }

    def votes(self, scores: dict[str, float]) -> int:
        """How many of the three methods find the row abnormal."""
        over = {name for name, limit in self._limits.items() if scores[name] > limit}
        return ("osvm" in over) + ("forest" in over) + ("t2" in over or "spe" in over)
