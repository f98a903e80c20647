"""Phase II of dynamic PCA: frozen loadings and limits, and the four charts that use them."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from gearwarden.kernels.dpca import dpca_step
from gearwarden.models.arrays import Float64s, check_array
from gearwarden.models.machine.dpca_settings import MAX_LAGS

# CUSUM stops at this many times its limit, so that it returns soon after a long fault has ended.
CUSUM_CEILING = 4.0


class Memory(Struct, frozen=True, kw_only=True):
    """EWMA and CUSUM. Both follow the index t2_weight · T² + spe_weight · SPE."""

    t2_weight: float
    spe_weight: float
    mean: float  # of the index on healthy data
    deviation: float
    ewma_weight: float  # of the newest value
    ewma_limit: float
    cusum_slack: float  # in deviations, like the limit
    cusum_limit: float

    def __post_init__(self) -> None:
        positive = (self.deviation, self.ewma_weight, self.ewma_limit, self.cusum_limit)
        others = (self.t2_weight, self.spe_weight, self.mean, self.cusum_slack)
        if not (
            all(0 < value < math.inf for value in positive)
            and all(0 <= value < math.inf for value in others)
            and self.ewma_weight <= 1
        ):
            raise ValueError("a parameter of the EWMA or CUSUM chart is out of range")


class Calibration(Struct, frozen=True, kw_only=True):
    """All that Phase I freezes for one choice of lags and components."""

    centre: Float64s
    loadings: Float64s  # (components, (lags + 1) · width), oldest row first
    variances: Float64s
    t2_limit: float
    spe_limit: float
    memory: Memory

    def __post_init__(self) -> None:
        check_array("DPCA centre", self.centre, np.float64, (None,))
        check_array("DPCA loadings", self.loadings, np.float64, (None, None), (-1.001, 1.001))
        check_array(
            "DPCA variances", self.variances, np.float64, (len(self.loadings),), (1e-30, 1e300)
        )
        width = len(self.centre)
        if not width or self.loadings.shape[1] % width or not 0 <= self.lags <= MAX_LAGS:
            raise ValueError("the DPCA loadings do not fit the number of features")
        if not (0 < self.t2_limit < math.inf and 0 < self.spe_limit < math.inf):
            raise ValueError("the DPCA limits must be positive")

    @property
    def lags(self) -> int:
        return int(self.loadings.shape[1]) // len(self.centre) - 1


class Dpca(Struct, frozen=True, kw_only=True):
    chosen: Calibration
    # For comparison only: plain PCA where `chosen` has lags, the best lagged model where not.
    rival: Calibration | None
    summary: dict[str, Any]

    def __post_init__(self) -> None:
        if self.rival and len(self.rival.centre) != self.width:
            raise ValueError("the two DPCA calibrations differ in their number of features")

    @property
    def width(self) -> int:
        return len(self.chosen.centre)

    def limits(self) -> dict[str, float]:
        chosen = self.chosen
        return {
            "t2": chosen.t2_limit,
            "spe": chosen.spe_limit,
            "ewma": chosen.memory.ewma_limit,
            "cusum": chosen.memory.cusum_limit,
        }

    def start(self) -> "DpcaCharts":
        return DpcaCharts(self.chosen)


class DpcaCharts:
    def __init__(self, calibration: Calibration) -> None:
        self._frozen = calibration
        self._history = np.zeros(calibration.loadings.shape[1])
        self.reset()

    def reset(self) -> None:
        """Forget the past: the next row does not follow from the last."""
        self._first = True
        self._ewma = self._frozen.memory.mean
        self._cusum = 0.0

    def score(self, row: Float64s) -> dict[str, float]:
        frozen, memory = self._frozen, self._frozen.memory
        t2, spe = dpca_step(
            self._history, row, self._first, frozen.centre, frozen.loadings, frozen.variances
        )
        index = memory.t2_weight * t2 + memory.spe_weight * spe
        # One unusable row must not poison the lags and the memory for good.
        self._first = not math.isfinite(index)
        if not self._first:
            self._ewma += memory.ewma_weight * (index - self._ewma)
            step = (index - memory.mean) / memory.deviation - memory.cusum_slack
            self._cusum = min(max(self._cusum + step, 0.0), CUSUM_CEILING * memory.cusum_limit)
        return {"t2": t2, "spe": spe, "ewma": self._ewma, "cusum": self._cusum}

    def contributions(self) -> Float64s:
        """Each feature's part, over all lags, of the last row's T²/limit + SPE/limit."""
        frozen = self._frozen
        scores = frozen.loadings @ self._history
        whitened = (scores / np.sqrt(frozen.variances)) @ frozen.loadings
        residual = self._history - scores @ frozen.loadings
        parts = whitened**2 / frozen.t2_limit + residual**2 / frozen.spe_limit
        return np.asarray(parts.reshape(-1, len(frozen.centre)).sum(axis=0))
