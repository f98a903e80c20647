"""The online half of the cold-start paper: a fused score and an isolation-forest gate."""

import numpy as np
from msgspec import Struct

from gearwarden.kernels.telemetry import kde_quantile, mixture_posteriors
from gearwarden.models.arrays import Float64s, Int64s, check_array
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.scorers.forest import IsolationForest, RandomForest


class Classifier(Struct, frozen=True, kw_only=True):
    """A random forest trained on pseudo-labels, and a Gaussian mixture over the same clusters."""

    forest: RandomForest  # scores the probability of failure
    means: Float64s
    whitening: Float64s
    offsets: Float64s
    failing: Int64s  # 1 for each component that stands for a failure

    def __post_init__(self) -> None:
        width, count = self.forest.width, len(self.offsets)
        check_array("mixture offsets", self.offsets, np.float64, (max(count, 2),))
        check_array("mixture means", self.means, np.float64, (count, width))
        check_array("mixture whitening", self.whitening, np.float64, (count, width, width))
        check_array("failure clusters", self.failing, np.int64, (count,), (0, 1))

    def failure(self, z: Float64s, forest_weight: float, *, as_printed: bool) -> float:
        """One less the fused score.

        As printed, the mixture adds its highest posterior, which is as near 1 inside the failure
        cluster as anywhere. Otherwise it adds the posterior of the working clusters.
        """
        shares = mixture_posteriors(z, self.means, self.whitening, self.offsets)
        doubt = 1 - shares.max() if as_printed else shares @ self.failing
        return float(forest_weight * self.forest.score(z[None])[0] + (1 - forest_weight) * doubt)


class Gate(Struct, frozen=True, kw_only=True):
    forest: IsolationForest
    threshold: float

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 2:
            raise ValueError("the gate's threshold is out of range")


class AdaptiveGate:
    """The threshold follows the recent scores without bound, and so learns a slow fault."""

    def __init__(self, gate: Gate, settings: TelemetrySettings) -> None:
        self._gate, self._settings = gate, settings
        self._scores: list[float] = []
        self.threshold = gate.threshold

    def score(self, z: Float64s) -> float:
        """The isolation score, scaled so that the trained threshold stands for the present one."""
        score = float(self._gate.forest.score(z[None])[0])
        scaled = score * self._gate.threshold / self.threshold
        self._scores.append(score)
        if len(self._scores) == self._settings.gate_window:
            local = kde_quantile(np.array(self._scores), self._settings.gate_quantile)
            self.threshold += self._settings.gate_weight * (local - self.threshold)
            self._scores.clear()
        return scaled
